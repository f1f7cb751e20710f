"""The fold of a run's events. The executor, a resume, the console and the verifier all use this one."""

from collections.abc import Callable, Iterator
from typing import Any

from plangate.runs.core import events as ev
from plangate.runs.core.batches import Batch, BrokenLog
from plangate.runs.core.frames import NEVER, Barrier, Doubt, Frame, Frontier, Loop, Waves, route_key
from plangate.runs.core.handles import Handle
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Program
from plangate.runs.core.stops import HALTING, MOST_TAKEOVERS_WITHOUT_PROGRESS, OUTCOME, Outcome
from plangate.runs.core.tables import EMPTY, Results

_DEATH = ev.Error("process_death", "Its worker stopped while the call was in flight.")


class RunState:
    started: ev.RunStarted

    def __init__(self, program: Program) -> None:
        self.program = program
        self.now = NEVER
        """The time of the events being applied. It is their batch's, or else whoever decides them sets it."""
        self.outcome: Outcome = "running"
        self.stop: ev.RunInterrupted | None = None
        self.aborts: list[ev.AbortRequested] = []
        """Since the last resume."""
        self.failure: ev.NodeSettled | None = None
        """The first failure that had no `error` edge."""
        self.steps = self.handled_failures = self.skipped = self.takeovers_without_progress = 0
        self.tools_called: set[str] = set()
        self.double_effects: dict[int, Frame] = {}
        """Calls that returned a late result, though the run went on from an answer that they had no effect."""

        self.results = Results()
        self.frontier = Frontier()
        self.waves = Waves()
        self.in_flight: dict[int, Frame] = {}
        self.stalled: dict[int, Frame] = {}
        """Frames whose latest attempt ended without settling them."""
        self.loops: dict[int, Loop] = {}
        self.barriers: dict[tuple[str, int], Barrier] = {}
        """By join, and by which result of its fork the arrivals descend from."""
        self._written_off: dict[int, tuple[Frame, int]] = {}
        """Each call that the run went on from on such an answer, with the last attempt that the answer covers."""
        self._entries = 0
        self._just_settled: Frame | None = None

    def apply(self, event: ev.Event) -> None:
        _FOLD[type(event)](self, event)

    def apply_batch(self, batch: Batch) -> None:
        self.now = batch.at
        for seq, event in enumerate(batch.events, batch.seq):
            try:
                self.apply(event)
            except (KeyError, BrokenLog) as error:
                raise BrokenLog(f"event {seq} does not follow from the events before it ({error})") from None

    def next_frame(self) -> Frame | None:
        """The head of the queue. A deeper frame shows only once every frame of this depth has settled or parked."""
        if not (self.waves.current or self.in_flight or self.stalled or self.loops):
            self.waves.go_deeper()
        return self.waves.current[0] if self.waves.current else None

    def open_frames(self) -> Iterator[Frame]:
        """The frontier: every frame that is entered and waiting, then the queue."""
        yield from (loop.frame for loop in self.loops.values())
        yield from self.stalled.values()
        yield from self.in_flight.values()
        yield from self.waves

    @property
    def is_over(self) -> bool:
        """Whether the run can never go on."""
        return self.outcome == "completed" or bool(self.stop and self.stop.kind in HALTING)

    @property
    def is_closed(self) -> bool:
        """Whether nobody is to finish its work: it completed, was cancelled, or a clone took its place."""
        return self.outcome == "completed" or any(abort.final for abort in self.aborts)

    @property
    def is_crash_looping(self) -> bool:
        return self.takeovers_without_progress >= MOST_TAKEOVERS_WITHOUT_PROGRESS

    def indeterminate(self) -> list[Frame]:
        """The calls that a person can answer for. One that a resume would simply try again is not among them."""
        if self.outcome == "running":
            return []
        return [f for f in self.stalled.values() if f.needs_answer or (f.is_indeterminate and self.is_over)]

    def answered(self) -> list[Frame]:
        """The calls whose answer has not yet taken effect, and can still be replaced."""
        return [] if self.outcome == "running" else [frame for frame in self.stalled.values() if frame.answer]

    def handles_in_reach(self) -> Iterator[Handle]:
        """The artifacts that going on from here might read."""
        reach = EMPTY
        for frame in self.open_frames():
            reach |= frame.table
        for barrier in self.barriers.values():
            reach |= barrier.table
        return self.results.handles(reach)

    def would_park(self, frame: Frame) -> bool:
        if not frame.step.is_join:
            return False
        barrier = self.barriers.get(self._barrier_key(frame))
        return (len(barrier.arrived) if barrier else 0) + 1 < len(self.program.predecessors[frame.step.id])

    def _barrier_key(self, frame: Frame) -> tuple[str, int]:
        return frame.step.id, self.results.find(frame.table, self.program.forks[frame.step.id])

    def _run_started(self, event: ev.RunStarted) -> None:
        if self.frontier.last_id:
            raise BrokenLog("the run had already started")
        self.started = event
        self.waves.add(Frame(self.frontier.new_id(), self.program.entry, EMPTY, route_key(event.seed, "")), 0)

    def _node_entered(self, event: ev.NodeEntered) -> None:
        frame = self.stalled.pop(event.frame, None) or self._dequeue()
        if (frame.id, frame.step.id, frame.attempt + 1) != (event.frame, event.node, event.attempt):
            raise BrokenLog(f"frame {event.frame} is entered out of turn")
        if frame.answer:
            self._write_off(frame)
        frame.attempt, frame.entered_at, frame.ended, frame.answer = event.attempt, self.now, None, None
        if event.items is not None:
            self._open_loop(frame, event.items)
        elif not (frame.step.is_join and self._parks(frame)):
            self.in_flight[frame.id] = frame
            if frame.step.tool and event.args:
                self.tools_called.add(frame.step.tool.name)

    def _write_off(self, frame: Frame) -> None:
        frame.doubt = frame.question = None
        self._written_off[frame.id] = frame, frame.attempt
        if frame.late:
            self.double_effects[frame.id] = frame

    def _dequeue(self) -> Frame:
        if not self.next_frame():
            raise BrokenLog("no frame is due")
        frame = self.waves.current.popleft()
        frame.position = self._entries = self._entries + 1
        return frame

    def _parks(self, frame: Frame) -> bool:
        key, parks = self._barrier_key(frame), self.would_park(frame)
        barrier = self.barriers.setdefault(key, Barrier())
        barrier.arrived.add(frame.came_from)
        barrier.table |= frame.table
        if parks:
            self.frontier.remove(frame.id)
        else:
            frame.table = self.barriers.pop(key).table
        return parks

    def _open_loop(self, frame: Frame, count: int) -> None:
        loop = self.loops[frame.id] = Loop(frame, count)
        items = [
            Frame(
                self.frontier.new_item_id(), frame.step, frame.table, route_key(frame.key, f"#{n}"), loop=loop, item=n
            )
            for n in range(count)
        ]
        self.waves.current.extendleft(reversed(items))

    def _node_settled(self, event: ev.NodeSettled) -> None:
        frame = self.in_flight.pop(event.frame, None) or self.stalled.pop(event.frame, None)
        frame = self._just_settled = frame or self.loops.pop(event.frame).frame
        self.frontier.remove(frame.id)
        if frame.answer and frame.answer.verdict == "failed":
            self._write_off(frame)
        self.takeovers_without_progress = 0
        self.skipped += event.status == "skipped"
        if event.status == "failed" and "error" not in frame.step.edges:
            self.failure = self.failure or event
        if frame.loop and frame.item is not None:
            self._item_settled(frame.loop, frame.item, event)
            return
        self.steps += 1
        if event.artifacts or frame.step.id in self.program.remembered:
            payload = Payload(event.value, event.spilled, event.artifacts)
            frame.table = self.results.add(frame.table, frame.step.id, payload)
        self.handled_failures += event.status == "failed" and "error" in frame.step.edges

    def _item_settled(self, loop: Loop, item: int, event: ev.NodeSettled) -> None:
        loop.settled[item] = event
        loop.pending -= 1
        # A loop's unstarted items are always at the head of the queue.
        while event.status == "failed" and self.waves.current and self.waves.current[0].loop is loop:
            self.frontier.remove(self.waves.current.popleft().id)
            loop.pending -= 1

    def _edge_taken(self, event: ev.EdgeTaken) -> None:
        edge, parent, child_id = self.program.edges[event.edge], self._just_settled, self.frontier.new_id()
        if not parent or (parent.id, parent.step.id, child_id) != (event.from_frame, edge.source, event.to_frame):
            raise BrokenLog(f"edge {event.edge} does not leave the frame that settled")
        step = self.program.steps[edge.target]
        self.waves.add(
            Frame(child_id, step, parent.table, route_key(parent.key, step.id), edge.source), parent.position
        )

    def _frontier_snapshot(self, event: ev.FrontierSnapshot) -> None:
        if event.unsettled:
            self._stall(event.unsettled)

    def _stall(self, ended: ev.Unsettled) -> None:
        frame = self.stalled[ended.frame] = self.in_flight.pop(ended.frame)
        frame.ended, frame.ended_at = ended, self.now
        if ended.error.sent_nothing:
            return
        if ended.status == "unknown":
            frame.unknowns += 1
            if frame.step.has_effect and not frame.doubt:
                seconds = 0 if ended.error is _DEATH else (self.now - frame.entered_at).total_seconds()
                frame.doubt = Doubt(ended.attempt, frame.entered_at, seconds)
        elif frame.has_free_retry(ended.error):
            frame.free_retries += 1
        else:
            frame.failures += 1

    def _abort_requested(self, event: ev.AbortRequested) -> None:
        self.aborts.append(event)

    def _run_interrupted(self, event: ev.RunInterrupted) -> None:
        if event.kind == "process_death":
            self.takeovers_without_progress += 1
            for frame in list(self.in_flight.values()):
                self._stall(ev.Unsettled(frame.id, frame.attempt, "unknown", _DEATH))
        else:
            self.outcome, self.stop = OUTCOME[event.kind], event

    def _run_resumed(self, event: ev.RunResumed) -> None:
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
        if event.frame in self._written_off:
            written_off, last_attempt = self._written_off[event.frame]
            if event.attempt <= last_attempt:
                self.double_effects[event.frame] = written_off
        if frame := self.stalled.get(event.frame) or self.in_flight.get(event.frame):
            frame.late = Payload(event.value, event.spilled, event.artifacts)
            # The answer was given before this evidence came, and acting on it would repeat the effect.
            if frame.answer and frame.answer.verdict == "did_not_happen":
                frame.answer = None

    def _run_completed(self, event: ev.RunCompleted) -> None:
        if self.frontier.ranges() or self.barriers or self.failure:
            raise BrokenLog("the run had work left")
        self.outcome = "completed"


_FOLD: dict[type[ev.Event], Callable[[RunState, Any], None]] = {
    ev.RunStarted: RunState._run_started,
    ev.NodeEntered: RunState._node_entered,
    ev.NodeSettled: RunState._node_settled,
    ev.EdgeTaken: RunState._edge_taken,
    ev.FrontierSnapshot: RunState._frontier_snapshot,
    ev.AbortRequested: RunState._abort_requested,
    ev.RunInterrupted: RunState._run_interrupted,
    ev.RunResumed: RunState._run_resumed,
    ev.AnswerNeeded: RunState._answer_needed,
    ev.CallResolved: RunState._call_resolved,
    ev.LateResult: RunState._late_result,
    ev.RunCompleted: RunState._run_completed,
}
