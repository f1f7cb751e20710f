"""Works out which choices lead to each node: which way a branch went, which case was taken, whether a step failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from plangate.plans.core.analysis.routes import Routes

_MAX_PATHS = 4


class Choice(NamedTuple):
    """A node taking one of its handles."""

    node: str
    handle: str


@dataclass(frozen=True, slots=True)
class Precondition:
    """What a run needs in order to reach a node: all the choices of at least one of these paths."""

    paths: frozenset[int]
    """Each is a set of choices, with one bit for each choice."""
    complete: bool = True
    """False if there were too many paths to keep, so that only the choices common to all of them are left."""


class Choices:
    """The precondition of each node of a plan."""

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
            # With only one possible handle there is no choice. A failure with no `error` edge ends the run.
            if len(handles := routes.possible_handles(node)) > 1:
                for handle in sorted(handles):
                    self._positions[Choice(node, handle)] = len(self._choices)
                    self._choices.append(Choice(node, handle))

    def along(self, path: int) -> Iterator[Choice]:
        """The choices of a path, latest first."""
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
        """Shortens the paths whose last choice does not matter, because all its handles lead here."""
        shorter = set()
        for path in paths - {0}:
            last = next(self.along(path))
            before = path ^ self._bit(last)
            handles = self._routes.possible_handles(last.node)
            if all(before | self._bit(Choice(last.node, handle)) in paths for handle in handles):
                shorter.add(before)
        return shorter
