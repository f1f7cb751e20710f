"""Drives one run, for as long as this worker holds its lease.

Work is done in turns, one at a time. The thread whose call has just ended takes a turn: it commits that result, with
any others that are waiting and the start of whatever can run next, and then makes one of the new calls itself. So a
chain costs one commit a step and no switch of threads, and calls that end together share a commit.

A *lease* is the sole right to drive a run. A call is *entered* once its start is in the log, and a *slot* is one of the
worker's places for a call. A *frame* is one execution of a node, and is *parked* while it waits for a time or a person.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from plangate.common.errors import Refusal
from plangate.runs import faults
from plangate.runs.artifacts.storage import ResolverStore
from plangate.runs.core.doubt import after_late_result
from plangate.runs.core.events import FrontierSnapshot, NodeParked
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.program import Step
from plangate.runs.core.scheduler import AttemptResult, Decision, Invocation, Scheduler
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked
from plangate.runs.executor.invoking import attempt, ensure_tool_unchanged, idempotency_hours, not_started, timed_out
from plangate.runs.executor.pauses import Pauses, running_attempts
from plangate.runs.executor.slots import CallSlots
from plangate.runs.executor.threads import Threads
from plangate.runs.journal import Journal, append_transaction, needs_person
from plangate.runs.offloading import evaluate_in_child
from plangate.runs.signals import calls_held, ended_after_erasure, run_stopped
from plangate.runs.store.contract import Conflict, NewLease, RunStore
from plangate.runs.store.pool import StorePool
from plangate.toolkit import CallContext

logger = logging.getLogger(__name__)

_SLOW_COMMIT_SECONDS = 0.25
SHORTEST_SLEEP_SECONDS = 1.0
"""A run that only waits leaves its worker, unless its wait ends sooner than this."""


class _ActiveCall(Struct, frozen=True):
    """A call in flight. It holds one of the worker's call slots."""

    invocation: Invocation
    ctx: CallContext
    deadline: float


