"""Dry-runs a plan with a run's scheduler, and gathers its preview: the calls that a run would make.

A frame is one execution of a node, and it *settles* when it has its value. A *look-up* is a call that needs no approval
(it is *ungated*), and is really made. Any other call is only noted, and settles at once with an unknown value.

Where a branch depends on an unknown value, the walk takes every edge. A *route* is one such way through the plan, and a
frame's *reach* says how surely, how often and under which conditions a real run gets there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from msgspec import Raw
from msgspec.structs import replace

from plangate.common.chain import Actor
from plangate.common.jsontext import Json, decode, encode
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.nodes import ITEM, Conditional, Wait
from plangate.plans.core.preview import (
    MOST_BYTES,
    MOST_LOOKUPS,
    MOST_SOURCES,
    Cause,
    CauseKind,
    Condition,
    Failure,
    Lookup,
    Preview,
    PreviewLimit,
    ShownCall,
)
from plangate.runs.core import events as ev
from plangate.runs.core.evaluation import Arguments, NodeFailed
from plangate.runs.core.execution import Done, Invoke, Park
from plangate.runs.core.family_calls import Family, Precedent
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.heavy import Offload
from plangate.runs.core.holds import EffectiveAction, Holds, Reuse, Safeguards
from plangate.runs.core.matching import callee_key
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview.kept_results import KeptResults, Taker
from plangate.runs.core.preview.merging import MOST_CONDITIONS, MergingQueue, Reach, any_of
from plangate.runs.core.preview.unknowns import LimitReached, Origin, PreviewEvaluator, ScratchStore, Unknown, combined
from plangate.runs.core.program import Program, Step
from plangate.runs.core.scheduler import Scheduler
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

_MOST_COMPUTED_BYTES = 4 * MOST_BYTES
"""The values of nodes that only compute are not stored, but they are all held in memory."""
_MOST_FAILURES = 100

Answers: TypeAlias = dict[tuple[str, int | None, bytes], tuple[int, Payload]]
"""Each look-up's index and result, by node, item and arguments. Other routes to the node share it."""


class _ReuseOnly(Holds):
    """Reuses an earlier run's result where all of a call's arguments are known, and never waits for a person."""

    _evaluator: PreviewEvaluator

    @cached_property
    def kept(self) -> KeptResults:
        return KeptResults(lambda: self._state.program.analysis)

    def _precedents(self, frame: Frame, calls: list[Arguments]) -> list[Precedent]:
        family, taker, callee = self.safeguards.family, Taker(frame.step.id, frame.id), callee_key(frame.step)
        assert family
        decoded = [decode(call.json) for call in calls]
        alike = {id(each): each for each in (family.with_same_arguments(callee, args) for args in decoded)}
        used = {call.ref for each in alike.values() for call in each if not self.kept.is_free(call.ref, taker)}
        return family.compare(frame.step, decoded, used)

    def _applies_to(self, frame: Frame) -> bool:
        return bool(self.safeguards.family) and frame.step.reuse and not self._evaluator.unknown_arguments(frame)

    def _question(self, frame: Frame, calls: list[Arguments], precedents: list[Precedent]) -> None:
        """A dry run has no question for a person."""


