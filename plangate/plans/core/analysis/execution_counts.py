"""How often each node can run, and which joins can't work.

An exit is a node taking one of its handles. One pass works out which pairs of exits can happen in the same run: an
ordinary node is compatible with whatever one of its arrivals is, a join with whatever all of them are, and one node's
handles exclude each other. Behind a join, this can overstate what is possible; it never understates it.
"""

from collections import Counter
from functools import reduce
from operator import and_, or_

from plangate.plans.core.analysis.bit_matrix import BitMatrix
from plangate.plans.core.analysis.routes import Routes

MAX_COUNT = 10**18
"""Counts stop here. Routes that split and meet again sixty times in a row would pass it."""
_GROUPS_TRIED = 8


class ExecutionCounts:
    def __init__(self, routes: Routes) -> None:
        self.max_runs: dict[str, int] = {}
        self.repeated_by: dict[str, str] = {}
        """For a node that can run more than once, the last place on the way where parallel routes meet."""
        self.impossible: dict[str, list[str]] = {}
        """For a join, predecessors that can't all arrive."""
        self.ambiguous: dict[str, tuple[str, str]] = {}
        """For a join, a predecessor that can arrive twice, and the node that doubles it."""
        self._routes = routes
        self._compatible = BitMatrix()
        self._numbers: dict[tuple[str, str], int] = {}
        """Each exit's number in `_compatible`."""
        self._unvisited: Counter[int] = Counter()
        """For each exit, how many of its targets are still to be visited."""
        for node in routes.order:
            self._visit(node)
            if self._compatible.is_mostly_released:
                self._renumber()

    def _renumber(self) -> None:
        """Drops the exits that no later node will read, so that rows do not grow wider along a chain."""
        self._compatible, numbers = self._compatible.compacted()
        self._numbers = {key: numbers[number] for key, number in self._numbers.items() if number in numbers}
        self._unvisited = Counter({new: self._unvisited[old] for old, new in numbers.items()})

    def _visit(self, node: str) -> None:
        arrivals, targets = self._routes.arrivals[node], self._routes.targets[node]
        incoming = {source: [self._numbers[source, handle] for handle in arrivals[source]] for source in arrivals}
        exits = [number for group in incoming.values() for number in group]
        if not incoming:
            self.max_runs[node], row = 1, 0
        elif self._routes.is_join(node):
            row = self._join(node, incoming)
        else:
            row = self._merge(node, incoming)
        for handle in targets:
            # With one way in and one way out, it happens together with just what its predecessor does.
            number = exits[0] if len(exits) == len(targets) == 1 else self._compatible.add(row)
            self._numbers[node, handle] = number
            self._unvisited[number] += len(targets[handle])
        for number in exits:
            self._unvisited[number] -= 1
            if not self._unvisited[number]:
                self._compatible.release(number)

    def _merge(self, node: str, incoming: dict[str, list[int]]) -> int:
        """Counts the runs of a node that is no join, and returns its row.

        Arrivals that exclude each other are put in one group, which adds only its largest count.
        """
        groups: list[int] = []
        row = runs = 0
        for source in sorted(incoming, key=self.max_runs.__getitem__, reverse=True):
            rows, members = self._rows_of(incoming[source]), _mask_of(incoming[source])
            row |= rows
            for group in range(max(len(groups) - _GROUPS_TRIED, 0), len(groups)):
                if not groups[group] & rows:
                    groups[group] |= members
                    break
            else:
                groups.append(members)
                runs += self.max_runs[source]
        self.max_runs[node] = min(runs, MAX_COUNT)
        if len(groups) > 1:
            self.repeated_by[node] = node
        elif repeated := self._last_repeated(incoming):
            self.repeated_by[node] = self.repeated_by[repeated]
        return row

    def _join(self, join: str, incoming: dict[str, list[int]]) -> int:
        """Counts the runs of a join, notes whether it is impossible or ambiguous, and returns its row."""
        fork, position = self._routes.graph.fork_of(join), self._routes.position
        self.max_runs[join] = self.max_runs[fork]
        if fork in self.repeated_by:
            self.repeated_by[join] = self.repeated_by[fork]
        if (repeated := self._last_repeated(incoming)) and position[self.repeated_by[repeated]] > position[fork]:
            self.ambiguous[join] = repeated, self.repeated_by[repeated]
        rows = {source: self._rows_of(exits) for source, exits in incoming.items()}
        row = reduce(and_, rows.values())
        for source, exits in incoming.items():
            if not row & (members := _mask_of(exits)):
                conflicting = next((other for other in rows if not rows[other] & members), None)
                self.impossible[join] = [source, conflicting] if conflicting else list(incoming)
                # Goes on as if it had been mended, so that what lies behind it is not blamed too.
                return reduce(or_, rows.values())
        return row

    def _rows_of(self, exits: list[int]) -> int:
        return reduce(or_, map(self._compatible.row, exits))

    def _last_repeated(self, incoming: dict[str, list[int]]) -> str | None:
        repeated = (source for source in incoming if source in self.repeated_by)
        return max(repeated, key=lambda source: self._routes.position[self.repeated_by[source]], default=None)


def _mask_of(members: list[int]) -> int:
    return reduce(or_, [1 << member for member in members])


def count_steps(routes: Routes) -> int:
    """An upper bound on the steps of a run. A join is counted with the last of its predecessors."""
    last = {
        node: max(routes.arrivals[node], key=routes.position.__getitem__)
        for node in filter(routes.is_join, routes.order)
    }
    steps: dict[str, int] = {}
    for node in reversed(routes.order):
        behind = (
            sum(steps[target] for target in targets if last.get(target, node) == node)
            for targets in routes.targets[node].values()
        )
        steps[node] = min(1 + max(behind, default=0), MAX_COUNT)
    return steps[routes.order[0]] if steps else 0
