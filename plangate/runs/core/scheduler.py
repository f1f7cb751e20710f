"""Decides a run's next events, and applies each to the run's state. It invokes nothing and commits nothing.

A frame is one execution of a node. It is *entered* for each attempt, and *settles* once, with its value or its error.
It is *stalled* while its last attempt has ended without settling it.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, assert_never

from msgspec import Raw

from plangate.common.jsontext import Json, encode
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter
from plangate.runs.core.doubt import after_late_result, error_after_doubt, why_not_retry
from plangate.runs.core.evaluation import Arguments, DeferToNextBatch, Evaluator, NodeFailed
from plangate.runs.core.execution import Done, Invoke, InvokeEach, Park, action_for
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.heavy import Offload
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS, RunBlocked

MAX_PARALLEL = 1000
"""Each call in flight holds a thread."""

# A long stretch of nodes that make no call is cut into batches, so that an abort gets in and rows stay small.
_BATCH_EVENTS = 2000
_BATCH_BYTES = 4 * 1024 * 1024


class Invocation(NamedTuple):
    """An attempt to make, once the batch that enters it is durable."""

    frame: int
    attempt: int
    step: Step
    key: str
    """The idempotency key, which is the same for every attempt at this frame."""
    arguments: Arguments
    previous_error: str = ""
    """The code of the error that ended the frame's attempt before this one."""


class AttemptResult(NamedTuple):
    """How an attempt ended."""

    invocation: Invocation
    status: Literal["ok", "failed", "unknown"]
    result: Payload = Payload()
    error: ev.Error | None = None
    exchange: Raw = ev.ABSENT
    """What a model was asked, and what it answered."""
    source: Literal["call", "timeout", "late call"] = "call"
    """`timeout` is the executor giving up on the call, and `late call` is the call's own end after that."""
    retry_after: float = 0
    is_final: bool = False
    """A failure that another attempt would only repeat."""

    def as_late(self) -> ev.LateResult:
        """The event that records this result once the run has stopped waiting for it."""
        call, result = self.invocation, Payload.of_error(self.error) if self.error else self.result
        return ev.LateResult(call.frame, call.step.id, call.attempt, self.status, *result)


class Decision(NamedTuple):
    """The next batch, and the calls to make once it is committed."""

    events: list[ev.Event]
    invocations: list[Invocation]
    is_cut_short: bool
    """More can be done at once: call `decide` again after the commit."""


