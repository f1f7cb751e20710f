"""Decides a run's next events, and applies each through the fold. It invokes nothing and commits nothing."""

from collections.abc import Callable, Container
from typing import Literal, NamedTuple

from msgspec import Raw

from plangate.common.jsontext import Json, encode
from plangate.plans.core.nodes import Call, Entry, Reason
from plangate.runs.core import events as ev
from plangate.runs.core.conclusion import conclusion, is_past_budget, may_enter
from plangate.runs.core.evaluation import Arguments, Evaluator, NodeFailed, NotNow
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import Shelf
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import Obstacle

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


class Ending(NamedTuple):
    """How an attempt ended."""

    invocation: Invocation
    status: Literal["ok", "failed", "unknown"]
    result: Payload = Payload()
    error: ev.Error | None = None
    exchange: Raw = ev.ABSENT
    source: Literal["call", "timeout", "late call"] = "call"

    def as_late(self) -> ev.LateResult:
        call, result = self.invocation, Payload.of_error(self.error) if self.error else self.result
        return ev.LateResult(call.frame, call.step.id, call.attempt, self.status, *result)


class Decision(NamedTuple):
    events: list[ev.Event]
    invocations: list[Invocation]
    is_cut_short: bool


class Scheduler:
    def __init__(self, state: RunState, shelf: Shelf, check_facts: Callable[[Step], None]) -> None:
        """`check_facts` raises Obstacle if a step's tool or model is no longer the approved one."""
        self.state, self._shelf, self._check_facts = state, shelf, check_facts
        self.obstacle: Obstacle | None = None
        self._evaluator = Evaluator(state, shelf)
        self._parallel = min(state.program.limits.max_parallel, MOST_PARALLEL)
        self._events: list[ev.Event] = []
        self._invocations: list[Invocation] = []
        self._bytes = 0

    def decide(self, endings: list[Ending], *, paused: Container[int] = (), enter: bool = True) -> Decision:
        """One batch: these endings, and all that can follow from them. `paused` frames are not yet tried again."""
        state = self.state
        self._events, self._invocations, self._bytes = [], [], 0
        for ending in endings:
            self._record(ending)
        # After five deaths in a row nothing at all is tried, since any of it may be what kills the workers.
        is_cut_short = not state.is_crash_looping and self._advance(paused, enter)
        if self._events:
            self._emit(ev.FrontierSnapshot(state.frontier.ranges()))
        if not (state.flying or is_cut_short) and (last := conclusion(state, self.obstacle)):
            self._emit(last)
        return Decision(self._events, self._invocations, is_cut_short)

    def _advance(self, paused: Container[int], enter: bool) -> bool:
        """Whether work is left for the next batch."""
        self._evaluator.hurry(False)
        try:
            if self.state.stalled:
                self._settle_stalled()
            if self.state.loops:
                self._close_loops()
            if enter and not self.obstacle and may_enter(self.state):
                self._enter_frames(paused)
        except Obstacle as obstacle:
            self.obstacle = obstacle
        except NotNow:
            return True
        return self._is_full()

    def _emit(self, event: ev.Event) -> None:
        self.state.apply(event)
        self._events.append(event)

    def _is_full(self) -> bool:
        return len(self._events) > _BATCH_EVENTS or self._bytes > _BATCH_BYTES

    def _record(self, ending: Ending) -> None:
        if ending.source == "late call":
            self._emit(ending.as_late())
            return
        frame = self.state.flying[ending.invocation.frame]
        if ending.error and ending.error.sent_nothing:
            self.obstacle = Obstacle("tool_changed", ending.error.message)
        if not ending.error:
            self._settle(frame, "ok", ending.result, exchange=ending.exchange)
        elif ending.status == "failed" and frame.failures >= frame.step.retries and not ending.error.sent_nothing:
            self._settle(frame, "failed", Payload.of_error(ending.error), exchange=ending.exchange)
        else:
            status: Literal["failed", "unknown"] = "failed" if ending.status == "failed" else "unknown"
            unsettled = ev.Unsettled(frame.id, frame.attempt, status, ending.error)
            self._emit(ev.FrontierSnapshot(self.state.frontier.ranges(), unsettled))

    def _settle_stalled(self) -> None:
        for frame in list(self.state.stalled.values()):
            answer = frame.answer
            if result := frame.answered_result:
                self._settle(
                    frame, "ok", result if result is frame.late else Payload.of(bytes(result.raw), self._shelf)
                )
            elif answer and answer.verdict == "failed":
                self._settle(frame, "failed", Payload.of_error(ev.Error("tool_failed", answer.reason)))
            elif frame.is_indeterminate and frame.step.on_indeterminate == "skip":
                self._settle(frame, "skipped", Payload())

    def _close_loops(self) -> None:
        for loop in [loop for loop in self.state.loops.values() if not loop.pending]:
            self._evaluator.hurry(bool(self._events))
            succeeded, payload = self._evaluator.gathered(loop)
            self._settle(loop.frame, "ok" if succeeded else "failed", payload)

    def _enter_frames(self, paused: Container[int]) -> None:
        state = self.state
        for stalled in [frame for frame in state.stalled.values() if frame.id not in paused]:
            self._enter(stalled)
        while (
            len(state.flying) + len(state.stalled) < self._parallel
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
        self._evaluator.hurry(bool(self._events))
        try:
            if frame.step.items and not frame.loop:
                count = len(self._evaluator.items(frame))
                self._emit(ev.NodeEntered(frame.id, frame.step.id, 1, items=count))
            elif isinstance(node, Call | Reason):
                self._invoke(frame)
            else:
                self._compute(frame)
        except NodeFailed as failure:
            self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, item=frame.item))
            self._settle(frame, "failed", Payload.of_error(failure.error))

    def _invoke(self, frame: Frame) -> None:
        self._check_facts(frame.step)
        arguments = self._evaluator.arguments(frame)
        args = Payload.of(arguments.json, self._shelf)
        self._bytes += len(args.raw)
        self._emit(ev.NodeEntered(frame.id, frame.step.id, frame.attempt + 1, args.raw, args.spilled, item=frame.item))
        self._invocations.append(Invocation(frame.id, frame.attempt, frame.step, frame.key, arguments))

    def _compute(self, frame: Frame) -> None:
        step = frame.step
        value: Json = self.state.started.input if isinstance(step.node, Entry) else self._evaluator.value(frame)
        self._emit(ev.NodeEntered(frame.id, step.id, 1))
        if frame.id in self.state.flying:  # and not parked at a join
            self._settle(frame, "ok", Payload.of(encode(value), self._shelf), step.handle_for(value))

    def _settle(
        self, frame: Frame, status: ev.Status, result: Payload, handle: str = "ok", exchange: Raw = ev.ABSENT
    ) -> None:
        self._bytes += len(result.raw)
        self._emit(ev.NodeSettled(frame.id, frame.step.id, status, *result, exchange))
        if not frame.loop:
            for edge in frame.step.edges.get("error" if status == "failed" else handle, ()):
                self._emit(ev.EdgeTaken(edge.id, frame.id, self.state.frontier.last_id + 1))
