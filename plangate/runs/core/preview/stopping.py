"""Works out whether a run is sure to stop early, if what its preview looked up stays the same and nothing else fails.

A preview's dry run takes all the edges of an unknown branch at once, so it can neither count steps nor tell that a join
waits in vain. A *rehearsal* is a dry run with a real run's queue, joins and `max_steps`. It answers look-ups from the
stored preview, and takes one *way*: one handle at each unknown branch. A stop is expected only if every way stops.

A *handle* is a named exit of a node, and a branch is *unknown* if the preview lacked the data to choose its handle. A
*frame* is one execution of a node. A *look-up* is a call to an *ungated* tool, which needs no approval.
"""

from collections.abc import Callable, Container
from datetime import datetime
from typing import NamedTuple

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.analysis.execution_counts import count_steps
from plangate.plans.core.analysis.starvation import starving_joins
from plangate.plans.core.nodes import Conditional, Wait
from plangate.plans.core.preview import Condition, Preview
from plangate.runs.core import events as ev
from plangate.runs.core.frames import Frame, FrameQueue
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.heavy import Offload
from plangate.runs.core.holds import EffectiveAction, Safeguards
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview.recheck import recorded_answers
from plangate.runs.core.preview.shown import Shown
from plangate.runs.core.preview.walk import Answers, Walk
from plangate.runs.core.program import Program, Step
from plangate.runs.core.scheduler import Scheduler
from plangate.runs.core.stops import StopKind

_MOST_EVENTS = 100_000
"""How many events a preview's rehearsals may take together, since a page waits. Past that, no stop is announced."""


class Place(NamedTuple):
    """Where and why a run stops."""

    kind: StopKind
    node: str
    awaited: str = ""
    """For a join, a node that never arrives."""
    untaken: Condition | None = None
    """For a join, a handle that leads toward that node, and that the run does not take."""


class ExpectedStop(NamedTuple):
    """A stop that no way avoids. Calls are given by their positions in `Preview.calls`."""

    place: Place
    is_only_place: bool
    """False if the run may stop at another place, depending on its way or its timing."""
    unreached: frozenset[int]
    """The calls that no way reaches."""
    maybe_unreached: frozenset[int]
    """The calls that the preview has as certain, and that the stop may come before."""

    @property
    def uncertain_calls(self) -> frozenset[int]:
        """The calls that must not be shown as certain."""
        return self.unreached | self.maybe_unreached


def expected_stop(
    preview: Preview, program: Program, store: ArtifactStore, offload: Offload, now: datetime, safeguards: Safeguards
) -> ExpectedStop | None:
    """None if a run may complete. `safeguards` has the results that it would reuse, and the tools that would wait."""
    answers, shown = recorded_answers(preview, with_failures=True), Shown(preview, program)
    failures = {(each.node, each.code) for each in preview.failures}
    places: dict[Place, None] = {}
    sure, possible = set(map(id, preview.calls)), set[int]()
    ways: list[list[str]] = [[]]
    events_left, depends_on_timing = _MOST_EVENTS, False
    while ways:
        run = _Rehearsal(program, frozenset(preview.ungated), store, offload, safeguards.family)
        run.begin(preview, answers, ways.pop(), safeguards.tools_to_confirm, now)
        while not run.is_over and run.state.seq < events_left:
            run.decide([])
        # A failure that the preview did not meet may be the rehearsal's own, as where a file can't be read.
        if not (run.state.stop and failures.issuperset((each.node, each.code) for each in run.failures)):
            return None
        events_left -= run.state.seq + len(program.steps)
        ways += run.other_ways
        places[place := run.place()] = None
        reached = [[id(entry) for entry in shown.entries(frame.step, frame.route)] for frame in run.entered]
        possible.update(*reached)
        # A join that waits in vain stops a run only once all else is done. Other stops race with parallel work.
        if run.entered_before_wait is not None and place.kind != "join_unsatisfiable":
            depends_on_timing, reached = True, reached[: run.entered_before_wait]
        if place.kind == "node_failed":  # The frames queued beside it may begin before the failure is known.
            possible.update(id(entry) for f in run.state.queue.current for entry in shown.entries(f.step, f.route))
        sure &= set[int]().union(*reached)
    calls = [(at, call) for at, call in enumerate(preview.calls) if not call.on_failure]
    unreached = frozenset(at for at, call in calls if not (depends_on_timing or id(call) in possible))
    not_sure = frozenset(at for at, call in calls if call.certain and (id(call) not in sure or call.times > 1))
    return ExpectedStop(next(iter(places)), len(places) == 1 and not depends_on_timing, unreached, not_sure - unreached)