class Scheduler:
    """Advances one run, a batch at a time. Its state is ahead of the log until the caller commits that batch."""

    def __init__(
        self,
        state: RunState,
        artifact_store: ArtifactStore,
        check_facts: Callable[[Step], None],
        idempotency_hours: Callable[[Step], float] = lambda _: math.inf,
        offload: Offload | None = None,
    ) -> None:
        """`check_facts` raises RunBlocked if a step's tool or model is no longer the approved one.

        `idempotency_hours` says how long a step's service remembers a key, and `offload` evaluates heavy expressions.
        """
        self.state, self._artifact_store = state, artifact_store
        self._check_facts, self._idempotency_hours = check_facts, idempotency_hours
        self.blocker: RunBlocked | None = None
        """What keeps the run from going on, once that is known."""
        self._evaluator = Evaluator(state, artifact_store, offload)
        self._parallel = min(state.program.limits.max_parallel, MAX_PARALLEL)
        self._events: list[ev.Event] = []
        self._invocations: list[Invocation] = []
        self._bytes = 0

    def decide(
        self,
        results: list[AttemptResult],
        *,
        is_paused: Callable[[Frame], bool] = lambda _: False,
        may_call: Callable[[Step], bool] = lambda _: True,
        enter: bool = True,
    ) -> Decision:
        """Records how these attempts ended, and all that can follow. A paused frame is not yet tried again.

        `may_call` is asked once before each call is entered. If it says no, nothing more is entered in this batch.
        With `enter` false, no frame is entered at all.
        """
        state = self.state
        self._events, self._invocations, self._bytes = [], [], 0
        for attempt in results:
            self._record(attempt)
        # Once several workers in a row have died on this run, nothing is tried: any step may be what kills them.
        is_cut_short = not state.is_crash_looping and self._advance(is_paused, may_call, enter)
        if self._events:
            self._emit(ev.FrontierSnapshot(state.frontier.ranges()))
        if not (state.in_flight or is_cut_short) and (last := conclusion(state, self.blocker)):
            self._emit(last)
        return Decision(self._events, self._invocations, is_cut_short)

    def _advance(self, is_paused: Callable[[Frame], bool], may_call: Callable[[Step], bool], enter: bool) -> bool:
        """Settles and enters what it can. Gives whether work is left for the next batch."""
        self._evaluator.limit_work(False)
        try:
            if self.state.stalled:
                self._settle_stalled()
            if self.state.loops:
                self._close_loops()
            if enter and not self.blocker and may_enter(self.state):
                self._enter_frames(is_paused, may_call)
        except RunBlocked as blocker:
            self.blocker = blocker
        except DeferToNextBatch:
            return True
        return self._is_full()

    def _emit(self, event: ev.Event) -> None:
        self.state.apply(event)
        self._events.append(event)

    def _is_full(self) -> bool:
        return len(self._events) > _BATCH_EVENTS or self._bytes > _BATCH_BYTES

    def _record(self, attempt: AttemptResult) -> None:
        if attempt.source == "late call":
            self._emit(late := attempt.as_late())
            if question := after_late_result(self.state, late):
                self._emit(question)
            return
        frame = self.state.in_flight[attempt.invocation.frame]
        if attempt.error:
            self._record_error(frame, attempt, attempt.error)
        else:
            self._settle(frame, "ok", attempt.result, exchange=attempt.exchange)

    def _record_error(self, frame: Frame, attempt: AttemptResult, error: ev.Error) -> None:
        """Settles the frame as failed, unless it has a retry left or its call may have happened."""
        if error.code == "tool_changed":
            self.blocker = RunBlocked("tool_changed", error.message)
        status: Literal["failed", "unknown"] = "unknown"
        if attempt.status == "failed" and frame.may_have_happened:
            error = error_after_doubt(frame, error)
        elif attempt.status == "failed":
            status = "failed"
            has_retry = frame.failures < frame.step.retries or frame.has_free_retry(error)
            if not has_retry or attempt.is_final or attempt.retry_after > LONGEST_RETRY_AFTER_SECONDS:
                self._settle(frame, "failed", Payload.of_error(error), exchange=attempt.exchange)
                return
        self._bytes += len(attempt.exchange)
        ended = ev.AttemptEnded(
            frame.id, frame.step.id, frame.attempt, status, error, attempt.retry_after, attempt.exchange
        )
        self._emit(ended)

    def _settle_stalled(self) -> None:
        """Settles the calls that a person answered for or that are skipped, and asks about any unsafe to retry."""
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
        """Settles each `for_each` frame whose items have all settled."""
        for loop in [loop for loop in self.state.loops.values() if not loop.pending]:
            self._evaluator.limit_work(bool(self._events))
            self._settle(loop.frame, loop.status, self._evaluator.loop_result(loop))

    def _enter_frames(self, is_paused: Callable[[Frame], bool], may_call: Callable[[Step], bool]) -> None:
        """Enters the retries that are due, and then frames from the queue, up to `max_parallel`."""
        state = self.state
        for stalled in [frame for frame in state.stalled.values() if not is_paused(frame)]:
            if not may_call(stalled.step):
                return
            self._enter(stalled)
            if stalled.question or state.failure:
                return
        while (
            len(state.in_flight) + len(state.stalled) < self._parallel
            and not (state.failure or self._is_full())
            and (frame := state.next_frame())
            and not is_past_budget(state, frame)
            and (not frame.is_call or may_call(frame.step))
        ):
            self._enter(frame)
            if frame.loop or frame.id in state.loops:
                self._close_loops()

    def _enter(self, frame: Frame) -> None:
        """Everything is worked out before the frame is entered, so that RunBlocked leaves it in the queue."""
        step, attempt = frame.step, frame.attempt + 1
        # Only what comes first in a batch may be slow. A finished call must not wait for it to be committed.
        self._evaluator.limit_work(bool(self._events))
        if frame.is_call:
            self._check_facts(step)
        try:
            action = action_for(frame, self._evaluator)
        except NodeFailed as failure:
            self._fail_on_entry(frame, failure.error)
            return
        match action:
            case Invoke():
                args = Payload.of(action.arguments.json, self._artifact_store)
                self._bytes += len(args.raw)
                previous_error = frame.ended.error.code if frame.ended else ""
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, args.raw, args.spilled, item=frame.item))
                self._invocations.append(
                    Invocation(frame.id, attempt, step, frame.key, action.arguments, previous_error)
                )
            case Done():
                self._emit(ev.NodeEntered(frame.id, step.id, attempt))
                self._settle(frame, "ok", Payload.of(encode(action.value), self._artifact_store), action.value)
            case InvokeEach():
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, items=action.count))
            case Park():
                self._emit(ev.NodeEntered(frame.id, step.id, attempt))
                self._emit(ev.NodeParked(frame.id, step.id, action.reason))
                if frame.id in self.state.parked:  # It is the last to reach its join, so the wait is already over.
                    self._emit(ev.NodeWoken(frame.id, step.id))
                    self._settle(frame, "ok", Payload())
            case _:
                assert_never(action)

    def _fail_on_entry(self, frame: Frame, error: ev.Error) -> None:
        if frame.may_have_happened and not frame.answer:
            cause = ev.Error(error.code, f"It can't be tried again. {error.message}")
            self._emit(ev.AnswerNeeded(frame.id, frame.step.id, cause))
        else:
            self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, item=frame.item))
            self._settle(frame, "failed", Payload.of_error(error))

    def _settle(
        self, frame: Frame, status: ev.SettledStatus, result: Payload, value: Json = None, exchange: Raw = ev.ABSENT
    ) -> None:
        """`value` is the result decoded, for a node that chooses its edges by it."""
        self._bytes += len(result.raw)
        self._emit(ev.NodeSettled(frame.id, frame.step.id, status, *result, exchange))
        if not frame.loop:
            for edge in frame.step.edges_after(status, value):
                self._emit(ev.EdgeTaken(edge.id, frame.id, self.state.frontier.last_id + 1))