class Walk(Scheduler):
    """A scheduler whose result is a preview. It invokes nothing itself.

    Call `decide` with the results of the look-ups that it asked for until `is_over`, and then take `preview()`.
    """

    _evaluator: PreviewEvaluator
    _holds: _ReuseOnly

    def __init__(
        self,
        program: Program,
        ungated: frozenset[str],
        artifact_store: ArtifactStore,
        offload: Offload,
        family: Family | None = None,
        *,
        may_look_up: bool = True,
        most_bytes: int = MOST_BYTES,
    ) -> None:
        """`family` holds the calls that earlier copies of the plan made, and `most_bytes` bounds the preview's size.

        `offload` evaluates costly expressions elsewhere, and raises LimitReached once no time is left for one.
        """
        state, store = RunState(program), ScratchStore(artifact_store)
        super().__init__(state, store, lambda _: None)
        self._evaluator = PreviewEvaluator(state, store, offload, most_bytes)
        self._holds = _ReuseOnly(Safeguards(family), self._evaluator)
        self._queue = state.queue = MergingQueue(state, self._evaluator.origins)
        self._ungated, self._may_look_up = ungated, may_look_up
        self._first_limit_reached: PreviewLimit | None = None
        self._is_out_of_time = False
        self._lookups_begun = self._computed_bytes = 0
        self._lookups: list[Lookup] = []
        self._answers: Answers = {}
        self._result_origins: dict[int, list[Origin]] = defaultdict(list)
        """By frame id: where its call's result comes from, or each of its items' results."""
        self._calls: dict[Frame, list[ShownCall]] = defaultdict(list)
        self._reused: dict[Frame, list[ShownCall]] = defaultdict(list)
        self._failures: dict[Failure, None] = {}
        state.apply(ev.RunStarted("", "", "", Actor(0, ""), ev.NULL))

    @property
    def is_over(self) -> bool:
        return self.state.outcome != "running"

    def run_out_of_time(self) -> None:
        """Gives up the look-ups that are under way. The walk goes on without asking for more."""
        self._is_out_of_time = True
        for frame in [*self.state.in_flight.values(), *self.state.stalled.values()]:
            self._settle_unknown(frame, self._note_limit(frame, "seconds"))

    def preview(self) -> Preview:
        names = self.state.program.frozen.tools.keys() | self.state.program.frozen.models.keys()
        return Preview(
            self._lookups,
            list(self._merged_calls(self._calls)),
            list(self._merged_calls(self._reused)),
            list(self._failures)[:_MOST_FAILURES],
            sorted(self._ungated & names),
            self._queue.routes,
            self._first_limit_reached,
        )

    # Entering a frame

    def _enter(self, frame: Frame, may_call: Callable[[Step], bool]) -> bool:
        if not (frame.attempt or frame.loop) and self._is_under_way(frame.step):
            return False  # This node has a look-up in flight, whose result this frame may share.
        try:
            return super()._enter(frame, may_call)
        except Unknown as unknown:
            self._enter_unknown(frame, unknown.causes)
        except LimitReached as reached:
            self._enter_unknown(frame, self._note_limit(frame, reached.limit))
        except RunBlocked as blocked:
            self._fail_on_entry(frame, NodeFailed(blocked.kind, blocked.message))
        return True

    def _is_under_way(self, step: Step) -> bool:
        return any(other.step is step for other in (*self.state.in_flight.values(), *self.state.stalled.values()))

    def _act(self, frame: Frame, action: EffectiveAction) -> None:
        match action:
            case Done() if frame.step is self.state.program.entry:
                raise Unknown((Cause("input", frame.step.id),))
            case Done(value):
                self._computed_bytes += len(encode(value))
                if self._computed_bytes > _MOST_COMPUTED_BYTES:
                    raise LimitReached("bytes")
            case Park():  # A wait passes at once, and the queue has gathered a join's arrivals.
                action = Done(None)
            case Reuse():
                self._reused[frame.node_frame].append(self._shown_call(frame, self._evaluator.arguments(frame)))
            case Invoke(arguments) if not self._should_invoke(frame, arguments):
                return
        super()._act(frame, action)

    def _should_invoke(self, frame: Frame, arguments: Arguments) -> bool:
        """Whether to make the call now, as a look-up. If not, this settles the frame without it."""
        answer = self._answers.get((frame.step.id, frame.item, arguments.json))
        causes = self._why_not_invoked(frame)
        if not (causes or answer):
            if self._lookups_begun < MOST_LOOKUPS and not (self._first_limit_reached or self._is_out_of_time):
                self._lookups_begun += 1
                return True
            causes = self._note_limit(frame, "seconds" if self._is_out_of_time else "lookups")
        if frame.step.is_gated(self._ungated):
            self._calls[frame.node_frame].append(self._shown_call(frame, arguments))
        self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, item=frame.item))
        if answer and not causes:
            self._settle(frame, self._lookups[answer[0]].status, answer[1])
        else:
            self._settle_unknown(frame, causes)
        return False

    def _why_not_invoked(self, frame: Frame) -> tuple[Cause, ...]:
        step = frame.step
        if step.has_effect:
            return (Cause("effect", step.id),)
        reasons: dict[CauseKind, object] = {
            "gated": step.is_gated(self._ungated),
            "after_effect": self._queue.reach[frame.node_frame.id].after_effect,
            "polled": step.poll,
            "confirmed": step.confirm,
        }
        own = Origin(tuple(Cause(kind, step.id) for kind, holds in reasons.items() if holds))
        causes = combined([own, self._evaluator.origin(frame)]).causes
        return causes or (() if self._may_look_up else (Cause("not_looked_up", step.id),))

    def _enter_unknown(self, frame: Frame, causes: tuple[Cause, ...]) -> None:
        """Enters a frame whose value, list or arguments could not be worked out."""
        if frame.step.is_gated(self._ungated):
            self._calls[frame] += self._placeholder_calls(frame, causes)
            causes = combined([Origin(causes), Origin(self._why_not_invoked(frame))]).causes
        self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1))
        self._settle_unknown(frame, causes)

    def _placeholder_calls(self, frame: Frame, causes: tuple[Cause, ...]) -> list[ShownCall]:
        """What the preview shows for a `for_each` with unknown items, or for a call past the size or time limit."""
        call = ShownCall(frame.step.id, None, frame.step.callee, {}, {ALL_ARGUMENTS: causes})
        try:
            if frame.is_list and self._evaluator.is_list_unknown(frame):
                call = self._shown_call(frame, self._evaluator.arguments(frame))
        except LimitReached as reached:
            call = replace(call, later={ALL_ARGUMENTS: self._note_limit(frame, reached.limit)})
        except (NodeFailed, RunBlocked):  # It would fail with any item, so it makes no call.
            return []
        return [replace(call, list_later=causes) if frame.is_list else call]

    def _shown_call(self, frame: Frame, arguments: Arguments) -> ShownCall:
        evaluator, step = self._evaluator, frame.step
        return ShownCall(
            step.id,
            frame.item,
            step.callee,
            decode(arguments.json),
            evaluator.unknown_arguments(frame),
            sources=evaluator.origin(frame).sources,
            element=evaluator.value_of(frame, ITEM) if frame.loop else None,
        )

    def _note_limit(self, frame: Frame, limit: PreviewLimit) -> tuple[Cause, ...]:
        """Marks the preview as cut short, and gives that as the cause of the frame's unknown value."""
        self._first_limit_reached = self._first_limit_reached or limit
        return (Cause("limit", frame.step.id),)

    # Settling a frame

    def _close_loops(self) -> None:
        for loop in self.state.finished_loops():
            frame = loop.frame
            try:
                if not (causes := combined(self._result_origins[frame.id]).causes):
                    self._settle(frame, loop.status, self._evaluator.loop_result(loop))
            except LimitReached as reached:
                causes = self._note_limit(frame, reached.limit)
            except RunBlocked as blocked:
                self._settle(frame, "failed", Payload.of_error(ev.Error(blocked.kind, blocked.message)))
            if causes:
                self._settle_unknown(frame, causes)

    def _settle_unknown(self, frame: Frame, causes: tuple[Cause, ...]) -> None:
        self._result_origins[frame.node_frame.id].append(Origin(causes))
        self._settle_and_take_edges(frame, "ok", Payload(), None)

    def _settle(
        self,
        frame: Frame,
        status: ev.SettledStatus,
        result: Payload,
        value: Json = None,
        exchange: Raw = ev.ABSENT,
        reused_from: ev.CallRef | None = None,
        previewed: bool = False,
    ) -> None:
        step = frame.step
        if reused_from:
            self._holds.kept.take(reused_from, Taker(step.id, frame.node_frame.id))
        elif frame.is_call and (arguments := self._evaluator.cached_arguments(frame)):
            try:
                index = self._record_lookup(frame, arguments, status, result)
            except LimitReached as reached:
                self._settle_unknown(frame, self._note_limit(frame, reached.limit))
                return
            self._result_origins[frame.node_frame.id].append(Origin(sources=(index,)))
        if status == "failed" and not frame.loop:
            error, is_certain = result.load(self._artifact_store)["error"], self._queue.reach[frame.id].chance == 1
            failure = Failure(step.id, error["code"], error["message"], "error" not in step.edges, is_certain)
            self._failures[failure] = None
        self._settle_and_take_edges(
            frame, status, result, "error" if status == "failed" else step.node.handle_for(value, step.edges)
        )

    def _record_lookup(self, frame: Frame, arguments: Arguments, status: ev.SettledStatus, result: Payload) -> int:
        """Adds the look-up to the preview, unless it is there already, and gives its index."""
        key = frame.step.id, frame.item, arguments.json
        if key not in self._answers:
            self._evaluator.count_bytes(result.spill.size if result.spill else len(result.raw))
            self._answers[key] = len(self._lookups), result
            call = frame.step.id, frame.item, frame.step.callee, decode(arguments.json), frame.entered_at
            value = result.load(self._artifact_store)
            self._lookups.append(Lookup(*call, "failed" if status == "failed" else "ok", value))
        return self._answers[key][0]

    def _settle_and_take_edges(
        self, frame: Frame, status: ev.SettledStatus, result: Payload, handle: str | None
    ) -> None:
        """`handle` names the output whose edges are taken, such as `error`. If it is None, all edges are taken."""
        state, step, reach = self.state, frame.step, self._queue.reach[frame.node_frame.id]
        self._emit_settled(frame, ev.NodeSettled(frame.id, step.id, status, *result))
        if frame.loop:
            return
        origins = self._result_origins.pop(frame.id, [])
        if ref := state.results.get(frame.table, step.id):
            if len(origins) > MOST_SOURCES:
                origins = [Origin(combined(origins).causes)]
            self._evaluator.origins[ref] = combined([*origins, self._evaluator.origin(frame)])
        # A real run may differ from the preview after an unknown value or a wait.
        is_as_previewed = step is state.program.entry or (handle is not None and not isinstance(step.node, Wait))
        reach = reach._replace(
            after_effect=reach.after_effect or step.has_effect,
            is_as_previewed=reach.is_as_previewed and is_as_previewed,
        )
        for taken in step.edges if handle is None else {handle} & step.edges.keys():
            onward = _reach_after_unknown(reach, step, taken) if handle is None else reach
            for edge in step.edges[taken]:
                self._queue.reach[to_frame := state.frontier.last_id + 1] = onward
                self._emit(ev.EdgeTaken(edge.id, frame.id, to_frame))

    def _emit_settled(self, frame: Frame, event: ev.NodeSettled) -> None:
        """A real run takes only some routes, so this forgets a failure that it might avoid, and ignores `max_steps`."""
        state, failure = self.state, self.state.failure
        self._emit(event)
        state.failure = state.failure if self._queue.reach[frame.node_frame.id].is_as_previewed else failure
        state.steps = 0

    # The result

    def _merged_calls(self, by_frame: dict[Frame, list[ShownCall]]) -> Iterator[ShownCall]:
        """The frames' calls. Equal ones on several routes are merged if their node can't run that often."""
        alike: dict[bytes, list[Frame]] = defaultdict(list)
        for frame, calls in by_frame.items():
            alike[encode([(call.node, call.item, call.args, [*call.later]) for call in calls])].append(frame)
        for frames in alike.values():
            reaches = [self._queue.reach[frame.id] for frame in frames]
            most = self._queue.max_runs[frames[0].step.id] if len(frames) > 1 else 0
            if len(frames) > 1 and sum(each.times for each in reaches) > most:
                yield from _with_reach(
                    by_frame[frames[0]], any_of(reaches, most), tuple(each.route for each in reaches)
                )
                continue
            for frame, reach in zip(frames, reaches, strict=True):
                yield from _with_reach(by_frame[frame], reach, (reach.route,))


def _reach_after_unknown(reach: Reach, step: Step, handle: str) -> Reach:
    """How surely a run takes the edges of one `handle` (output) of a node whose value is unknown."""
    if handle != "error" and not isinstance(step.node, Conditional):
        return reach
    choices = len(step.edges) + sum(each not in step.edges for each in step.node.handles) - 1  # all but `error`
    conditions = (*reach.conditions, Condition(step.id, handle))[-MOST_CONDITIONS:]
    return reach._replace(chance=Fraction() if handle == "error" else reach.chance / choices, conditions=conditions)


def _with_reach(calls: list[ShownCall], reach: Reach, routes: tuple[int, ...]) -> Iterator[ShownCall]:
    """The calls, with how surely, how often and under which conditions a run makes them."""
    certain, on_failure = reach.chance == 1, not reach.chance
    for call in calls:
        yield replace(
            call, routes=routes, times=reach.times, certain=certain, on_failure=on_failure, conditions=reach.conditions
        )
