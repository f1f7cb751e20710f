"""Decides a run's next events, and applies each to the run's state. It invokes nothing and commits nothing.

A frame is one execution of a node. It is *entered* for each attempt, and *settles* once, with its value or its error.
It is *stalled* while its last attempt has ended without settling it, and *parked* while it waits for a join, a time or
a person.
"""

import math
from collections.abc import Callable
from typing import Literal, assert_never

from msgspec import Raw, Struct

from plangate.common.jsontext import Json, encode
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter, may_wake
from plangate.runs.core.doubt import after_late_result, error_after_doubt, why_not_retry
from plangate.runs.core.evaluation import Arguments, DeferToNextBatch, Evaluator, NodeFailed, json_array
from plangate.runs.core.execution import Done, Invoke, InvokeEach, Park, action_for, after_poll
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.heavy import Offload
from plangate.runs.core.holds import AnswerAsPreviewed, AskPerson, EffectiveAction, Holds, Reuse, Safeguards
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS, RunBlocked

# A long stretch of nodes that make no call is cut into batches, to keep rows small and notice an abort.
_MOST_BATCH_EVENTS = 2000
_MOST_BATCH_BYTES = 4 * 1024 * 1024


class Invocation(Struct, frozen=True):
    """A call of a tool or a model, to be made once the batch that records its start is durable."""

    frame: int
    attempt: int
    step: Step
    key: str
    """The idempotency key, which is the same for every attempt at this frame."""
    arguments: Arguments
    previous_error: str = ""
    """The code of the error that ended the frame's attempt before this one."""


class AttemptResult(Struct, frozen=True):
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
    """The seconds that the service asked its client to wait."""
    is_final: bool = False
    """A failure that another attempt would only repeat."""

    def as_late(self) -> ev.LateResult:
        """The event that records this result once the run has stopped waiting for it."""
        call, result = self.invocation, Payload.of_error(self.error) if self.error else self.result
        return ev.LateResult(call.frame, call.step.id, call.attempt, self.status, *result)


class Decision(Struct, frozen=True):
    """The next batch, and the calls to make once it is committed."""

    events: list[ev.Event]
    invocations: list[Invocation]
    has_more: bool
    """More can be done right away: call `decide` again after the commit."""


