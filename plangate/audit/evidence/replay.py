"""Checks each event of a run against the approved plan, before the fold applies it.

It does not run the scheduler again. What the scheduler puts into one batch depends on timing and may change between
versions, while these rules hold for every history.
"""

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple, assert_never

from msgspec import Raw

from plangate.audit.evidence.confirmations import Confirmations
from plangate.audit.evidence.evaluation import PackValues, ReplayEvaluator, is_same_value
from plangate.audit.evidence.pack import Unproven, require
from plangate.audit.evidence.shown_calls import ShownCalls
from plangate.common.jsontext import Json, decode, encode, same
from plangate.common.schemas import schema_for
from plangate.plans.core.nodes import Conditional, Reason
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter
from plangate.runs.core.evaluation import NodeFailed
from plangate.runs.core.execution import Done, Invoke, InvokeEach, Park, action_for, after_poll
from plangate.runs.core.frames import Frame
from plangate.runs.core.inputs import completed_input
from plangate.runs.core.payloads import BatchReader, Payload
from plangate.runs.core.preview.shown import Shown
from plangate.runs.core.program import Program
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

_AFTER_A_STOP = (ev.AbortRequested, ev.RunInterrupted, ev.RunResumed, ev.AnswerNeeded, ev.CallResolved)


class _Settlement(NamedTuple):
    """How a frame must settle. What is None can't be known from the pack."""

    status: ev.SettledStatus | None = None
    value: Payload | None = None
    error_code: str | None = None
    is_reused: bool = False


