"""Builds a run's state by applying the events of its log in order. Every reader and writer of a log uses this code.

A *frame* is one execution of a node. It is *entered* for each attempt, *parks* to wait, and *settles* once, with its
value or its error. An *item* is the frame of one entry of a `for_each` list. The *frontier* is the unsettled, or
*open*, frames. A frame's `table` is the set of earlier results that it can read. A *batch* is the events that committed
together. When nobody knows whether a call happened, it is *indeterminate*, and a person's verdict is its *answer*. A
*late* result is one that arrived after the run had stopped waiting for it. Frames are entered breadth first,
by *depth*: the number of edges from the entry node.
"""

from collections.abc import Iterator
from copy import copy
from datetime import datetime
from heapq import heappop, heappush
from typing import assert_never

from plangate.runs.core import events as ev
from plangate.runs.core import upgrade
from plangate.runs.core.batches import FORMAT, Batch, BrokenLog
from plangate.runs.core.frames import (
    NEVER,
    Barrier,
    Doubt,
    Frame,
    FrameQueue,
    Frontier,
    Hold,
    Loop,
    Polling,
    Route,
    route_key,
)
from plangate.runs.core.handles import Handle
from plangate.runs.core.payloads import BatchReader, Payload, RecordedValues, ValueRef
from plangate.runs.core.program import Program
from plangate.runs.core.stops import FINAL_STOPS, MAX_TAKEOVERS_WITHOUT_PROGRESS, OUTCOME, Outcome
from plangate.runs.core.tables import EMPTY, Results

MAX_PARALLEL = 1000
"""The cap on any plan's `max_parallel`, since each call in flight takes a thread."""

_WORKER_DIED = ev.Error("process_death", "Its worker stopped while the call was in flight.")


