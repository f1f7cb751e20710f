"""The fold with a memory: it also keeps what became of every frame, and who did what."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from plangate.runs.core import events as ev
from plangate.runs.core.batches import Batch
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Program, Step
from plangate.runs.core.state import RunState


@dataclass(slots=True)
class Attempt:
    entered: ev.NodeEntered
    entered_at: datetime
    batch: int
    ended_at: datetime | None = None
    unsettled: ev.Unsettled | None = None
    answer: ev.CallResolved | None = None
    late: ev.LateResult | None = None
    late_at: datetime | None = None

    @property
    def args(self) -> Payload | None:
        """None where nothing was invoked."""
        return Payload(self.entered.args, self.entered.spilled) if self.entered.args else None

    @property
    def late_result(self) -> Payload | None:
        return Payload(self.late.value, self.late.spilled, self.late.artifacts) if self.late else None


@dataclass(slots=True)
class FrameRecord:
    """A frame that was entered."""

    id: int
    step: Step
    key: str
    parent: int | None
    """The frame whose edge led here; for an item, its loop's frame."""
    item: int | None
    attempts: list[Attempt] = field(default_factory=list)
    settled: ev.NodeSettled | None = None

    @property
    def was_invoked(self) -> bool:
        return any(attempt.entered.args for attempt in self.attempts)

    @property
    def result(self) -> Payload | None:
        return Payload(self.settled.value, self.settled.spilled, self.settled.artifacts) if self.settled else None

    @property
    def status(self) -> Literal["ok", "failed", "skipped", "parked", "running", "unknown", "retrying"]:
        if self.settled:
            return self.settled.status
        if unsettled := self.attempts[-1].unsettled:
            return "unknown" if unsettled.status == "unknown" else "retrying"
        return "parked" if self.step.is_join else "running"


class Invoked(NamedTuple):
    """An attempt in which a tool or a model was really invoked."""

    frame: FrameRecord
    attempt: Attempt

    @property
    def settled(self) -> ev.NodeSettled | None:
        return self.frame.settled if self.attempt is self.frame.attempts[-1] else None

    @property
    def is_contradicted(self) -> bool:
        """Whether it returned a late result, though the answer for it or for a later attempt says otherwise."""
        late = self.attempt.late
        answers = (each.answer for each in self.frame.attempts[self.attempt.entered.attempt - 1 :])
        return bool(late and late.status == "ok" and any(each and each.verdict != "happened" for each in answers))

    @property
    def status(self) -> str:
        """`ok`, `failed`, `skipped`, `unknown` or `running`; or a person's verdict, where there is one; or
        `happened_after_all`, where a late result contradicts the verdict."""
        if self.is_contradicted:
            return "happened_after_all"
        if self.attempt.answer:
            return self.attempt.answer.verdict
        ending = self.settled or self.attempt.unsettled
        return ending.status if ending else "running"

    @property
    def result(self) -> Payload | None:
        """The value or the error that it ended with. None while it is in flight."""
        answer, unsettled = self.attempt.answer, self.attempt.unsettled
        if self.settled and self.settled.status != "skipped":
            return self.frame.result
        if answer and answer.verdict == "happened":
            return Payload(answer.value)
        return Payload.of_error(unsettled.error) if unsettled else None

    @property
    def seconds(self) -> float | None:
        # Two workers' clocks may disagree.
        ended_at = self.attempt.ended_at
        return max((ended_at - self.attempt.entered_at).total_seconds(), 0) if ended_at else None


class Moment(NamedTuple):
    """An event about the run as a whole: a start, an abort, a stop, an answer, a resume."""

    seq: int
    batch: int
    at: datetime
    event: ev.Event


class History(RunState):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.frames: dict[int, FrameRecord] = {}
        """In the order of entry."""
        self.invoked: list[Invoked] = []
        self.moments: list[Moment] = []
        self.edges_taken: set[str] = set()
        self._parents: dict[int, int] = {}
        self._batch: Batch
        self._seq = 0

    @property
    def last_batch(self) -> Batch:
        return self._batch

    def apply_batch(self, batch: Batch) -> None:
        self._batch = batch
        super().apply_batch(batch)

    def apply(self, event: ev.Event) -> None:
        self._seq += 1
        at = self._batch.at
        if type(event) is ev.NodeEntered:
            self._remember_entry(event, at)
            return
        dying = list(self.in_flight) if type(event) is ev.RunInterrupted else ()
        super().apply(event)
        if type(event) is ev.EdgeTaken:
            self._parents[event.to_frame] = event.from_frame
            self.edges_taken.add(event.edge)
        elif type(event) is ev.NodeSettled:
            record = self.frames[event.frame]
            record.settled = event
            record.attempts[-1].ended_at = record.attempts[-1].ended_at or at
        elif type(event) is ev.FrontierSnapshot:
            if event.unsettled:
                self._remember_stall(event.unsettled.frame, at)
        elif type(event) is ev.LateResult:
            attempt = self.frames[event.frame].attempts[event.attempt - 1]
            attempt.late, attempt.late_at = event, at
            self._remember_answer(event.frame)
        elif type(event) is ev.AnswerNeeded:
            self._remember_answer(event.frame)
        else:
            self.moments.append(Moment(self._seq, self._batch.batch, at, event))
            if type(event) is ev.CallResolved:
                self._remember_answer(event.frame)
            for frame_id in dying:
                self._remember_stall(frame_id, at)

    def _remember_entry(self, event: ev.NodeEntered, at: datetime) -> None:
        if event.frame not in self.frames and (frame := self.next_frame()):
            parent = frame.loop.frame.id if frame.loop else self._parents.pop(frame.id, None)
            self.frames[frame.id] = FrameRecord(frame.id, frame.step, frame.key, parent, frame.item)
        super().apply(event)
        record, attempt = self.frames[event.frame], Attempt(event, at, self._batch.batch)
        record.attempts.append(attempt)
        if event.args:
            self.invoked.append(Invoked(record, attempt))

    def _remember_answer(self, frame_id: int) -> None:
        """Until it takes effect, an answer can be replaced or withdrawn."""
        if frame := self.stalled.get(frame_id):
            self.frames[frame_id].attempts[-1].answer = frame.answer

    def _remember_stall(self, frame_id: int, at: datetime) -> None:
        attempt = self.frames[frame_id].attempts[-1]
        attempt.unsettled, attempt.ended_at = self.stalled[frame_id].ended, at

    def route(self, frame_id: int) -> list[FrameRecord]:
        """From the entry to this frame. Through a join it follows the arrival that came last."""
        records = [self.frames[frame_id]]
        while records[-1].parent is not None:
            records.append(self.frames[records[-1].parent])
        return records[::-1]
