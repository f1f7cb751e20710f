"""The queue of frames for a preview's dry run. It merges the routes that meet at a node.

A *route* is a path of edges from the plan's entry. A frame is one execution of a node, on one route, and its `table` is
the set of results that it sees. A *join* is a node that waits for all its branches, which parted at its *fork*.

A dry run takes every edge that it can't rule out, so twenty unknown conditions in a row make a million routes. The
queue therefore holds a node back until all its frames have arrived, and lets one frame stand for several.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property, reduce
from heapq import heappop, heappush
from operator import and_, or_
from typing import NamedTuple

from plangate.plans.core.analysis.execution_counts import ExecutionCounts
from plangate.plans.core.analysis.routes import Routes
from plangate.plans.core.preview import Cause, Condition
from plangate.runs.core.events import NULL
from plangate.runs.core.frames import Frame, FrameQueue
from plangate.runs.core.payloads import ValueRef
from plangate.runs.core.preview.shown import last_edge_name
from plangate.runs.core.preview.unknowns import Origin, combined
from plangate.runs.core.state import RunState
from plangate.runs.core.tables import Table

MOST_CONDITIONS = 5  # that one `Reach` keeps; the earliest are dropped
_MOST_FRAMES_AT_A_NODE = 100
_SPARE_FRAMES = 10_000
"""How many extra frames a dry run may spend on keeping routes apart.

Past this bound or the one above, a node's frames are merged, and the values on which they differ become unknown.
"""


class Reach(NamedTuple):
    """Whether, how often and under which conditions a run gets to a frame."""

    route: int = 0
    """The number of the frame's route: its position in `MergingQueue.routes`, from 1. Route 0 starts at the entry."""
    chance: Fraction = Fraction(1)
    """1 if a run is sure to get here, and 0 if only a failure leads here.

    An unknown condition divides it between its branches, so that it is 1 again where they all meet.
    """
    conditions: tuple[Condition, ...] = ()  # which way the nodes with unknown values must go
    times: int = 1
    """How many executions in a real run this frame may stand for, after merging."""
    after_effect: bool = False
    """Whether a call that changes something lies on the way."""
    is_as_previewed: bool = True
    """Whether nothing on the way is unknown or waits, so that a run gets here just as the preview did."""


