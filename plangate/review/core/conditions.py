"""The choices that lead to each node: which way a branch went, which case was taken, whether a step failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from plangate.plans.core.analysis.routes import Routes

_MOST_WAYS = 4


class Outcome(NamedTuple):
    node: str
    handle: str


@dataclass(frozen=True, slots=True)
class Ways:
    """A node is reached only if all outcomes of one of these ways happen. Each way is a set of outcomes, as bits."""

    each: frozenset[int]
    complete: bool = True
    """False where there were too many ways to keep, so that only what they share is left."""


class Conditions:
    def __init__(self, routes: Routes) -> None:
        self._outcomes: list[Outcome] = []
        self._positions: dict[Outcome, int] = {}
        self._routes = routes
        self.ways: dict[str, Ways] = {}
        for node in routes.order:
            by_source = [
                self._any([self._after(Outcome(source, handle)) for handle in handles])
                for source, handles in routes.arrivals[node].items()
            ] or [Ways(frozenset([0]))]
            self.ways[node] = reduce(self._both, by_source) if routes.is_join(node) else self._any(by_source)
            # With one ending there is no choice: a failure that is not handled ends the run.
            if len(endings := routes.endings(node)) > 1:
                for handle in sorted(endings):
                    self._positions[Outcome(node, handle)] = len(self._outcomes)
                    self._outcomes.append(Outcome(node, handle))

    def outcomes(self, way: int) -> Iterator[Outcome]:
        """The latest first."""
        while way:
            position = way.bit_length() - 1
            yield self._outcomes[position]
            way ^= 1 << position

    def _bit(self, outcome: Outcome) -> int:
        return 1 << self._positions[outcome] if outcome in self._positions else 0

    def _after(self, outcome: Outcome) -> Ways:
        before, bit = self.ways[outcome.node], self._bit(outcome)
        return Ways(frozenset(way | bit for way in before.each), before.complete) if bit else before

    def _any(self, options: list[Ways]) -> Ways:
        if len(options) == 1:
            return options[0]
        ways = {way for option in options for way in option.each}
        return self._simplified(ways, all(option.complete for option in options))

    def _both(self, one: Ways, other: Ways) -> Ways:
        ways = {first | second for first in one.each for second in other.each}
        return self._simplified(ways, one.complete and other.complete)

    def _simplified(self, ways: set[int], complete: bool) -> Ways:
        if len(ways) <= _MOST_WAYS**3:
            while shorter := self._without_last_choices(ways) - ways:
                ways |= shorter
            ways = {way for way in ways if not any(other != way and other & way == other for other in ways)}
        if len(ways) > _MOST_WAYS:
            return Ways(frozenset([reduce(and_, ways)]), complete=False)
        return Ways(frozenset(ways), complete)

    def _without_last_choices(self, ways: set[int]) -> set[int]:
        """A choice does not matter where each of its outcomes leads here, as after an if/else."""
        shorter = set()
        for way in ways - {0}:
            last = next(self.outcomes(way))
            before = way ^ self._bit(last)
            if all(
                before | self._bit(Outcome(last.node, handle)) in ways for handle in self._routes.endings(last.node)
            ):
                shorter.add(before)
        return shorter
