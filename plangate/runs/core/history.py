"""Replays a run's log into a record of every frame and attempt, for pages, searches and clones (copies of a plan).

A *frame* is one execution of a node, or of one item of a `for_each` node's list. It is *entered* for each attempt, and
*settles* when it gets its final value or error. A *batch* is the events that were committed together. A *poll* is a
call that is repeated until a condition holds. Where nobody knows whether a call happened, an admin gives an *answer*,
with a `verdict`. A *late result* is one that came after the run had stopped waiting for it.

The status of a frame or a call is derived here and nowhere else. Arguments and results are not kept: a record reads
them from the log when asked.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, assert_never

from msgspec import Raw
from msgspec.structs import replace

from plangate.common.jsontext import Json, decode
from plangate.runs.core import events as ev
from plangate.runs.core.batches import Batch
from plangate.runs.core.frames import Frame, Hold, Route
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.payloads import BatchReader, Payload, RecordedValues, ValueRef
from plangate.runs.core.program import Program, Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

AttemptStatus: TypeAlias = Literal[
    "running",
    "parked",  # at a join, which another branch has yet to reach
    "waiting",  # for a time or a person
    "not_yet",  # a poll that returned, and whose condition did not hold
    "unfinished",  # a `for_each` or waiting frame that was still open when its run stopped
    "ok",
    "failed",
    "skipped",  # passed over, because its outcome was unknown
    "unknown",  # nobody knows whether the call happened
]
CallStatus: TypeAlias = AttemptStatus | ev.Verdict | Literal["happened_after_all"]
"""A call's status. An admin's verdict is `happened`, `did_not_happen` (so make it again) or `failed` (so don't)."""
FrameStatus: TypeAlias = AttemptStatus | ev.Verdict | Literal["retrying"]
"""A frame's status, as a page shows it. That is mostly its last attempt's, and `retrying` between attempts."""
CallOutcome: TypeAlias = Literal["completed", "failed", "unknown", "running", "did_not_happen"]
"""Whether a frame's call took effect, over all its attempts, and no matter who found that out."""

_OUTCOME_OF_STATUS: dict[FrameStatus, CallOutcome] = {
    "ok": "completed",
    "happened": "completed",
    "failed": "failed",
    "retrying": "failed",
    "did_not_happen": "did_not_happen",
    "running": "running",
    "waiting": "running",
}


@dataclass(slots=True)
class Attempt:
    """One try at executing a frame, and how it ended."""

    number: int  # from 1
    entered_at: datetime
    batch: int
    """The number of the log's batch in which it began."""
    _values: RecordedValues
    status: AttemptStatus = "running"
    ended_at: datetime | None = None
    error: ev.Error | None = None
    """Set where the attempt ended without settling its frame."""
    answer: ev.CallResolved | None = None
    """An admin's answer to whether the call happened."""
    late_status: Literal["ok", "failed", "unknown"] | None = None
    """The status of its late result, which arrived at `late_at`."""
    late_at: datetime | None = None
    # Each of these says where a value is in the log, for `_values` to read.
    _args: ValueRef | None = None
    _exchange: ValueRef | None = None
    _late_result: ValueRef | None = None
    _poll_result: ValueRef | None = None
    """What a poll returned, if its condition did not hold."""

    @property
    def was_invoked(self) -> bool:
        """Whether a tool or a model was called."""
        return self._args is not None

    @property
    def args(self) -> Payload | None:
        return self._values.read(self._args) if self._args else None

    @property
    def exchange(self) -> Json:
        """What a model was asked, and what it answered."""
        return decode(self._values.read(self._exchange).raw) if self._exchange else None

    @property
    def late_result(self) -> Payload | None:
        return self._values.read(self._late_result) if self._late_result else None


@dataclass(slots=True)
class FrameRecord:
    """A frame that has begun, or waits for a person to confirm it, with its attempts."""

    id: int
    step: Step  # the node, compiled
    key: str  # the idempotency key
    parent: int | None
    """The id of the frame whose edge led here. For an item, the id of its list's frame."""
    item: int | None
    """On an item's frame: its index."""
    items: int | None
    """On a `for_each` node's own frame: how many items it has."""
    _values: RecordedValues
    attempts: list[Attempt] = field(default_factory=list)
    hold: Hold | None = None
    """Its wait for a person to confirm its calls, with the votes cast. None if nobody was asked."""
    until: datetime | None = None
    """When its latest wait was due to end."""
    reused_from: ev.CallRef | None = None
    """The call, in a related plan's run, whose recorded result it took in place of calling again."""
    previewed: bool = False
    """Whether its value is what its model replied in the dry run before approval (the preview)."""
    route: Route | None = None  # the edges that led to it
    frame_for_arguments: Frame | None = None
    """The scheduler's `Frame`, kept to compute the arguments of calls never sent: reused ones, and unstarted items."""
    _result: ValueRef | None = None
    _status: FrameStatus | None = None
    """The status that events gave the frame itself, which overrides that of its attempts."""

    @property
    def is_settled(self) -> bool:
        return self._result is not None

    @property
    def was_invoked(self) -> bool:
        return any(attempt.was_invoked for attempt in self.attempts)

    def sent_arguments(self, artifact_store: ArtifactStore) -> Json:
        """The arguments that it sent. None if it made no call, or if they were in an artifact that is lost."""
        with suppress(RunBlocked):
            return next((args.load(artifact_store) for attempt in self.attempts if (args := attempt.args)), None)
        return None

    @property
    def calls(self) -> list["CallRecord"]:
        return [CallRecord(self, attempt) for attempt in self.attempts if attempt.was_invoked]

    @property
    def result(self) -> Payload | None:
        """The value or the error that it settled with."""
        return self._values.read(self._result) if self._result else None

    @property
    def returned(self) -> Payload | None:
        """The value of a frame that succeeded: its result, the value in an admin's answer, or a late result."""
        answer = self.attempts[-1].answer
        if self.status == "happened" and answer:
            return Payload(answer.value)
        if self.status == "ok":
            return self.result
        return next((attempt.late_result for attempt in self.attempts if attempt.late_status == "ok"), None)

    @property
    def status(self) -> FrameStatus:
        """The first that applies: how it settled or that it waits, an admin's verdict, or its last attempt's status."""
        last = self.attempts[-1]
        if self._status:
            return self._status
        if last.answer:
            return last.answer.verdict
        return "retrying" if last.status == "failed" else last.status

    @property
    def outcome(self) -> CallOutcome:
        """What is known of its effect. A late result counts, even where the run went on without it."""
        if any(attempt.late_status == "ok" for attempt in self.attempts):
            return "completed"
        if self.status == "failed" and self.attempts[-1].status == "unknown" and not self.attempts[-1].answer:
            return "unknown"  # The node is set to fail when its call's outcome is unknown.
        return _OUTCOME_OF_STATUS.get(self.status, "unknown")


class CallRecord(NamedTuple):
    """An attempt in which a tool or a model was really invoked."""

    frame: FrameRecord
    attempt: Attempt

    @property
    def status(self) -> CallStatus:
        """An admin's verdict, if there is one, or else the attempt's own status.

        It is `happened_after_all` if a late result shows success, though the verdict on this attempt or a later one
        was not `happened`.
        """
        attempt = self.attempt
        since = self.frame.attempts[attempt.number - 1 :] if attempt.late_status == "ok" else ()
        if any(each.answer and each.answer.verdict != "happened" for each in since):
            return "happened_after_all"
        return attempt.answer.verdict if attempt.answer else attempt.status

    @property
    def result(self) -> Payload | None:
        """The value or the error that it ended with. None while it is in flight."""
        attempt, frame = self.attempt, self.frame
        if attempt._poll_result:
            return frame._values.read(attempt._poll_result)
        if frame.is_settled and attempt is frame.attempts[-1] and attempt.status != "skipped":
            return frame.result
        if attempt.answer and attempt.answer.verdict == "happened":
            return Payload(attempt.answer.value)
        return Payload.of_error(attempt.error) if attempt.error else None

    @property
    def seconds(self) -> float | None:
        # Two workers' clocks may disagree.
        ended_at = self.attempt.ended_at
        return max((ended_at - self.attempt.entered_at).total_seconds(), 0) if ended_at else None


MilestoneEvent: TypeAlias = (
    ev.RunStarted
    | ev.AbortRequested
    | ev.RunInterrupted
    | ev.RunResumed
    | ev.CallResolved
    | ev.ConfirmationVote
    | ev.RunCompleted
)


class Milestone(NamedTuple):
    """An event that the run's page lists: a start, an abort, a stop, an answer, a vote, a resume or the completion."""

    seq: int  # the event's number in the log
    batch: int
    at: datetime
    event: MilestoneEvent


class History(RunState):
    """A run's state, together with a record of how it came about. Feed it only through `apply_batch`."""

    last_batch: Batch  # without its events

    def __init__(self, program: Program, read_batch: BatchReader | None = None) -> None:
        super().__init__(program, read_batch)
        self.frames: dict[int, FrameRecord] = {}  # by id, in the order in which they began
        self._item_frames: dict[int, dict[int, FrameRecord]] = defaultdict(dict)
        self.calls: list[CallRecord] = []
        self.milestones: list[Milestone] = []
        self.edges_taken: set[str] = set()
        self._parents: dict[int, int] = {}
        """The parent of each frame that is still queued, by id."""

    def apply_batch(self, batch: Batch) -> None:
        self.last_batch = replace(batch, events=[])
        super().apply_batch(batch)

    def apply(self, event: ev.Event) -> None:
        super().apply(event)
        match event:
            case ev.NodeEntered():
                self._record_entry(event)
            case ev.NodeSettled():
                self._record_settling(event)
            case ev.EdgeTaken():
                self._parents[event.to_frame] = event.from_frame
                self.edges_taken.add(event.edge)
            case ev.FrontierSnapshot():
                pass
            case ev.AttemptEnded():
                self._record_end(event.frame, event.status, event.exchange).error = event.error
            case ev.CallPolled():
                self._record_end(event.frame, "not_yet")._poll_result = self._value_of(event)
            case ev.NodeParked():
                self._record_parking(event)
            case ev.NodeWoken():
                self.frames[event.frame]._status = "running"
            case ev.LateResult():
                attempt = self.frames[event.frame].attempts[event.attempt - 1]
                attempt._late_result = self._value_of(event)
                attempt.late_status, attempt.late_at = event.status, self.now
                self._record_answer(event.frame)
            case ev.AnswerNeeded():
                self._record_answer(event.frame)
            case ev.CallResolved():
                self._record_answer(event.frame)
                self._record_milestone(event)
            case ev.RunInterrupted() | ev.RunResumed():
                self._record_open_frames()
                self._record_milestone(event)
            case ev.RunStarted() | ev.AbortRequested() | ev.ConfirmationVote() | ev.RunCompleted():
                self._record_milestone(event)
            case _:
                assert_never(event)

    def frames_leading_to(self, frame_id: int) -> list[FrameRecord]:
        """The frames from the plan's entry node to this one. Through a join it takes the branch that arrived last."""
        records = [self.frames[frame_id]]
        while records[-1].parent is not None:
            records.append(self.frames[records[-1].parent])
        return records[::-1]

    def node_frame(self, frame: FrameRecord) -> FrameRecord:
        """The frame of the node as a whole: for an item that of its list, and otherwise the same frame."""
        return self.frames[frame.parent] if frame.item is not None and frame.parent else frame

    def item_frames(self, list_frame: FrameRecord) -> Mapping[int, FrameRecord]:
        """The frames of a list's items, by index. An item that was never entered has none."""
        return self._item_frames.get(list_frame.id, {})

    def _record_of(self, frame: Frame) -> FrameRecord:
        if frame.id not in self.frames:
            parent = frame.loop.frame.id if frame.loop else self._parents.pop(frame.id, None)
            record = FrameRecord(frame.id, frame.step, frame.key, parent, frame.item, None, self.values)
            record.route = frame.route
            record.frame_for_arguments = frame if frame.step.reuse or frame.is_list else None
            self.frames[frame.id] = record
            if frame.loop and frame.item is not None:
                self._item_frames[frame.loop.frame.id][frame.item] = record
        return self.frames[frame.id]

    def _record_entry(self, event: ev.NodeEntered) -> None:
        record = self._record_of(self.in_flight.get(event.frame) or self.loops[event.frame].frame)
        record.items, record._status = event.unattempted or event.items, None
        attempt = Attempt(event.attempt, self.now, self.last_batch.batch, self.values)
        record.attempts[event.attempt - 1 :] = [attempt]
        if event.args:
            attempt._args = self.values.add(self.seq, "args", event.args, event.spilled)
            self.calls.append(CallRecord(record, attempt))

    def _record_parking(self, event: ev.NodeParked) -> None:
        if event.reason == "join":
            self._last_attempt(event.frame).status = "parked"
            return
        record = self._record_of(frame := self.parked[event.frame])
        record.hold, record.until, record._status = frame.hold, event.until, "waiting"
        if not record.attempts:  # This stands in for its first attempt, until that is entered.
            record.attempts.append(Attempt(1, self.now, self.last_batch.batch, self.values, "waiting"))
            record.items = event.items

    def _record_settling(self, event: ev.NodeSettled) -> None:
        record = self.frames[event.frame]
        record._result, record._status, record.reused_from = self._value_of(event), event.status, event.reused_from
        record.previewed = event.previewed
        # A node can fail though its last call returned, or though nobody knows how that call ended.
        last = record.attempts[-1]
        if not (event.status == "failed" and last.status in ("not_yet", "unknown") and not last.answer):
            self._record_end(event.frame, event.status, event.exchange)

    def _record_end(self, frame_id: int, status: AttemptStatus, exchange: Raw = ev.ABSENT) -> Attempt:
        attempt = self._last_attempt(frame_id)
        attempt.status, attempt.ended_at = status, attempt.ended_at or self.now
        if exchange:
            attempt._exchange = self.values.add(self.seq, "exchange", exchange)
        return attempt

    def _record_answer(self, frame_id: int) -> None:
        """Copies the frame's current answer, which may have been replaced or withdrawn, to its last attempt."""
        if frame := self.stalled.get(frame_id):
            self._last_attempt(frame_id).answer = frame.answer

    def _record_open_frames(self) -> None:
        """At a stop or a resume, ends the attempts that were cut off, and updates the status of lists and waits."""
        is_running = self.outcome == "running"
        for frame in self.stalled.values():
            if frame.ended and not self._last_attempt(frame.id).error:
                self._record_end(frame.id, frame.ended.status).error = frame.ended.error
            if (record := self.frames[frame.id])._status:  # It was woken, and has not been entered since.
                record._status = "running" if is_running else "unfinished"
        for frame_id in self.loops:
            self._last_attempt(frame_id).status = "running" if is_running else "unfinished"
        for frame_id in self.parked:
            self.frames[frame_id]._status = "waiting" if is_running else "unfinished"

    def _record_milestone(self, event: MilestoneEvent) -> None:
        self.milestones.append(Milestone(self.seq, self.last_batch.batch, self.now, event))

    def _last_attempt(self, frame_id: int) -> Attempt:
        return self.frames[frame_id].attempts[-1]
