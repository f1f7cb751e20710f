"""The choices that lead to each node: which way a branch went, which case was taken, whether a step failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from plangate.plans.core.analysis.routes import Routes

_MAX_PATHS = 4


class Choice(NamedTuple):
    node: str
    handle: str


@dataclass(frozen=True, slots=True)
class Precondition:
    """A node is reached only if all outcomes of one of these ways happen. Each way is a set of outcomes, as bits."""

    paths: frozenset[int]
    complete: bool = True
    """False where there were too many ways to keep, so that only what they share is left."""


class Choices:
    def __init__(self, routes: Routes) -> None:
        self._choices: list[Choice] = []
        self._positions: dict[Choice, int] = {}
        self._routes = routes
        self.preconditions: dict[str, Precondition] = {}
        for node in routes.order:
            by_source = [
                self._any([self._after(Choice(source, handle)) for handle in handles])
                for source, handles in routes.arrivals[node].items()
            ] or [Precondition(frozenset([0]))]
            self.preconditions[node] = reduce(self._both, by_source) if routes.is_join(node) else self._any(by_source)
            # With one ending there is no choice: a failure that is not handled ends the run.
            if len(handles := routes.possible_handles(node)) > 1:
                for handle in sorted(handles):
                    self._positions[Choice(node, handle)] = len(self._choices)
                    self._choices.append(Choice(node, handle))

    def choices(self, path: int) -> Iterator[Choice]:
        """The latest first."""
        while path:
            position = path.bit_length() - 1
            yield self._choices[position]
            path ^= 1 << position

    def _bit(self, choice: Choice) -> int:
        return 1 << self._positions[choice] if choice in self._positions else 0

    def _after(self, choice: Choice) -> Precondition:
        before, bit = self.preconditions[choice.node], self._bit(choice)
        return Precondition(frozenset(path | bit for path in before.paths), before.complete) if bit else before

    def _any(self, options: list[Precondition]) -> Precondition:
        if len(options) == 1:
            return options[0]
        paths = {path for option in options for path in option.paths}
        return self._simplified(paths, all(option.complete for option in options))

    def _both(self, one: Precondition, other: Precondition) -> Precondition:
        paths = {first | second for first in one.paths for second in other.paths}
        return self._simplified(paths, one.complete and other.complete)

    def _simplified(self, paths: set[int], complete: bool) -> Precondition:
        if len(paths) <= _MAX_PATHS**3:
            while shorter := self._without_last_choices(paths) - paths:
                paths |= shorter
            paths = {path for path in paths if not any(other != path and other & path == other for other in paths)}
        if len(paths) > _MAX_PATHS:
            return Precondition(frozenset([reduce(and_, paths)]), complete=False)
        return Precondition(frozenset(paths), complete)

    def _without_last_choices(self, paths: set[int]) -> set[int]:
        """A choice does not matter where each of its outcomes leads here, as after an if/else."""
        shorter = set()
        for path in paths - {0}:
            last = next(self.choices(path))
            before = path ^ self._bit(last)
            if all(
                before | self._bit(Choice(last.node, handle)) in paths
                for handle in self._routes.possible_handles(last.node)
            ):
                shorter.add(before)
        return shorter