class RunState:
    """Where a run stands after the events applied so far. Only events change what it says.

    An open frame is in exactly one of `queue`, `in_flight`, `stalled`, `parked` and `loops`.
    """

    started: ev.RunStarted

    def __init__(self, program: Program, read_batch: BatchReader | None = None) -> None:
        """With `read_batch`, older large values are dropped from memory, and read from the log when needed."""
        self.program = program
        self.seq = 0
        """The number of the latest event."""
        self.now = NEVER
        """The time of the events being applied: that of their stored batch, or what the scheduler set for new ones."""
        self.outcome: Outcome = "running"  # until the run completes or stops
        self.stop: ev.RunInterrupted | None = None  # why it has stopped, if it has
        self.aborts: list[ev.AbortRequested] = []
        """The requests to abort since the last resume."""
        self.failure: ev.NodeSettled | None = None
        """The first failure that had no `error` edge."""
        self.steps = 0
        """How many frames have settled, items aside. `max_steps` limits it."""
        self.handled_failures = 0  # how many nodes failed and had an `error` edge to take
        self.skipped = 0  # how many indeterminate calls the run went on without, as their nodes allow
        self.takeovers_without_progress = 0  # how many workers died since a settle, a wait or a resume
        self.failed_items = 0
        self._dropped_items = 0  # how many items were never tried because their list failed
        self.tools_called: set[str] = set()
        self.reused: set[ev.CallRef] = set()
        """The calls of related plans (an original and its clones) whose results this run has reused."""
        self.repeated: set[ev.CallRef] = set()
        """The calls of related plans that this run has made again, with the approver's knowledge."""
        self.double_effects: dict[int, Frame] = {}
        """Calls that may have happened twice: the run acted on an answer of no effect, and then a late result came."""

        self.values = RecordedValues(read_batch)
        self.results = Results()
        self.frontier = Frontier()
        self.queue = FrameQueue()
        self.in_flight: dict[int, Frame] = {}
        self.stalled: dict[int, Frame] = {}
        """Calls that are between attempts or polls, or that have woken from a wait for a person's confirmation."""
        self.parked: dict[int, Frame] = {}
        """Frames that wait to be woken."""
        self.held: dict[int, Frame] = {}
        """The parked frames whose calls wait for people to confirm or decline them."""
        self.parked_steps = 0
        """How many parked frames are not items, and so count toward `max_steps`."""
        self.wait_changes = 0
        """Rises whenever a wait for a time or a person begins or ends, so that a stored summary is written again."""
        self._wake_times: list[tuple[datetime, int]] = []
        """A heap of the parked frames' ids, by `until`. An entry that is out of date is dropped when it comes up."""
        self.loops: dict[int, Loop] = {}  # the `for_each` frames that wait for their items
        self.barriers: dict[tuple[str, ValueRef], Barrier] = {}
        """The arrivals so far at each join. The key has the result of the node where their paths parted (the *fork*),
        which tells apart two passes through the same fork."""
        self._answered_no_effect: dict[int, tuple[Frame, int]] = {}
        """Each frame whose answer of no effect the run has acted on, with the last attempt that the answer was for."""
        self._last_position = 0
        """Numbers the frames in the order that they were entered or woken. Their children are queued in that order."""
        self._just_settled: Frame | None = None

    # Applying events

    def apply(self, event: ev.Event) -> None:
        self.seq += 1
        match event:
            case ev.NodeEntered():
                self._node_entered(event)
            case ev.NodeSettled():
                self._node_settled(event)
            case ev.EdgeTaken():
                self._edge_taken(event)
            case ev.FrontierSnapshot():
                pass
            case ev.AttemptEnded():
                self._attempt_ended(event)
            case ev.CallPolled():
                self._call_polled(event)
            case ev.NodeParked():
                self._node_parked(event)
            case ev.ConfirmationVote():
                self._confirmation_vote(event)
            case ev.NodeWoken():
                self._node_woken(event)
            case ev.RunStarted():
                self._run_started(event)
            case ev.AbortRequested():
                self.aborts.append(event)
            case ev.RunInterrupted():
                self._run_interrupted(event)
            case ev.RunResumed():
                self._run_resumed()
            case ev.AnswerNeeded():
                self._answer_needed(event)
            case ev.CallResolved():
                self._call_resolved(event)
            case ev.LateResult():
                self._late_result(event)
            case ev.RunCompleted():
                self._run_completed()
            case _:
                assert_never(event)

    def apply_batch(self, batch: Batch) -> None:
        seq = batch.seq
        try:
            for seq, event in self.events_of(batch):  # noqa: B007
                self.apply(event)
        except (KeyError, BrokenLog) as error:
            raise BrokenLog(f"event {seq} does not follow from the events before it ({error})") from None

    def events_of(self, batch: Batch) -> Iterator[tuple[int, ev.Event]]:
        """A stored batch's events in the current format, with their `seq`. Apply each before taking the next."""
        self.now = batch.at
        for seq, stored in enumerate(batch.events, batch.seq):
            for event in (stored,) if batch.format == FORMAT else upgrade.upgraded(stored, self):
                self.seq = seq - 1  # The events that an upgrade adds share the number of the stored one.
                yield seq, event

    # Reading the state

    def copy_for_reading(self) -> "RunState":
        """A copy whose frames can still be listed while another thread applies events to this state."""
        copied = copy(self)
        copied.queue = self.queue.copy()
        for name in ("in_flight", "stalled", "parked", "held", "loops", "double_effects"):
            setattr(copied, name, getattr(self, name).copy())
        return copied

    def next_frame(self) -> Frame | None:
        """The head of the queue. A deeper frame shows only once every frame of this depth has settled or parked."""
        if not (self.queue.current or self.in_flight or self.stalled or (self.loops and self.finished_loops())):
            self.queue.go_deeper()
        return self.queue.current[0] if self.queue.current else None

    def next_to_wake(self) -> Frame | None:
        """The parked frame whose wait ends first, whether or not that time has come."""
        while self._wake_times:
            until, frame_id = self._wake_times[0]
            if (frame := self.parked.get(frame_id)) and frame.until == until:
                return frame
            heappop(self._wake_times)
        return None

    def finished_loops(self) -> list[Loop]:
        """The lists whose items have all settled."""
        return [loop for loop in self.loops.values() if not loop.pending]

    def has_room(self, frame: Frame) -> bool:
        """Whether entering this frame stays within `max_parallel`: the plan's, and for an item its list's."""
        if len(self.in_flight) + len(self.stalled) >= min(self.program.limits.max_parallel, MAX_PARALLEL):
            return False
        if not (frame.loop and (most := frame.step.max_parallel_items)):
            return True
        return sum(other.loop is frame.loop for other in (*self.in_flight.values(), *self.stalled.values())) < most

    def waiting(self) -> list[Frame]:
        """The frames that wait for a time or a person. Empty for a stopped run, though its deadlines still pass."""
        if self.outcome != "running":
            return []
        return [frame for frame in self.parked.values() if frame.until and frame.until != NEVER]

    @property
    def only_waits(self) -> bool:
        """Whether the run has nothing to do until a frame wakes."""
        is_busy = not self.parked or self.in_flight or self.stalled or self.next_frame() or self.finished_loops()
        return self.outcome == "running" and not is_busy

    @property
    def unattempted_items(self) -> int:
        """How many items, over all its lists, were not tried because their list or the run stopped."""
        if self.outcome == "running":
            return self._dropped_items
        unentered = (frame for frame in self.open_frames() if not frame.attempt)
        # A list that still waits for a person counts with all its items, and a queued item counts as one.
        return self._dropped_items + sum((f.hold.items or 0) if f.hold else bool(f.loop) for f in unentered)

    def open_frames(self) -> Iterator[Frame]:
        """Every frame that is entered and has not settled, then those in the queue."""
        yield from (loop.frame for loop in self.loops.values())
        yield from self.parked.values()
        yield from self.stalled.values()
        yield from self.in_flight.values()
        yield from self.queue

    @property
    def is_over(self) -> bool:
        """Whether the run can never go on."""
        return self.outcome == "completed" or bool(self.stop and self.stop.kind in FINAL_STOPS)

    @property
    def is_closed(self) -> bool:
        """Whether the run needs nobody to finish its work: it completed, was cancelled, or a clone replaced it."""
        return self.outcome == "completed" or any(abort.final for abort in self.aborts)

    @property
    def is_crash_looping(self) -> bool:
        return self.takeovers_without_progress >= MAX_TAKEOVERS_WITHOUT_PROGRESS

    def indeterminate(self) -> list[Frame]:
        """A stopped run's calls that a person can answer for, without the calls that a resume would simply retry."""
        if self.outcome == "running":
            return []
        return [f for f in self.stalled.values() if f.needs_answer or (f.is_indeterminate and self.is_over)]

    def answered(self) -> list[Frame]:
        """The calls whose answer has not yet taken effect, and can still be replaced."""
        return [] if self.outcome == "running" else [frame for frame in self.stalled.values() if frame.answer]

    def reachable_artifacts(self) -> Iterator[Handle]:
        """References to the artifacts (stored files) that the rest of the run might read."""
        readable = EMPTY
        for frame in self.open_frames():
            readable |= frame.table
        for barrier in self.barriers.values():
            readable |= barrier.table
        return self.results.handles(readable)

    def is_early_at_join(self, frame: Frame) -> bool:
        """Whether the frame is at a join that another route has yet to reach."""
        if not frame.step.is_join:
            return False
        barrier = self.barriers.get(self._barrier_key(frame))
        return (len(barrier.arrived) if barrier else 0) + 1 < len(self.program.predecessors[frame.step.id])

    def _barrier_key(self, frame: Frame) -> tuple[str, ValueRef]:
        return frame.step.id, self.results.find(frame.table, self.program.forks[frame.step.id])

    # Starting, entering and settling

    def _run_started(self, event: ev.RunStarted) -> None:
        if self.frontier.last_id:
            raise BrokenLog("the run had already started")
        self.started = event
        self.queue.add(Frame(self.frontier.new_id(), self.program.entry, EMPTY, route_key(event.seed, "")), 0)

    def _node_entered(self, event: ev.NodeEntered) -> None:
        frame = self.stalled.pop(event.frame, None) or self._dequeue()
        if (frame.id, frame.step.id, frame.attempt + 1) != (event.frame, event.node, event.attempt):
            raise BrokenLog(f"frame {event.frame} is entered out of turn")
        if frame.answer:
            self._accept_no_effect(frame)
        frame.attempt, frame.entered_at, frame.ended, frame.answer = event.attempt, self.now, None, None
        self._dropped_items += event.unattempted
        if event.repeats:
            self.repeated.add(event.repeats)
        if event.items is not None:
            self._open_loop(frame, event.items)
        else:
            self.in_flight[frame.id] = frame
            if frame.step.poll and not frame.polling:
                frame.polling = Polling(self.now)
            if frame.step.tool and event.args:
                self.tools_called.add(frame.step.tool.name)

    def _accept_no_effect(self, frame: Frame) -> None:
        """Acts on a person's answer that the attempts so far had no effect."""
        frame.doubt = frame.question = None
        self._answered_no_effect[frame.id] = frame, frame.attempt
        if frame.late:
            self.double_effects[frame.id] = frame

    def _dequeue(self) -> Frame:
        if not self.next_frame():
            raise BrokenLog("no frame is due")
        frame = self.queue.current.popleft()
        frame.position = self._last_position = self._last_position + 1
        return frame

    def _open_loop(self, frame: Frame, count: int) -> None:
        loop = self.loops[frame.id] = Loop(frame, count)
        items = [loop.item_frame(n, self.frontier.new_item_id()) for n in range(count)]
        self.queue.current.extendleft(reversed(items))

    def _node_settled(self, event: ev.NodeSettled) -> None:
        frame = self.in_flight.pop(event.frame, None) or self.stalled.pop(event.frame, None)
        frame = self._just_settled = frame or self.loops.pop(event.frame).frame
        self.frontier.remove(frame.id)
        if frame.answer and frame.answer.verdict == "failed":
            self._accept_no_effect(frame)
        self.takeovers_without_progress = 0
        self.skipped += event.status == "skipped"
        if event.reused_from:
            self.reused.add(event.reused_from)
        is_unhandled = event.status == "failed" and "error" not in frame.step.edges
        if is_unhandled and not (frame.loop and frame.step.continues_on_error):
            self.failure = self.failure or event
        if frame.loop and frame.item is not None:
            self._item_settled(frame.loop, frame.item, event)
            return
        self.steps += 1
        if event.artifacts or frame.step.id in self.program.nodes_read_later:
            frame.table = self.results.add(frame.table, frame.step.id, self._value_of(event))
        self.handled_failures += event.status == "failed" and "error" in frame.step.edges

    def _item_settled(self, loop: Loop, item: int, event: ev.NodeSettled) -> None:
        (loop.errors if event.status == "failed" else loop.results)[item] = self._value_of(event)
        loop.pending -= 1
        self.failed_items += event.status == "failed"
        # A loop's unstarted items are always at the head of the queue.
        while loop.status == "failed" and self.queue.current and self.queue.current[0].loop is loop:
            self.frontier.remove(self.queue.current.popleft().id)
            loop.pending -= 1
            self._dropped_items += 1

    def _value_of(self, event: ev.NodeSettled | ev.LateResult | ev.CallPolled) -> ValueRef:
        return self.values.add(self.seq, "value", event.value, event.spilled, event.artifacts)

    def _edge_taken(self, event: ev.EdgeTaken) -> None:
        edge, parent, child_id = self.program.edges[event.edge], self._just_settled, self.frontier.new_id()
        if not parent or (parent.id, parent.step.id, child_id) != (event.from_frame, edge.source, event.to_frame):
            raise BrokenLog(f"edge {event.edge} does not leave the frame that settled")
        step = self.program.steps[edge.target]
        child = Frame(child_id, step, parent.table, route_key(parent.key, step.id), Route(edge, parent.route))
        self.queue.add(child, parent.position)

    # Polls, waits and joins

    def _call_polled(self, event: ev.CallPolled) -> None:
        frame = self.stalled[event.frame] = self.in_flight.pop(event.frame)
        if not frame.polling:
            raise BrokenLog(f"`{frame.step.id}` has no poll")
        frame.polled, frame.polling = self._value_of(event), frame.polling._replace(last_result=event.attempt)
        frame.failures = frame.free_retries = frame.unknowns = 0  # Each poll has its own retries.

    def _node_parked(self, event: ev.NodeParked) -> None:
        if event.reason == "join":
            self._arrived_at_join(self.in_flight.pop(event.frame))
            return
        frame = self.in_flight.pop(event.frame, None) or self.stalled.pop(event.frame, None) or self._dequeue()
        if frame.id != event.frame or not event.until:
            raise BrokenLog(f"frame {event.frame} parks out of turn")
        if event.reason != "time":
            calls = self.values.add(self.seq, "calls", event.calls, event.spilled)
            frame.hold, self.held[frame.id] = Hold(self.now, event.until, event.why, calls, event.items), frame
        frame.polled, self.parked[frame.id] = None, frame
        self.parked_steps += not frame.loop
        self.takeovers_without_progress = 0
        self._set_wake_time(frame, event.until)

    def _confirmation_vote(self, event: ev.ConfirmationVote) -> None:
        frame = self.held[event.frame]
        assert frame.hold
        frame.hold.votes.append(event)
        if frame.hold.verdict:
            del self.held[frame.id]
            self._set_wake_time(frame, NEVER)

    def _set_wake_time(self, frame: Frame, until: datetime) -> None:
        frame.until = until
        heappush(self._wake_times, (until, frame.id))
        self.wait_changes += 1

    def _arrived_at_join(self, frame: Frame) -> None:
        is_early = self.is_early_at_join(frame)
        barrier = self.barriers.setdefault(self._barrier_key(frame), Barrier())
        barrier.arrived.add(frame.came_from)
        barrier.table |= frame.table
        if is_early:
            # An early arrival is never woken. The last arrival goes on, with the results of all.
            self.frontier.remove(frame.id)
        else:
            self.parked[frame.id] = frame

    def _node_woken(self, event: ev.NodeWoken) -> None:
        frame = self.parked.pop(event.frame)
        if frame.step.is_join:
            frame.table = self.barriers.pop(self._barrier_key(frame)).table
        else:
            # `next_frame` may advance the queue's depth. Call it now, so that a replay gives the same state
            # whether or not a reader has called it.
            self.next_frame()
            self.held.pop(frame.id, None)
            self.parked_steps -= not frame.loop
            self.wait_changes += 1
            self._last_position += 1
            frame.until, frame.position = None, self._last_position
        (self.stalled if frame.step.tool or frame.step.model else self.in_flight)[frame.id] = frame

    # Attempts that settle nothing, stops and answers

    def _attempt_ended(self, ended: ev.AttemptEnded) -> None:
        frame = self.stalled[ended.frame] = self.in_flight.pop(ended.frame)
        frame.ended, frame.ended_at = ended, self.now
        if ended.error.sent_nothing:
            return
        if ended.status == "unknown":
            frame.unknowns += 1
            if frame.step.has_effect and not frame.doubt:
                seconds = 0 if ended.error is _WORKER_DIED else (self.now - frame.entered_at).total_seconds()
                frame.doubt = Doubt(ended.attempt, frame.entered_at, seconds)
        elif frame.has_free_retry(ended.error):
            frame.free_retries += 1
        else:
            frame.failures += 1

    def _run_interrupted(self, event: ev.RunInterrupted) -> None:
        if event.kind == "process_death":
            self.takeovers_without_progress += 1
            for frame in list(self.in_flight.values()):
                self._attempt_ended(ev.AttemptEnded(frame.id, frame.step.id, frame.attempt, "unknown", _WORKER_DIED))
        else:
            self.outcome, self.stop = OUTCOME[event.kind], event

    def _run_resumed(self) -> None:
        if self.is_over:
            raise BrokenLog("the run had stopped for good")
        self.outcome, self.stop, self.aborts, self.takeovers_without_progress = "running", None, [], 0

    def _answer_needed(self, event: ev.AnswerNeeded) -> None:
        frame = self.stalled[event.frame]
        frame.question, frame.answer = event.cause, None

    def _call_resolved(self, event: ev.CallResolved) -> None:
        frame = self.stalled[event.frame]
        frame.answer, frame.answers = event, frame.answers + 1

    def _late_result(self, event: ev.LateResult) -> None:
        if event.status != "ok":
            return
        if event.frame in self._answered_no_effect:
            answered, last_attempt = self._answered_no_effect[event.frame]
            if event.attempt <= last_attempt:
                self.double_effects[event.frame] = answered
        if frame := self.stalled.get(event.frame) or self.in_flight.get(event.frame):
            frame.late = Payload(event.value.copy(), event.spilled, event.artifacts)
            # The answer was given before this evidence came, and acting on it would repeat the effect.
            if frame.answer and frame.answer.verdict == "did_not_happen":
                frame.answer = None

    def _run_completed(self) -> None:
        if self.frontier.ranges() or self.barriers or self.failure:
            raise BrokenLog("the run had work left")
        self.outcome = "completed"