class Scheduler:
    """Advances one run, a batch at a time. Its state is ahead of the log until the caller commits that batch."""

    def __init__(
        self,
        state: RunState,
        artifact_store: ArtifactStore,
        ensure_tool_unchanged: Callable[[Step], None],
        idempotency_hours: Callable[[Step], float] = lambda _: math.inf,
        offload: Offload | None = None,
        safeguards: Safeguards = Safeguards(),  # noqa: B008
    ) -> None:
        """`ensure_tool_unchanged` raises RunBlocked if a step's tool or model is no longer the approved one.

        `idempotency_hours` says how long a step's service remembers a key, and `offload` evaluates heavy expressions.
        `safeguards` may replace a call with an earlier result, the preview's answer or a question to a person (a hold).
        """
        self.state, self._artifact_store = state, artifact_store
        self._ensure_tool_unchanged, self._idempotency_hours = ensure_tool_unchanged, idempotency_hours
        self.blocker: RunBlocked | None = None
        """What keeps the run from going on, once that is known."""
        self._evaluator = Evaluator(state, artifact_store, offload)
        self._holds = Holds(safeguards, self._evaluator)
        self._events: list[ev.Event] = []
        self._invocations: list[Invocation] = []
        self._batch_bytes = 0

    def decide(
        self,
        results: list[AttemptResult],
        *,
        is_paused: Callable[[Frame], bool] = lambda _: False,
        may_call: Callable[[Step], bool] = lambda _: True,
        enter: bool = True,
    ) -> Decision:
        """Records how these attempts ended, and all that can follow. `is_paused` says which retries are not yet due.

        `may_call` says whether the worker has room for one more call. After a no, this batch enters nothing more.
        With `enter` false, no frame is entered at all.
        """
        state = self.state
        self._events, self._invocations, self._batch_bytes = [], [], 0
        for attempt in results:
            self._record(attempt)
        # Once several workers in a row have died on this run, nothing is tried: any step may be what kills them.
        has_more = not state.is_crash_looping and self._advance(is_paused, may_call, enter)
        if self._events:
            self._emit(ev.FrontierSnapshot(state.frontier.ranges()))
        if not (state.in_flight or has_more) and (last := conclusion(state, self.blocker)):
            self._emit(last)
        return Decision(self._events, self._invocations, has_more)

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
        return len(self._events) > _MOST_BATCH_EVENTS or self._batch_bytes > _MOST_BATCH_BYTES

    def _record(self, attempt: AttemptResult) -> None:
        if attempt.source == "late call":
            self._emit(late := attempt.as_late())
            if question := after_late_result(self.state, late):
                self._emit(question)
            return
        frame = self.state.in_flight[attempt.invocation.frame]
        if attempt.error:
            self._record_error(frame, attempt, attempt.error)
        elif frame.polling:
            self._batch_bytes += len(attempt.result.raw)
            self._emit(ev.CallPolled(frame.id, frame.step.id, frame.attempt, *attempt.result))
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
        self._batch_bytes += len(attempt.exchange)
        ended = ev.AttemptEnded(
            frame.id, frame.step.id, frame.attempt, status, error, attempt.retry_after, attempt.exchange
        )
        self._emit(ended)

    def _settle_stalled(self) -> None:
        """Settles the calls that need no further attempt, and asks a person about any that is unsafe to retry."""
        for frame in list(self.state.stalled.values()):
            answer = frame.answer
            if frame.polled:
                self._settle_or_await_next_poll(frame)
            elif result := frame.answered_result:
                self._settle(
                    frame, "ok", result if result is frame.late else Payload.of(bytes(result.raw), self._artifact_store)
                )
            elif answer and answer.verdict == "failed":
                self._settle(frame, "failed", Payload.of_error(ev.Error("tool_failed", answer.reason)))
            elif frame.is_indeterminate and frame.step.on_indeterminate == "skip":
                self._settle(frame, "skipped", Payload())
            elif frame.is_indeterminate and frame.step.on_indeterminate == "fail":
                error = ev.Error("outcome_unknown", f"It may or may not have happened. {frame.cause.message}")
                self._settle(frame, "failed", Payload.of_error(error))
            elif cause := why_not_retry(frame, self.state.now, self._idempotency_hours):
                self._emit(ev.AnswerNeeded(frame.id, frame.step.id, cause))

    def _settle_or_await_next_poll(self, frame: Frame) -> None:
        self._evaluator.limit_work(bool(self._events))
        try:
            following = after_poll(frame, self._evaluator)
        except NodeFailed as failure:
            self._settle(frame, "failed", Payload.of_error(failure.error))
            return
        if isinstance(following, Park):
            self._emit(ev.NodeParked(frame.id, frame.step.id, following.reason, following.until))
        else:
            self._settle(frame, "ok", following)

    def _close_loops(self) -> None:
        """Settles each `for_each` frame whose items have all settled."""
        for loop in self.state.finished_loops():
            self._evaluator.limit_work(bool(self._events))
            self._settle(loop.frame, loop.status, self._evaluator.loop_result(loop))
            self._holds.forget_list(loop.frame)

    def _enter_frames(self, is_paused: Callable[[Frame], bool], may_call: Callable[[Step], bool]) -> None:
        """Enters the retries that are due, and then frames that wake or are queued, up to `max_parallel`."""
        state = self.state
        for stalled in [frame for frame in state.stalled.values() if not is_paused(frame)]:
            if not self._enter(stalled, may_call) or stalled.question or state.failure:
                return
        while not (state.failure or self._is_full()):
            if state.parked and (frame := self._due_frame()):
                self._emit(ev.NodeWoken(frame.id, frame.step.id))
                if frame.id in state.in_flight:  # A plain `wait` node is done once it wakes.
                    self._settle(frame, "ok", Payload())
                    continue
            elif not ((frame := state.next_frame()) and state.has_room(frame)) or is_past_budget(state, frame):
                return
            if not self._enter(frame, may_call):
                return

    def _due_frame(self) -> Frame | None:
        frame = self.state.next_to_wake()
        is_due = frame and frame.until and frame.until <= self.state.now and may_wake(self.state, frame)
        return frame if is_due else None

    def _enter(self, frame: Frame, may_call: Callable[[Step], bool]) -> bool:
        """False if its call has to wait for room. It evaluates before it emits, so an exception changes nothing."""
        step = frame.step
        # Slow evaluation is allowed only while the batch is empty, so that it never delays the commit of a result.
        self._evaluator.limit_work(bool(self._events))
        if frame.is_call:
            self._ensure_tool_unchanged(step)
        try:
            action = self._holds.action_for(frame, action_for(frame, self._evaluator))
        except NodeFailed as failure:
            self._fail_on_entry(frame, failure)
        else:
            if isinstance(action, Invoke) and not may_call(step):
                return False
            self._act(frame, action)
        if frame.loop or frame.id in self.state.loops:
            self._close_loops()
        return True

    def _act(self, frame: Frame, action: EffectiveAction) -> None:
        step, attempt = frame.step, frame.attempt + 1
        match action:
            case Invoke(arguments, repeats):
                raw, spilled, _ = Payload.of(arguments.json, self._artifact_store)
                self._batch_bytes += len(raw)
                previous_error = frame.ended.error.code if frame.ended else ""
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, raw, spilled, item=frame.item, repeats=repeats))
                self._invocations.append(Invocation(frame.id, attempt, step, frame.call_key, arguments, previous_error))
            case Done(value):
                self._emit(ev.NodeEntered(frame.id, step.id, attempt))
                self._settle(frame, "ok", Payload.of(encode(value), self._artifact_store), value)
            case InvokeEach(count):
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, items=count))
            case Reuse(result, source):
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, item=frame.item))
                self._settle(frame, "ok", result, reused_from=source)
            case AnswerAsPreviewed(arguments, answer):
                raw, spilled, _ = Payload.of(arguments.json, self._artifact_store)
                self._batch_bytes += len(raw)
                self._emit(ev.NodeEntered(frame.id, step.id, attempt, raw, spilled))
                self._settle(frame, "ok", Payload.of(encode(answer), self._artifact_store), previewed=True)
            case Park(reason, until):
                self._emit(ev.NodeEntered(frame.id, step.id, attempt))
                self._emit(ev.NodeParked(frame.id, step.id, reason, until))
                if step.is_join and frame.id in self.state.parked:  # The state keeps only a join's last arrival.
                    self._emit(ev.NodeWoken(frame.id, step.id))
                    self._settle(frame, "ok", Payload())
            case AskPerson(why, calls, items):
                json = b"".join(json_array(call.json for call in calls))
                raw, spilled, _ = Payload.of(json, self._artifact_store)
                self._batch_bytes += len(raw)
                until = self.state.now + self._holds.safeguards.time_to_answer
                self._emit(ev.NodeParked(frame.id, step.id, next(iter(why)), until, raw, spilled, why, items))
            case _:
                assert_never(action)

    def _fail_on_entry(self, frame: Frame, failure: NodeFailed) -> None:
        node, error = frame.step.id, failure.error
        if frame.may_have_happened and not frame.answer:
            cause = ev.Error(error.code, f"It can't be tried again. {error.message}")
            self._emit(ev.AnswerNeeded(frame.id, node, cause))
            return
        self._evaluator.forget_list(frame)
        unattempted = failure.unattempted_items if frame.is_list else 0
        self._emit(ev.NodeEntered(frame.id, node, frame.attempt + 1, item=frame.item, unattempted=unattempted))
        self._settle(frame, "failed", Payload.of_error(error))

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
        """`value` is the decoded result, by which a node chooses its edges. A `previewed` result is the preview's."""
        self._batch_bytes += len(result.raw)
        self._emit(ev.NodeSettled(frame.id, frame.step.id, status, *result, exchange, reused_from, previewed))
        if not frame.loop:
            for edge in frame.step.edges_after(status, value):
                self._emit(ev.EdgeTaken(edge.id, frame.id, self.state.frontier.last_id + 1))