class MergingQueue(FrameQueue):
    """Gives out the frames of each node together, after those of every node that leads to it."""

    def __init__(self, state: RunState, origins: dict[ValueRef, Origin]) -> None:
        """`origins` says of each result which calls it came from, and why it is unknown if it is."""
        super().__init__()
        self._state, self._program, self._origins = state, state.program, origins
        self.reach: dict[int, Reach] = defaultdict(Reach)  # by frame id
        self.routes: list[list[tuple[int, str]]] = []
        """For route 1, route 2 and so on, what leads into it: earlier routes, each with the edge or join after it."""
        self._spare_frames = _SPARE_FRAMES
        self._at_fork: dict[str, dict[int, int]] = {fork: {} for fork in self._program.forks.values()}
        """For each fork: the route number of each of its frames → that frame's `Reach.times`."""
        self._levels: dict[str, int] = {}
        """The length of the longest route to each node."""
        graph = self._program.graph
        for node in graph.order:
            self._levels[node] = max((self._levels[edge.source] + 1 for edge in graph.incoming[node]), default=0)
        self._heap: list[tuple[int, int, str, int, Frame]] = []

    def add(self, frame: Frame, parent_position: int) -> None:
        heappush(self._heap, (self._levels[frame.step.id], parent_position, frame.step.id, frame.id, frame))

    @property
    def has_deeper(self) -> bool:
        return bool(self._heap)

    def __iter__(self) -> Iterator[Frame]:
        yield from self.current
        yield from (entry[-1] for entry in self._heap)

    def go_deeper(self) -> None:
        """Merges the frames of the next level, and moves those that remain to `current`, from which they are run."""
        while self._heap and not self.current:
            level, by_node = self._heap[0][0], defaultdict(list)
            while self._heap and self._heap[0][0] == level:
                frame = heappop(self._heap)[-1]
                by_node[frame.step.id].append(frame)
            for node, arrivals in by_node.items():
                frames = self._join(node, arrivals) if arrivals[0].step.is_join else self._merge(node, arrivals)
                for dropped in set(arrivals).difference(frames):
                    self._state.frontier.remove(dropped.id)
                if node in self._at_fork:
                    self._at_fork[node] = {self.reach[each.id].route: self.reach[each.id].times for each in frames}
                self.current.extend(frames)

    @cached_property
    def max_runs(self) -> dict[str, int]:
        """How often each node can execute in a real run. Where that is once, its frames here are alternatives."""
        kinds = {step.id: type(step.node) for step in self._program.steps.values()}
        return ExecutionCounts(Routes(self._program.frozen.document, self._program.graph, kinds)).max_runs

    def _merge(self, node: str, arrivals: list[Frame]) -> list[Frame]:
        """Merges the frames that arrived at a node other than a join. Returns the frames that remain."""
        graph, groups = self._program.graph, [[frame] for frame in arrivals]
        if len(arrivals) == 1 and len(graph.incoming[node]) <= 1:
            return arrivals
        # 1. Alternatives that see the same values lose nothing by becoming one.
        if len(arrivals) > 1 and self.max_runs[node] == 1:
            alike = defaultdict(list)
            for frame in arrivals:
                alike[frame.table, self.reach[frame.id].after_effect].append(frame)
            groups = list(alike.values())
        # 2. The others stay apart, if the dry run has frames to spare.
        cost = (len(groups) - 1) * (len(graph.outgoing[node]) + 1)
        if len(groups) > _MOST_FRAMES_AT_A_NODE or cost > self._spare_frames:
            groups = [arrivals]
        else:
            self._spare_frames -= cost
        for group in groups:
            first, reaches = group[0], [self.reach[frame.id] for frame in group]
            if len(group) > 1 or len(graph.incoming[node]) > 1:
                hops = [(self.reach[frame.id].route, last_edge_name(frame.route)) for frame in group if frame.route]
                reach = any_of(reaches, self.max_runs[node]) if len(group) > 1 else reaches[0]
                first.table, self.reach[first.id] = self._common_table(group), self._on_new_route(reach, hops)
        return [group[0] for group in groups]

    def _join(self, join: str, arrivals: list[Frame]) -> list[Frame]:
        """The frames that go on from a join: one for each frame of its fork that can reach it by every branch."""
        at_fork = self._at_fork[self._program.forks[join]]
        groups: dict[frozenset[int], list[Frame]] = defaultdict(list)
        for frame in arrivals:
            groups[self._ancestors_among(self.reach[frame.id].route, at_fork)].append(frame)
        if any(len(routes) > 1 for routes in groups):  # The fork's frames were merged on the way.
            groups = {frozenset().union(*groups): arrivals}
        frames = []
        for routes, group in groups.items():
            by_source = defaultdict(list)
            for frame in group:
                by_source[frame.came_from].append(frame)
            if by_source.keys() == self._program.predecessors[join]:
                max_times = sum(at_fork[route] for route in routes)
                max_times = min(max_times, self.max_runs[join]) if max_times > 1 else 1
                reach = _all_of([any_of([self.reach[f.id] for f in each], max_times) for each in by_source.values()])
                frames.append(first := group[0])
                first.table = reduce(or_, [self._common_table(each) for each in by_source.values()])
                self.reach[first.id] = self._on_new_route(reach, [(route, join) for route in sorted(routes)])
        return frames

    def _ancestors_among(self, route: int, earlier: dict[int, int]) -> frozenset[int]:
        """The `earlier` routes that lead to `route`. Every path to `route` must pass through one of `earlier`."""
        if len(earlier) == 1:
            return frozenset(earlier)
        seen, pending = {route}, [route]
        while pending:
            if (each := pending.pop()) not in earlier:
                before = {before for before, _ in self.routes[each - 1]} - seen
                seen |= before
                pending += before
        return frozenset(seen & earlier.keys())

    def _on_new_route(self, reach: Reach, hops: list[tuple[int, str]]) -> Reach:
        """Adds a route that these `hops` lead into, and returns `reach` with that route's number."""
        self.routes.append(hops)
        return reach._replace(route=len(self.routes))

    def _common_table(self, frames: list[Frame]) -> Table:
        """A table with the values on which these frames agree, in which the others are unknown."""
        results, tables = self._state.results, [*dict.fromkeys(frame.table for frame in frames)]
        common = reduce(and_, tables)
        for node in results.nodes(reduce(or_, tables) ^ common):
            refs = [results.get(table, node) for table in tables[:_MOST_FRAMES_AT_A_NODE]]
            origin = combined(self._origins[ref] for ref in refs if ref)
            agree = len(refs) == len(tables) and all(refs) and len({bytes(ref.raw or b"") for ref in refs if ref}) == 1
            if not agree:
                origin = combined([origin, Origin((Cause("alternatives", node),))])
            merged = copy(refs[0]) if agree and refs[0] else ValueRef(0, "value", NULL, False, ())
            self._origins[merged], common = origin, results.add(common, node, merged)
        return common


def any_of(reaches: Sequence[Reach], max_times: int) -> Reach:
    """The reach of a frame that replaces several, of which a real run executes at most `max_times`."""
    times = min(sum(reach.times for reach in reaches), max_times)
    shared = set.intersection(*(set(reach.conditions) for reach in reaches))
    return Reach(
        chance=min(sum((reach.chance * reach.times for reach in reaches), Fraction()) / times, Fraction(1)),
        conditions=tuple(condition for condition in reaches[0].conditions if condition in shared),
        times=times,
        after_effect=any(reach.after_effect for reach in reaches),
        is_as_previewed=any(reach.is_as_previewed for reach in reaches),
    )


def _all_of(reaches: Sequence[Reach]) -> Reach:
    """The reach of a join that waits for all of these."""
    conditions = dict.fromkeys(condition for reach in reaches for condition in reach.conditions)
    return Reach(
        chance=min(reach.chance for reach in reaches),
        conditions=(*conditions,)[-MOST_CONDITIONS:],
        times=min(reach.times for reach in reaches),
        after_effect=any(reach.after_effect for reach in reaches),
        is_as_previewed=all(reach.is_as_previewed for reach in reaches),
    )