class Replay:
    """Follows one run's events. It raises Unproven at the first that the plan does not allow."""

    def __init__(
        self,
        program: Program,
        pack_values: PackValues,
        read_batch: BatchReader | None = None,
        authors: Collection[int] = (),
        shown: Shown | None = None,
    ) -> None:
        self.state, self._pack_values = RunState(program, read_batch), pack_values
        self.evaluator = ReplayEvaluator(self.state, pack_values)
        self.confirmations = Confirmations(self.evaluator, authors)
        self.shown_calls = ShownCalls(shown, self.evaluator)
        self.calls = 0
        self.failed_in_doubt: dict[str, None] = {}
        """The nodes of writes that settled as failed while in doubt: by `on_indeterminate: fail`, or in 0.1.0."""
        self._attempts: dict[int, int] = {}
        """By frame: how often it was invoked."""
        self._next_events: deque[ev.EdgeTaken | ev.NodeParked | ev.NodeWoken] = deque()
        """The events that the plan fixes in full, and that must come next."""
        self._settles_next: tuple[int, _Settlement] | None = None
        """A frame that calls nothing, and so must settle right after those."""

    def follow(self, event: ev.Event) -> None:
        self._check_turn(event)
        match event:
            case ev.NodeEntered():
                self._node_entered(event)
            case ev.NodeSettled():
                self._node_settled(event)
            case ev.EdgeTaken() | ev.NodeParked() | ev.NodeWoken() if self._next_events:
                self._next_events.popleft()
            case ev.EdgeTaken():
                raise Unproven("the plan does not lead to this event")
            case ev.NodeParked():
                self._node_parked(event)
            case ev.NodeWoken():
                self._node_woken(event)
            case ev.ConfirmationVote():
                self.confirmations.check_vote(event)
            case ev.FrontierSnapshot():
                require(event.frames == self.state.frontier.ranges(), "it lists other frames than the open ones")
            case ev.AttemptEnded() | ev.CallPolled():
                frame = self.state.in_flight.get(event.frame)
                is_in_flight = frame and (frame.step.id, frame.attempt) == (event.node, event.attempt)
                require(is_in_flight, "that attempt was not in flight")
            case ev.RunStarted():
                self._run_started(event)
            case ev.RunInterrupted():
                self._run_interrupted(event)
            case ev.RunResumed():
                require(self.state.stop and not self.state.indeterminate(), "the run was not waiting for a resume")
            case ev.AnswerNeeded():
                self._answer_needed(event)
            case ev.CallResolved():
                self._call_resolved(event)
            case ev.LateResult():
                require(1 <= event.attempt <= self._attempts.get(event.frame, 0), "no such call was made")
            case ev.AbortRequested() | ev.RunCompleted():
                pass  # An abort may come at any time, and the fold refuses an early completion.
            case _:
                assert_never(event)
        self.state.apply(event)

    def end_batch(self) -> None:
        require(not (self._next_events or self._settles_next), "it ends in the middle of a step")

    def _check_turn(self, event: ev.Event) -> None:
        """Whether an event of this type may come now at all."""
        if self._next_events:
            if event != (due := self._next_events[0]):
                raise Unproven(f"the plan {_described(due)} here")
        elif self._settles_next:
            is_due = isinstance(event, ev.NodeSettled) and event.frame == self._settles_next[0]
            require(is_due, "a step is left unsettled")
        if (outcome := self.state.outcome) != "running" and not isinstance(event, ev.LateResult):
            require(outcome != "completed" and isinstance(event, _AFTER_A_STOP), "the run had stopped")

    def _run_started(self, event: ev.RunStarted) -> None:
        given = decode(event.input)
        require(same(completed_input(self.state.program, given), given), "its input lacks a field")

    def _node_entered(self, event: ev.NodeEntered) -> None:
        state = self.state
        require(may_enter(state), "nothing may be entered while the run is stopping")
        if frame := state.stalled.get(event.frame):
            require(_may_repeat(frame), f"the plan does not allow another attempt at `{frame.step.id}`")
        else:
            frame = self._next_frame(event)
        require(event.item == frame.item, "it names another item than its own")
        try:
            settlement = self._check_action(frame, event)
        except NodeFailed as failure:
            settlement = _Settlement("failed", error_code=failure.error.code)
            require(not event.args, f"`{frame.step.id}` should not have been called: {failure.error.message}")
        except RunBlocked:
            self.evaluator.unchecked[frame.step.id] = None
            is_call = frame.step.tool or frame.step.model
            status: ev.SettledStatus | None = "failed" if is_call and not frame.step.reuse else None
            settlement = None if event.args or event.items is not None else _Settlement(status)
        if event.args:
            if not frame.attempt:
                self.confirmations.check_call(frame, Payload(event.args, event.spilled))
                self.shown_calls.add(frame, Payload(event.args, event.spilled))
            self._attempts[frame.id], self.calls = event.attempt, self.calls + 1
        elif settlement:
            require(event.items is None, "it has no list to go through")
            self._settles_next = frame.id, settlement

    def _next_frame(self, event: ev.NodeEntered | ev.NodeParked) -> Frame:
        """The head of the queue, which the event must name."""
        state, frame = self.state, self.state.next_frame()
        require(frame and (frame.id, frame.step.id) == (event.frame, event.node), "it is not this step's turn")
        assert frame
        has_room = state.has_room(frame) or not frame.step.max_parallel_items
        require(has_room and len(state.in_flight) < state.program.limits.max_parallel, "it goes past `max_parallel`")
        require(not is_past_budget(state, frame), "it goes past `max_steps`")
        return frame

    def _node_parked(self, event: ev.NodeParked) -> None:
        """Why a person is asked may lie in the policy or in another plan. Asking one is always allowed."""
        if event.why:
            step = self._next_frame(event).step
            require(event.reason in event.why and (step.tool or step.model), "only a call waits for a person")
            return
        frame = self.state.stalled.get(event.frame)
        require(frame and frame.polled, "the plan does not lead to this event")
        assert frame
        due = self._after_poll(frame)
        is_due = due == Park(event.reason, event.until) or (due == _Settlement() and event.reason == "time")
        require(is_due, f"the plan does not let `{frame.step.id}` wait so")

    def _after_poll(self, frame: Frame) -> _Settlement | Park:
        try:
            following = after_poll(frame, self.evaluator)
        except NodeFailed as failure:
            return _Settlement("failed", error_code=failure.error.code)
        except RunBlocked:
            self.evaluator.unchecked[frame.step.id] = None
            return _Settlement()
        return following if isinstance(following, Park) else _Settlement("ok", following)

    def _node_woken(self, event: ev.NodeWoken) -> None:
        frame = self.state.parked.get(event.frame)
        require(frame and frame.until and frame.step.id == event.node, "the plan does not lead to this event")
        assert frame
        assert frame.until
        require(frame.until <= self.state.now, f"the wait of `{event.node}` was cut short")
        if not (frame.step.tool or frame.step.model):
            self._settles_next = frame.id, _Settlement("ok", Payload())

    def _check_action(self, frame: Frame, event: ev.NodeEntered) -> _Settlement | None:
        """Compares the event with what the node does. Gives how the frame settles at once, or None if it stays open."""
        step = frame.step
        if step.items and not frame.loop:
            require(not event.args and (event.items or 0) <= step.max_items, "it goes past `max_items`")
        else:
            require(event.items is None, "it has no list to go through")
            require(frame.is_call or not event.args, f"`{step.id}` is no call")
        recorded = self.evaluator.recorded = Payload(event.args, event.spilled) if event.args else None
        self.evaluator.opens_list = event.items is not None
        match action := action_for(frame, self.evaluator):
            case Done(value):
                return _Settlement("ok", Payload(Raw(encode(value))))
            case Invoke() if step.reuse and not (recorded or frame.attempt):
                return _Settlement("ok", is_reused=True)
            case Invoke(arguments):
                is_same = recorded and is_same_value(recorded, Payload(Raw(arguments.json)))
                require(is_same, f"`{step.id}` got other arguments than the plan gives it")
                return None
            case InvokeEach() if step.reuse and frame.hold and event.items is None:  # It lost a result meanwhile.
                return _Settlement("failed", error_code="declined")
            case InvokeEach(count):
                require(event.items == count, "the plan gives it another number of items")
                return None
            case Park(reason, until):
                self._next_events.append(ev.NodeParked(frame.id, step.id, reason, until))
                if until or self.state.is_early_at_join(frame):
                    return None
                self._next_events.append(ev.NodeWoken(frame.id, step.id))
                return _Settlement("ok", Payload())
            case _:
                assert_never(action)

    def _node_settled(self, event: ev.NodeSettled) -> None:
        state, result = self.state, Payload(event.value, event.spilled, event.artifacts)
        frame = state.in_flight.get(event.frame) or state.stalled.get(event.frame) or state.loops[event.frame].frame
        step, due = frame.step, self._how_it_settles(frame, event)
        require(event.node == step.id, "it names another step than its frame's")
        require(due.status in (None, event.status), f"`{step.id}` should have settled as {due.status}")
        require(due.value is None or is_same_value(result, due.value), f"the plan gives `{step.id}` another value")
        if due.error_code:
            require(decode(event.value)["error"]["code"] == due.error_code, f"its error should be {due.error_code}")
        self.shown_calls.check_settling(frame, event)
        if due.is_reused or event.reused_from:
            self._check_reuse(frame, event)
        value: Json = None
        if result.spill and result.spill.sha256 not in self._pack_values.readers:
            if due.value is None:  # Otherwise its hash has just been checked.
                self.evaluator.unchecked[step.id] = None
        elif isinstance(step.node, Reason) and event.status == "ok":
            problem = schema_for(step.node.output).problem(result.load(self._pack_values))
            require(not problem, f"the model's answer does not fit `output`: {problem}")
        elif isinstance(step.node, Conditional):
            value = result.load(self._pack_values)
        if event.status == "failed" and frame.may_have_happened and not frame.answer:
            self.failed_in_doubt[step.id] = None
        if not frame.loop:
            edges = enumerate(step.edges_after(event.status, value), state.frontier.last_id + 1)
            self._next_events.extend(ev.EdgeTaken(edge.id, frame.id, to_frame) for to_frame, edge in edges)

    def _check_reuse(self, frame: Frame, event: ev.NodeSettled) -> None:
        """The result itself is in the pack of the plan that it names."""
        source, started = event.reused_from, self.state.started
        require(source, f"`{event.node}` got a result with no call")
        assert source
        may_reuse = frame.step.reuse and frame.is_call and event.status == "ok" and frame.id not in self._attempts
        require(may_reuse, f"the plan does not let `{event.node}` reuse a result")
        is_readable = source.plan in started.relatives and source.plan not in started.unreadable_relatives
        require(is_readable, "it reuses a result of a plan that it could not")
        require(source not in self.state.reused, "it reuses a result for the second time")

    def _how_it_settles(self, frame: Frame, event: ev.NodeSettled) -> _Settlement:
        if self._settles_next:
            (_, settlement), self._settles_next = self._settles_next, None
            is_plain = (event.reused_from or not event.artifacts) and event.status != "skipped"
            require(is_plain, "only a call makes artifacts, or is skipped")
            return settlement
        if frame.id in self.state.in_flight:
            require(event.status != "skipped", "only a call whose outcome is unknown can be skipped")
            require(not frame.polling or event.status == "failed", "its `poll.until` was not evaluated")
            return _Settlement()
        if loop := self.state.loops.get(frame.id):
            require(not loop.pending, "some of its items are still open")
            with suppress(RunBlocked):
                return _Settlement(loop.status, self.evaluator.loop_result(loop))
            self.evaluator.unchecked[frame.step.id] = None
            return _Settlement(loop.status)
        if frame.polled:
            due = self._after_poll(frame)
            require(isinstance(due, _Settlement), f"the condition of `{frame.step.id}` did not hold yet")
            assert isinstance(due, _Settlement)
            return due
        if frame.answer and frame.answer.verdict != "did_not_happen":
            answered = frame.answered_result
            if answered and answered is frame.late:
                require(event.value == answered.raw, "it differs from the late result that the answer named")
                return _Settlement("ok")
            return _Settlement("ok", answered) if answered else _Settlement("failed")
        if frame.is_indeterminate and frame.step.on_indeterminate == "fail":
            return _Settlement("failed", error_code="outcome_unknown")
        may_skip = frame.is_indeterminate and frame.step.on_indeterminate == "skip"
        require(may_skip, f"neither a call nor a person has said how `{frame.step.id}` ended")
        return _Settlement("skipped", Payload())

    def _run_interrupted(self, event: ev.RunInterrupted) -> None:
        if event.kind != "process_death":
            kind = event.kind
            blocker = RunBlocked(kind, "") if kind == "tool_changed" or kind == "artifact_unavailable" else None
            due = None if self.state.in_flight else conclusion(self.state, blocker)
            require(isinstance(due, ev.RunInterrupted) and due.kind == kind, f"nothing before it leads to {kind}")

    def _answer_needed(self, event: ev.AnswerNeeded) -> None:
        """Its cause may lie in a clock or a setting, which a pack does not hold. Asking a person is always allowed."""
        frame = self.state.stalled.get(event.frame)
        is_in_doubt = frame and frame.step.id == event.node and (frame.may_have_happened or frame.is_indeterminate)
        require(is_in_doubt, "that call was not in doubt")

    def _call_resolved(self, event: ev.CallResolved) -> None:
        answerable = self.state.indeterminate() + self.state.answered()
        asked = {(frame.id, frame.step.id, frame.attempt): frame for frame in answerable}
        frame = asked.get((event.frame, event.node, event.attempt))
        require(frame, "that call was not waiting for an answer")
        is_refuted = frame and frame.late and event.verdict == "did_not_happen"
        require(not is_refuted, "a late result shows that the call happened")


def _may_repeat(frame: Frame) -> bool:
    if frame.answer:
        return frame.answer.verdict == "did_not_happen"
    if not frame.ended:  # It has been woken, unless it has only just polled.
        return not frame.polled
    if frame.ended.status == "failed":
        return frame.failures <= frame.step.retries
    # `may_enter` has already counted the attempts.
    return frame.step.on_indeterminate == "retry"


def _described(due: ev.EdgeTaken | ev.NodeParked | ev.NodeWoken) -> str:
    match due:
        case ev.EdgeTaken():
            return f"takes the edge {due.edge}"
        case ev.NodeParked():
            return f"parks `{due.node}`" + (f" until {due.until:%Y-%m-%d %H:%M:%S} UTC" if due.until else "")
        case ev.NodeWoken():
            return f"wakes `{due.node}`"
        case _:
            assert_never(due)