class Driver:
    """Makes one run's calls and commits its batches.

    `on_end` is called once the run has stopped or left. If it left only to wait, `on_end` gets its journal.
    """

    def __init__(
        self,
        journal: Journal[RunState],
        holder: str,
        author: int,
        safeguards: Safeguards,
        blocker: RunBlocked | None,
        stores: StorePool,
        threads: Threads,
        slots: CallSlots,
        on_end: Callable[[Journal[RunState] | None], None],
    ) -> None:
        """`holder` is the name on the lease, and `author` the account whose share of the call slots the run uses.

        `safeguards` say which calls reuse a result or wait for a person, and `blocker` why the run can't go on.
        """
        self.holder, self.run_id, self.plan_id = holder, journal.run_id, journal.state.program.frozen.plan
        self.author, self._safeguards = author, safeguards
        self._journal, self._epoch = journal, journal.head.epoch  # The epoch rises when the run is taken from here.
        self._stores, self._threads, self._slots, self._on_end = stores, threads, slots, on_end
        self._scheduler = self._new_scheduler()
        self._scheduler.blocker = blocker
        self._late_journal: Journal[RunState] | None = None
        """The log as last read for recording results that came after the run had left this driver."""
        self._log = logging.LoggerAdapter(logger, {"plan": self.plan_id, "run": self.run_id})

        self._active_calls: dict[tuple[int, int], _ActiveCall] = {}
        """By frame and attempt. A call's thread and its timeout race to pop it, and the winner records the result."""
        self._results: deque[AttemptResult] = deque()
        """The results of attempts that have ended, which the next turn commits."""
        self._awaiting_thread: deque[Invocation] = deque()
        """Calls that were entered, and for which no thread could be started."""
        self._granted_slots: deque[str] = deque()
        """Call slots that were handed to this run while it waited, each by the name of its tool."""
        self._reserved_slots: list[str] = []
        """The slots that the present turn has taken, and has not yet given to a call."""
        self._retry_pauses = Pauses()
        self._wake_at = math.inf
        """When the next parked frame is due, by the monotonic clock."""
        self._turn_lock = threading.Lock()
        self._wants_turn = self._must_read_log = self.is_handing_over = self._has_ended = False
        self._end_event = threading.Event()

    @property
    def calls_in_flight(self) -> int:
        return len(self._active_calls)

    def drive(self) -> None:
        """Returns once the run has stopped or left this worker. Calls are made on other threads, since one may hang."""
        self._request_turn()
        self._end_event.wait()

    def _request_turn(self) -> None:
        """Asks for a turn, and does not wait for it."""
        self._wants_turn = True
        with suppress(RuntimeError):  # no thread could be started, so `check_timers` asks again
            self._threads.submit(self._work)

    def read_log(self, last_batch_seq: int | None = None) -> None:
        """Asks for a turn that reads what others may have appended: an abort, a late result, or a takeover."""
        if last_batch_seq is None or last_batch_seq > self._journal.head.seq:
            self._must_read_log = True
            self._request_turn()

    def hand_over(self) -> None:
        """Starts no more calls, and gives up the lease once the calls in flight are recorded."""
        self.is_handing_over = True
        self._request_turn()

    def cancel_calls(self) -> None:
        for active in self._active_calls.copy().values():
            active.ctx.cancelled.set()

    def check_timers(self, now: float) -> None:
        """Times out overdue calls, and asks for a turn if a wait or a pause between attempts has ended."""
        is_due = (self._wants_turn or self._awaiting_thread) and not self._turn_lock.locked()
        for key, active in self._active_calls.copy().items():
            if active.deadline <= now and self._active_calls.pop(key, None) is not None:
                active.ctx.cancelled.set()
                self._slots.mark_overdue(active.invocation.step.slot_name)
                self._results.append(timed_out(active.invocation))
                is_due = True
        if self._retry_pauses.any_ended(now) or is_due or self._wake_at <= now:
            self._request_turn()

    def _work(self, active: _ActiveCall | None = None) -> None:
        """Takes turns and makes calls on this thread, until there is no call left for it."""
        active = active or self._take_turns()
        while active:
            call = active.invocation
            running_attempts.add((call.key, call.attempt))
            began = time.monotonic()
            result = attempt(call, active.ctx)
            running_attempts.discard((call.key, call.attempt))
            is_late = self._active_calls.pop((call.frame, call.attempt), None) is None
            self._results.append(replace(result, source="late call") if is_late else result)
            self._slots.release(self.author, call.step.slot_name, time.monotonic() - began, was_overdue=is_late)
            active = self._take_turns()

    def _take_turns(self) -> _ActiveCall | None:
        """Gives a call for this thread to make. If another thread is taking a turn, that one takes the next too."""
        self._wants_turn = True
        calls_to_make: list[_ActiveCall] = []
        while self._wants_turn and self._turn_lock.acquire(blocking=False):
            self._wants_turn = False
            results = [self._results.popleft() for _ in range(len(self._results))]
            try:
                self._dispatch(calls_to_make)
                calls_to_make = self._turn(results)
            except BaseException:
                calls_to_make = []
                self._give_up(results)
            finally:
                while self._reserved_slots:
                    self._slots.release(self.author, self._reserved_slots.pop())
                self._turn_lock.release()
        self._dispatch(calls_to_make[:-1])
        return calls_to_make[-1] if calls_to_make else None

    def _dispatch(self, calls_to_make: list[_ActiveCall]) -> None:
        """Gives each call a thread. Any that gets none waits for a later turn, and its timeout does not begin."""
        for index, active in enumerate(calls_to_make):
            try:
                self._threads.submit(partial(self._work, active))
            except RuntimeError:
                for call in (each.invocation for each in calls_to_make[index:]):
                    is_waiting = self._active_calls.pop((call.frame, call.attempt), None) is not None
                    self._slots.release(self.author, call.step.slot_name, was_overdue=not is_waiting)
                    if is_waiting:
                        self._awaiting_thread.append(call)
                return

    def _turn(self, results: list[AttemptResult]) -> list[_ActiveCall]:
        """Commits one batch, and gives the calls that it entered."""
        while self._granted_slots:
            self._reserved_slots.append(self._granted_slots.popleft())
        if self._must_read_log:
            self._catch_up()
        began = time.monotonic()
        decision = self._commit_next(results)
        if decision is None:
            # A timeout is only this driver's guess. The call's own result may still come, and that is the evidence.
            if late := [result for result in results if result.source != "timeout"]:
                self._stores.retry_on_db_error(partial(self._record_late, late))
            return []
        now, state = time.monotonic(), self._journal.state
        if state.outcome != "running":
            self._announce_stop()
        elif now - began > _SLOW_COMMIT_SECONDS:
            # If the lease was lost meanwhile, don't start these calls. Its new holder treats their outcome as unknown.
            self._catch_up()
        if self.is_handing_over and not (self._has_ended or state.in_flight):
            self._stores.retry_on_db_error(lambda store: store.release(self.run_id, self.holder))
            self._end()
        if self._has_ended:
            return []
        if decision.has_more:
            self._wants_turn = True
        calls = self._still_to_start(decision) + decision.invocations if self._awaiting_thread else decision.invocations
        calls_to_make = [self._begin_call(call, now) for call in calls]
        if state.aborts:
            self.cancel_calls()
        return calls_to_make

    def _still_to_start(self, decision: Decision) -> list[Invocation]:
        """The entered calls that got no thread before. A run that is stopping records that they were never sent."""
        calls = [self._awaiting_thread.popleft() for _ in range(len(self._awaiting_thread))]
        if self._journal.state.aborts or self.is_handing_over:
            self._results.extend(map(not_started, calls))
            self._wants_turn = True
            return []
        ready: list[Invocation] = []
        spare = self._reserved_slots.copy()
        for call in decision.invocations:
            spare.remove(call.step.slot_name)
        for call in calls:
            (ready if self._reserve_slot(spare, call.step) else self._awaiting_thread).append(call)
        return ready

    def _reserve_slot(self, spare: list[str], step: Step) -> bool:
        """Whether the step's call may be made now. `spare` are the reserved slots that no call has claimed yet."""
        if (tool := step.slot_name) in spare:
            spare.remove(tool)
        elif self._slots.acquire(self.author, tool, self.run_id, self._on_grant):
            self._reserved_slots.append(tool)
        else:
            return False
        return True

    def _on_grant(self, tool: str) -> None:
        self._granted_slots.append(tool)
        self._request_turn()

    def _commit_next(self, results: list[AttemptResult]) -> Decision | None:
        """Decides the next batch and commits it. None if the run is no longer this driver's."""
        while not self._has_ended:
            self._journal.state.now = timezone.now()
            may_call = partial(self._reserve_slot, self._reserved_slots.copy())
            decision = self._scheduler.decide(
                results, is_paused=self._retry_pauses.is_paused, may_call=may_call, enter=not self.is_handing_over
            )
            sleep_seconds = self._schedule_wake(decision)
            if not decision.events:
                return decision
            faults.reach("before_commit", self.plan_id, decision.events)
            # A lease with no holder keeps every worker off the run until its wait ends.
            batch = self._journal.prepare(decision.events, lease=NewLease("", sleep_seconds) if sleep_seconds else None)
            try:
                self._journal.commit_with_others(self._stores, batch)
            except Conflict:
                self._reload_state()
                continue
            faults.reach("after_commit", self.plan_id, decision.events)
            if self._journal.state.held:
                self._announce_held_calls(decision)
            if sleep_seconds:
                self._end(self._journal)
            return decision
        return None

    def _schedule_wake(self, decision: Decision) -> float | None:
        """Notes when the next wait ends. Gives the seconds until then, if the run is to leave this worker meanwhile.

        The lease is given up in a batch's commit, so an answer that was appended meanwhile conflicts and is not missed.
        """
        state, self._wake_at = self._journal.state, math.inf
        if not (state.parked and (first := state.next_to_wake()) and first.until and first.until > state.now):
            return None  # An overdue frame is kept back by `max_parallel`, until a call ends and takes a turn.
        seconds = (first.until - timezone.now()).total_seconds()
        if seconds < SHORTEST_SLEEP_SECONDS or not state.only_waits:
            self._wake_at = time.monotonic() + seconds
            return None
        if not decision.events:
            decision.events.append(snapshot := FrontierSnapshot(state.frontier.ranges()))
            state.apply(snapshot)
        return seconds

    def _reload_state(self) -> None:
        """The state has applied events that did not commit, so it is built again from the log."""
        blocker, self._journal = self._scheduler.blocker, Journal(self.run_id, RunState)
        self._catch_up()
        self._scheduler = self._new_scheduler()
        self._scheduler.blocker = blocker

    def _new_scheduler(self) -> Scheduler:
        self._journal.read_values_through(self._stores.retry_on_db_error)
        # A hand-over interrupts the wait for a heavy expression, so that results are committed before the worker exits.
        offload = partial(evaluate_in_child, should_defer=lambda: self.is_handing_over and self._wants_turn)
        artifacts = ResolverStore(self.plan_id)
        return Scheduler(
            self._journal.state, artifacts, ensure_tool_unchanged, idempotency_hours, offload, self._safeguards
        )

    def _catch_up(self) -> None:
        self._must_read_log = False
        if not self._has_ended and self._stores.retry_on_db_error(self._journal.catch_up).head.epoch != self._epoch:
            self._log.info("The run was stopped or taken over from outside")
            self._end()

    def _begin_call(self, call: Invocation, now: float) -> _ActiveCall:
        self._reserved_slots.remove(call.step.slot_name)
        ctx = CallContext(self.plan_id, call.step.id, call.attempt, call.key, call.step.timeout)
        active = self._active_calls[call.frame, call.attempt] = _ActiveCall(call, ctx, now + call.step.timeout)
        return active

    def _record_late(self, results: list[AttemptResult], store: RunStore) -> None:
        """Appends the results of calls that ended after the run had left this driver."""
        # After a failure its state may hold events that did not commit, so it is kept only after a success.
        journal, self._late_journal = self._late_journal or Journal(self.run_id, RunState), None
        try:
            with append_transaction(store, journal) as pending:
                for result in results:
                    pending.add(late := result.as_late())
                    if question := after_late_result(pending.state, late):
                        pending.add(question)
            self._late_journal = journal
        except Refusal as refusal:
            if refusal.code != "erased":
                raise
            self._log.warning("A call ended after its plan was erased, so its result is dropped")
            with store.as_default_connection():
                stored = [handle for result in results for handle in result.result.handles]
                ended_after_erasure.send(Driver, plan_id=self.plan_id, artifacts=stored)

    def _announce_stop(self) -> None:
        state = self._journal.state
        kind = state.stop.kind if state.stop else None
        self._end()
        run_stopped.send_robust(
            Driver, plan_id=self.plan_id, outcome=state.outcome, kind=kind, needs_person=needs_person(state)
        )
        self._log.info("The run %s", f"is {state.outcome}: {kind}" if kind else "completed")

    def _announce_held_calls(self, decision: Decision) -> None:
        """Signals the calls that have begun to wait for a person."""
        state = self._journal.state
        frames = [event.frame for event in decision.events if isinstance(event, NodeParked) and event.why]
        if frames and not state.is_over:
            calls_held.send_robust(Driver, plan_id=self.plan_id, frames=frames)

    def _give_up(self, results: list[AttemptResult]) -> None:
        """Leaves the run after an error. Its lease runs out, and one more turn keeps these results as late results."""
        self._log.exception("The run is left for a takeover")
        if not self._has_ended:
            self._end()
            self._results.extend(results)
            self._wants_turn = True

    def _end(self, waiting_journal: Journal[RunState] | None = None) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.cancel_calls()
            self._slots.stop_waiting(self.run_id)
            self._on_end(waiting_journal)
            self._end_event.set()
