"""Holds each event of a run to the approved plan, before the fold applies it.

It does not run the scheduler again. What the scheduler puts into one batch depends on timing and may change between
versions, while these rules hold for every history.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from plangate.audit.evidence.evaluation import PackValues, ReplayEvaluator, holds
from plangate.audit.evidence.pack import require
from plangate.common.jsontext import decode, encode, same
from plangate.common.schemas import schema_for
from plangate.plans.core.nodes import Branch, Call, Entry, Reason, Select
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter
from plangate.runs.core.evaluation import NodeFailed
from plangate.runs.core.frames import Frame
from plangate.runs.core.inputs import completed_input
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Program
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

_AFTER_A_STOP = (ev.AbortRequested, ev.RunInterrupted, ev.RunResumed, ev.AnswerNeeded, ev.CallResolved)


class _Due(NamedTuple):
    """How a frame must settle. What is None can't be known."""

    status: ev.SettledStatus | None = None
    value: bytes | None = None
    error_code: str | None = None


class Replay:
    def __init__(self, program: Program, artifact_store: PackValues) -> None:
        self.state, self._artifact_store = RunState(program), artifact_store
        self.evaluator = ReplayEvaluator(self.state, artifact_store)
        self.calls = 0
        self.failed_in_doubt: dict[str, None] = {}
        """The nodes of writes that a failure settled after an attempt in doubt, as version 0.1.0 let it."""
        self._attempts: dict[int, int] = {}
        """By frame: how often it was invoked."""
        self._computed: tuple[int, _Due] | None = None
        self._edges: deque[str] = deque()

    def follow(self, event: ev.Event) -> None:
        kind, outcome = type(event), self.state.outcome
        if self._edges or kind is ev.EdgeTaken:
            due = self._edges.popleft() if self._edges else None
            require(due, "the plan does not take this edge")
            require(isinstance(event, ev.EdgeTaken) and event.edge == due, f"the plan takes the edge {due} here")
        if self._computed:
            require(isinstance(event, ev.NodeSettled) and event.frame == self._computed[0], "a step is left unsettled")
        if outcome != "running" and kind is not ev.LateResult:
            require(outcome != "completed" and kind in _AFTER_A_STOP, "the run had stopped")
        if check := _CHECKS.get(kind):
            check(self, event)
        self.state.apply(event)

    def end_batch(self) -> None:
        require(not (self._edges or self._computed), "it ends in the middle of a step")

    def _run_started(self, event: ev.RunStarted) -> None:
        given = decode(event.input)
        require(same(completed_input(self.state.program, given), given), "its input lacks a field")

    def _node_entered(self, event: ev.NodeEntered) -> None:
        state = self.state
        require(may_enter(state), "nothing may be entered while the run is stopping")
        if frame := state.stalled.get(event.frame):
            require(_may_repeat(frame), f"the plan does not allow another attempt at `{frame.step.id}`")
        else:
            frame = state.next_frame()
            require(frame and (frame.id, frame.step.id) == (event.frame, event.node), "it is not this step's turn")
            assert frame
            require(len(state.in_flight) < state.program.limits.max_parallel, "it goes past `max_parallel`")
            require(not is_past_budget(state, frame), "it goes past `max_steps`")
        require(event.item == frame.item, "it names another item than its own")
        try:
            due = self._work_out(frame, event)
        except NodeFailed as failure:
            due = _Due("failed", error_code=failure.error.code)
            require(not event.args, f"`{frame.step.id}` should not have been called: {failure.error.message}")
        except RunBlocked:
            self.evaluator.unchecked[frame.step.id] = None
            is_call = isinstance(frame.step.node, Call | Reason)
            due = None if event.args or event.items is not None else _Due("failed" if is_call else None)
        if event.args:
            self._attempts[frame.id], self.calls = event.attempt, self.calls + 1
        elif due and not state.would_park(frame):
            require(event.items is None, "it has no list to go through")
            self._computed = frame.id, due

    def _work_out(self, frame: Frame, event: ev.NodeEntered) -> _Due | None:
        """None for a frame that stays open."""
        node = frame.step.node
        if isinstance(node, Call) and node.for_each and not frame.loop:
            require(not event.args and (event.items or 0) <= node.for_each.max_items, "it goes past `max_items`")
            require(event.items == len(self.evaluator.items(frame)), "the plan gives it another number of items")
            return None
        require(event.items is None, "it has no list to go through")
        if isinstance(node, Call | Reason):
            recorded = self.evaluator.recorded = Payload(event.args, event.spilled) if event.args else None
            json = self.evaluator.arguments(frame).json
            require(recorded and holds(recorded, json), f"`{frame.step.id}` got other arguments than the plan gives it")
            return None
        require(not event.args, f"`{frame.step.id}` is no call")
        return _Due("ok", encode(self.state.started.input if isinstance(node, Entry) else self.evaluator.value(frame)))

    def _node_settled(self, event: ev.NodeSettled) -> None:
        state, result = self.state, Payload(event.value, event.spilled, event.artifacts)
        frame = state.in_flight.get(event.frame) or state.stalled.get(event.frame) or state.loops[event.frame].frame
        step, due = frame.step, self._how_it_settles(frame, event)
        require(event.node == step.id, "it names another step than its frame's")
        require(due.status in (None, event.status), f"`{step.id}` should have settled as {due.status}")
        require(due.value is None or holds(result, due.value), f"the plan gives `{step.id}` another value")
        if due.error_code:
            require(decode(event.value)["error"]["code"] == due.error_code, f"its error should be {due.error_code}")
        if result.spill and result.spill.sha256 not in self._artifact_store.readers:
            self.evaluator.unchecked[step.id] = None
        elif isinstance(step.node, Reason) and event.status == "ok":
            problem = schema_for(step.node.output).problem(result.load(self._artifact_store))
            require(not problem, f"the model's answer does not fit `output`: {problem}")
        if event.status == "failed" and frame.may_have_happened and not frame.answer:
            self.failed_in_doubt[step.id] = None
        if not frame.loop:
            self._edges.extend(edge.id for edge in step.edges.get(self._handle(frame, event.status, result), ()))

    def _how_it_settles(self, frame: Frame, event: ev.NodeSettled) -> _Due:
        if self._computed:
            (_, due), self._computed = self._computed, None
            require(not event.artifacts and event.status != "skipped", "only a call makes artifacts, or is skipped")
            return due
        if frame.id in self.state.in_flight:
            require(event.status != "skipped", "only a call whose outcome is unknown can be skipped")
            return _Due()
        if loop := self.state.loops.get(frame.id):
            require(not loop.pending, "some of its items are still open")
            with suppress(RunBlocked):
                succeeded, gathered = self.evaluator.gathered(loop)
                return _Due("ok" if succeeded else "failed", bytes(gathered.raw))
            self.evaluator.unchecked[frame.step.id] = None
            return _Due("failed" if any(item.status == "failed" for item in loop.settled.values()) else "ok")
        if frame.answer and frame.answer.verdict != "did_not_happen":
            answered = frame.answered_result
            if answered and answered is frame.late:
                require(event.value == answered.raw, "it differs from the late result that the answer named")
                return _Due("ok")
            return _Due("ok", bytes(answered.raw)) if answered else _Due("failed")
        may_skip = frame.is_indeterminate and frame.step.on_indeterminate == "skip"
        require(may_skip, f"neither a call nor a person has said how `{frame.step.id}` ended")
        return _Due("skipped", b"null")

    def _handle(self, frame: Frame, status: ev.SettledStatus, result: Payload) -> str:
        if status == "failed":
            return "error"
        value = None
        if isinstance(frame.step.node, Branch | Select):
            with suppress(RunBlocked):
                value = result.load(self._artifact_store)
        return frame.step.handle_for(value)

    def _frontier_snapshot(self, event: ev.FrontierSnapshot) -> None:
        require(event.frames == self.state.frontier.ranges(), "it lists other frames than the open ones")

    def _run_interrupted(self, event: ev.RunInterrupted) -> None:
        if event.kind != "process_death":
            kind = event.kind
            obstacle = RunBlocked(kind, "") if kind == "tool_changed" or kind == "artifact_unavailable" else None
            due = None if self.state.in_flight else conclusion(self.state, obstacle)
            require(isinstance(due, ev.RunInterrupted) and due.kind == kind, f"nothing before it leads to {kind}")

    def _run_resumed(self, event: ev.RunResumed) -> None:
        require(self.state.stop and not self.state.indeterminate(), "the run was not waiting for a resume")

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

    def _late_result(self, event: ev.LateResult) -> None:
        require(1 <= event.attempt <= self._attempts.get(event.frame, 0), "no such call was made")


def _may_repeat(frame: Frame) -> bool:
    if frame.answer:
        return frame.answer.verdict == "did_not_happen"
    if frame.ended and frame.ended.status == "failed":
        return frame.failures <= frame.step.retries
    # `may_enter` has already counted the attempts.
    return frame.step.on_indeterminate == "retry"


_CHECKS: dict[type[ev.Event], Callable[[Replay, Any], None]] = {
    ev.RunStarted: Replay._run_started,
    ev.NodeEntered: Replay._node_entered,
    ev.NodeSettled: Replay._node_settled,
    ev.FrontierSnapshot: Replay._frontier_snapshot,
    ev.RunInterrupted: Replay._run_interrupted,
    ev.RunResumed: Replay._run_resumed,
    ev.AnswerNeeded: Replay._answer_needed,
    ev.CallResolved: Replay._call_resolved,
    ev.LateResult: Replay._late_result,
}