def could_stop(preview: Preview, plan: Analysis) -> bool:
    """False for nearly every plan, which then needs no rehearsal."""
    may_fail = any(failure.stops_run for failure in preview.failures)
    return may_fail or count_steps(plan.routes) > plan.document.limits.max_steps or any(starving_joins(plan.routes))


class _Rehearsal(Walk):
    """A dry run that goes one way, in a real run's order. Every call whose outcome is unknown succeeds."""

    def begin(
        self,
        preview: Preview,
        answers: Answers,
        way: list[str],
        tools_to_confirm: Container[str],
        now: datetime,
    ) -> None:
        """`way` has the handles to take at the first unknown branches."""
        self._lookups, self._answers, self.state.now = [*preview.lookups], {**answers}, now
        self._is_out_of_time = True  # so that it makes no look-up of its own
        self._way, self._choices_made, self._tools_to_confirm = way, 0, tools_to_confirm
        self._joins_after_effect: set[str] = set()
        """The joins that a route has reached after a write. Like the preview, it looks nothing up behind those."""
        self._settled: set[str] = set()
        self.other_ways: list[list[str]] = []
        self.entered: list[Frame] = []
        self.entered_before_wait: int | None = None
        """How many frames were entered before one that may wait while others go on. Only their order is certain."""
        self.failures = self._failures.keys()
        self.state.queue = FrameQueue()
        self.state.queue.add(next(iter(self._queue)), 0)

    def place(self) -> Place:
        state, graph = self.state, self.state.program.graph
        assert state.stop
        if state.stop.kind != "join_unsatisfiable":
            return Place(state.stop.kind, state.failure.node if state.failure else state.queue.current[0].step.id)
        # The first in the plan's order, since a later join may only wait for an earlier one.
        position = state.program.analysis.routes.position
        (join, _), barrier = min(state.barriers.items(), key=lambda each: position[each[0][0]])
        awaited = min(state.program.predecessors[join] - barrier.arrived)
        edges = [edge for edge in graph.incoming[join] if edge.source == awaited]
        while len(edges) == 1 and edges[0].source not in self._settled:
            edges = graph.incoming[edges[0].source]
        untaken = Condition(edges[0].source, edges[0].handle) if len(edges) == 1 else None
        return Place(state.stop.kind, join, awaited, untaken)

    def _enter(self, frame: Frame, may_call: Callable[[Step], bool]) -> bool:
        if not frame.loop:
            queue = self.state.queue
            if (
                self.entered_before_wait is None
                and (len(queue.current) > 1 or queue.has_deeper)
                and self._may_wait(frame)
            ):
                self.entered_before_wait = len(self.entered)
            self.entered.append(frame)
        return super()._enter(frame, may_call)

    def _may_wait(self, frame: Frame) -> bool:
        """Whether it may wait for a time or a person, as a call does whose unknown arguments have no bounds."""
        step = frame.step
        if isinstance(step.node, Wait) or step.poll or step.confirm or step.callee in self._tools_to_confirm:
            return True
        return step.id in self.state.program.unguarded and bool(self._evaluator.unknown_arguments(frame))

    def _act(self, frame: Frame, action: EffectiveAction) -> None:
        if not frame.step.is_join:
            super()._act(frame, action)
            return
        reach = self._queue.reach[frame.id]
        if reach.after_effect:
            self._joins_after_effect.add(frame.step.id)
        self._queue.reach[frame.id] = reach._replace(after_effect=frame.step.id in self._joins_after_effect)
        Scheduler._act(self, frame, action)

    def _emit_settled(self, frame: Frame, event: ev.NodeSettled) -> None:
        self._settled.add(event.node)
        self._emit(event)

    def _settle_and_take_edges(
        self, frame: Frame, status: ev.SettledStatus, result: Payload, handle: str | None
    ) -> None:
        super()._settle_and_take_edges(frame, status, result, handle or self._choose(frame.step))

    def _choose(self, step: Step) -> str:
        if not isinstance(step.node, Conditional):
            return "ok"
        if self._choices_made == len(self._way):
            first, *others = sorted({*step.node.handles, *step.edges} - {"error"})
            self.other_ways += [[*self._way, handle] for handle in others]
            self._way.append(first)
        self._choices_made += 1
        return self._way[self._choices_made - 1]
