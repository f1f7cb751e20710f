"""Works out which choices lead to each node: which way a branch went, which case was taken, whether a step failed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from plangate.plans.core.analysis.routes import Routes

_MAX_PATHS = 4


class Choice(NamedTuple):
    """A node taking any one of these handles. There are several where, say, two cases lead to the same node."""

    node: str
    handles: frozenset[str]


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
        self._bits: dict[Choice, int] = {}
        self._routes = routes
        self.preconditions: dict[str, Precondition] = {}
        for node in routes.order:
            by_source = [
                self._after(Choice(source, frozenset(handles))) for source, handles in routes.arrivals[node].items()
            ] or [Precondition(frozenset([0]))]
            self.preconditions[node] = reduce(self._both, by_source) if routes.is_join(node) else self._any(by_source)
            targets = {target for each in routes.targets[node].values() for target in each}
            # Where every possible handle leads, there is no choice. A failure with no `error` edge ends the run.
            leading = {frozenset(routes.arrivals[target][node]) for target in targets}
            for handles in sorted(leading - {frozenset(routes.possible_handles(node))}, key=sorted):
                self._bits[Choice(node, handles)] = 1 << len(self._choices)
                self._choices.append(Choice(node, handles))

    def along(self, path: int) -> Iterator[Choice]:
        """The choices of a path, latest first."""
        while path:
            position = path.bit_length() - 1
            yield self._choices[position]
            path ^= 1 << position

    def where(self, holds: Callable[[Choice], bool]) -> int:
        """The bits of the choices for which this holds."""
        return sum(bit for choice, bit in self._bits.items() if holds(choice))

    def _after(self, choice: Choice) -> Precondition:
        before, bit = self.preconditions[choice.node], self._bits.get(choice, 0)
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
        leading: defaultdict[tuple[int, str], set[str]] = defaultdict(set)
        for path in paths - {0}:
            last = next(self.along(path))
            leading[path ^ self._bits[last], last.node] |= last.handles
        return {before for (before, node), handles in leading.items() if handles >= self._routes.possible_handles(node)}
