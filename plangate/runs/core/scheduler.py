"""Decides a run's next events, and applies each through the fold. It invokes nothing and commits nothing."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Raw

from plangate.common.jsontext import Json, encode
from plangate.plans.core.nodes import Call, Entry, Reason
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter
from plangate.runs.core.doubt import after_late_result, despite_failure, why_not_retry
from plangate.runs.core.evaluation import Arguments, DeferToNextBatch, Evaluator, NodeFailed
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS, RunBlocked

MOST_PARALLEL = 1000
"""Each call in flight holds a thread."""

# A long stretch of pure nodes is cut into batches, so that an abort gets its turn and rows stay small.
_BATCH_EVENTS = 2000
_BATCH_BYTES = 4 * 1024 * 1024


class Invocation(NamedTuple):
    """An attempt to make, once the batch that enters it is durable."""

    frame: int
    attempt: int
    step: Step
    key: str
    arguments: Arguments


class AttemptResult(NamedTuple):
    """How an attempt ended."""

    invocation: Invocation
    status: Literal["ok", "failed", "unknown"]
    result: Payload = Payload()
    error: ev.Error | None = None
    exchange: Raw = ev.ABSENT
    source: Literal["call", "timeout", "late call"] = "call"
    retry_after: float = 0
    is_final: bool = False
    """A failure that another attempt would only repeat."""

    def as_late(self) -> ev.LateResult:
        call, result = self.invocation, Payload.of_error(self.error) if self.error else self.result
        return ev.LateResult(call.frame, call.step.id, call.attempt, self.status, *result)


class Decision(NamedTuple):
    events: list[ev.Event]
    invocations: list[Invocation]
    is_cut_short: bool


class Scheduler:
    def __init__(
        self,
        state: RunState,
        artifact_store: ArtifactStore,
        check_facts: Callable[[Step], None],
        idempotency_hours: Callable[[Step], float] = lambda _: math.inf,
    ) -> None:
        """`check_facts` raises RunBlocked if a step's tool or model is no longer the approved one."""
        self.state, self._artifact_store = state, artifact_store
        self._check_facts, self._idempotency_hours = check_facts, idempotency_hours
        self.obstacle: RunBlocked | None = None
        self._evaluator = Evaluator(state, artifact_store)
        self._parallel = min(state.program.limits.max_parallel, MOST_PARALLEL)
        self._events: list[ev.Event] = []
        self._invocations: list[Invocation] = []
        self._bytes = 0

    def decide(
        self, endings: list[AttemptResult], *, is_paused: Callable[[Frame], bool] = lambda _: False, enter: bool = True
    ) -> Decision:
        """One batch: these endings, and all that can follow from them. A paused frame is not yet tried again."""
        state = self.state
        self._events, self._invocations, self._bytes = [], [], 0
        for ending in endings:
            self._record(ending)
        # After five deaths in a row nothing at all is tried, since any of it may be what kills the workers.
        is_cut_short = not state.is_crash_looping and self._advance(is_paused, enter)
        if self._events:
            self._emit(ev.FrontierSnapshot(state.frontier.ranges()))
        if not (state.in_flight or is_cut_short) and (last := conclusion(state, self.obstacle)):
            self._emit(last)
        return Decision(self._events, self._invocations, is_cut_short)

    def _advance(self, is_paused: Callable[[Frame], bool], enter: bool) -> bool:
        """Whether work is left for the next batch."""
        self._evaluator.limit_work(False)
        try:
            if self.state.stalled:
                self._settle_stalled()
            if self.state.loops:
                self._close_loops()
            if enter and not self.obstacle and may_enter(self.state):
                self._enter_frames(is_paused)
        except RunBlocked as obstacle:
            self.obstacle = obstacle
        except DeferToNextBatch:
            return True
        return self._is_full()

    def _emit(self, event: ev.Event) -> None:
        self.state.apply(event)
        self._events.append(event)

    def _is_full(self) -> bool:
        return len(self._events) > _BATCH_EVENTS or self._bytes > _BATCH_BYTES

    def _record(self, ending: AttemptResult) -> None:
        if ending.source == "late call":
            self._emit(late := ending.as_late())
            if question := after_late_result(self.state, late):
                self._emit(question)
            return
        frame = self.state.in_flight[ending.invocation.frame]
        if ending.error:
            self._record_error(frame, ending, ending.error)
        else:
            self._settle(frame, "ok", ending.result, exchange=ending.exchange)

    def _record_error(self, frame: Frame, ending: AttemptResult, error: ev.Error) -> None:
        if error.code == "tool_changed":
            self.obstacle = RunBlocked("tool_changed", error.message)
        status: Literal["failed", "unknown"] = "unknown"
        if ending.status == "failed" and frame.may_have_happened:
            error = despite_failure(frame, error)
        elif ending.status == "failed":
            status = "failed"
            has_retry = frame.failures < frame.step.retries or frame.has_free_retry(error)
            if not has_retry or ending.is_final or ending.retry_after > LONGEST_RETRY_AFTER_SECONDS:
                self._settle(frame, "failed", Payload.of_error(error), exchange=ending.exchange)
                return
        self._bytes += len(ending.exchange)
        unsettled = ev.Unsettled(frame.id, frame.attempt, status, error, ending.retry_after, ending.exchange)
        self._emit(ev.FrontierSnapshot(self.state.frontier.ranges(), unsettled))

    def _settle_stalled(self) -> None:
        for frame in list(self.state.stalled.values()):
            answer = frame.answer
            if result := frame.answered_result:
                self._settle(
                    frame, "ok", result if result is frame.late else Payload.of(bytes(result.raw), self._artifact_store)
                )
            elif answer and answer.verdict == "failed":
                self._settle(frame, "failed", Payload.of_error(ev.Error("tool_failed", answer.reason)))
            elif frame.is_indeterminate and frame.step.on_indeterminate == "skip":
                self._settle(frame, "skipped", Payload())
            elif cause := why_not_retry(frame, self.state.now, self._idempotency_hours):
                self._emit(ev.AnswerNeeded(frame.id, frame.step.id, cause))

    def _close_loops(self) -> None:
        for loop in [loop for loop in self.state.loops.values() if not loop.pending]:
            self._evaluator.limit_work(bool(self._events))
            succeeded, payload = self._evaluator.gathered(loop)
            self._settle(loop.frame, "ok" if succeeded else "failed", payload)

    def _enter_frames(self, is_paused: Callable[[Frame], bool]) -> None:
        state = self.state
        for stalled in [frame for frame in state.stalled.values() if not is_paused(frame)]:
            self._enter(stalled)
            if stalled.question or state.failure:
                return
        while (
            len(state.in_flight) + len(state.stalled) < self._parallel
            and not (state.failure or self._is_full())
            and (frame := state.next_frame())
            and not is_past_budget(state, frame)
        ):
            self._enter(frame)
            if frame.loop or frame.id in state.loops:
                self._close_loops()

    def _enter(self, frame: Frame) -> None:
        """Everything is worked out before the frame is entered, so that an obstacle leaves it in the queue."""
        node = frame.step.node
        # Only what comes first in a batch may be slow. A finished call must not wait for it to be committed.
        self._evaluator.limit_work(bool(self._events))
        try:
            if frame.step.items and not frame.loop:
                count = len(self._evaluator.items(frame))
                self._emit(ev.NodeEntered(frame.id, frame.step.id, 1, items=count))
            elif isinstance(node, Call | Reason):
                self._invoke(frame)
            else:
                self._compute(frame)
        except NodeFailed as failure:
            if frame.may_have_happened and not frame.answer:
                cause = ev.Error(failure.error.code, f"It can't be tried again. {failure.error.message}")
                self._emit(ev.AnswerNeeded(frame.id, frame.step.id, cause))
                return
            self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, item=frame.item))
            self._settle(frame, "failed", Payload.of_error(failure.error))

    def _invoke(self, frame: Frame) -> None:
        self._check_facts(frame.step)
        arguments = self._evaluator.arguments(frame)
        args = Payload.of(arguments.json, self._artifact_store)
        self._bytes += len(args.raw)
        self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, args.raw, args.spilled, item=frame.item))
        self._invocations.append(Invocation(frame.id, frame.attempt, frame.step, frame.key, arguments))

    def _compute(self, frame: Frame) -> None:
        step = frame.step
        value: Json = self.state.started.input if isinstance(step.node, Entry) else self._evaluator.value(frame)
        self._emit(ev.NodeEntered(frame.id, step.id, 1))
        if frame.id in self.state.in_flight:  # and not parked at a join
            self._settle(frame, "ok", Payload.of(encode(value), self._artifact_store), step.handle_for(value))

    def _settle(
        self, frame: Frame, status: ev.SettledStatus, result: Payload, handle: str = "ok", exchange: Raw = ev.ABSENT
    ) -> None:
        self._bytes += len(result.raw)
        self._emit(ev.NodeSettled(frame.id, frame.step.id, status, *result, exchange))
        if not frame.loop:
            for edge in frame.step.edges.get("error" if status == "failed" else handle, ()):
                self._emit(ev.EdgeTaken(edge.id, frame.id, self.state.frontier.last_id + 1))
