"""A worker: it takes runs, drives (executes) them, and hands them over to other workers when it stops.

A *lease* is the sole right to drive a run, which is *due* while nobody holds one. A *sweep* searches the database for
due runs. A *slot* is one of a fixed number of places for a run or a call. A *journal* is a run's log with its state.
A lease's *holder* is a random name for this one taking of it, and a run's *author* is the account that wrote its plan.
"""

import logging
import secrets
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache
from django import db

from plangate.catalog.core.facts import Facts
from plangate.common.caches import on_erasure
from plangate.common.config import limits
from plangate.common.errors import Refusal
from plangate.common.limits import DEFAULT_CONCURRENCY, MIB
from plangate.plans.lifecycle import end_void_routines, expire_approvals
from plangate.runs import faults, presence, tasks
from plangate.runs.core.state import RunState
from plangate.runs.executor.driver import Driver
from plangate.runs.executor.duties import Duties
from plangate.runs.executor.previewer import Previewer
from plangate.runs.executor.skipped import SkippedRuns
from plangate.runs.executor.slots import CallSlots, Slots
from plangate.runs.executor.takeover import Takeover
from plangate.runs.executor.threads import Threads
from plangate.runs.journal import Journal
from plangate.runs.readiness import why_blocked
from plangate.runs.safeguards import safeguards_of
from plangate.runs.signals import sweeping
from plangate.runs.store.contract import DueRun, NewLease
from plangate.runs.store.pool import StorePool
from plangate.runs.store.sql import SqlStore

logger = logging.getLogger(__name__)

_CHECK_TIMERS_SECONDS = 0.05
_CHECK_LOGS_SECONDS = 0.25
_SWEEP_SECONDS = 0.5
_SWEEP_GAP_SECONDS = 0.02
"""While runs wait for a slot, each freed slot asks for a sweep. This is the least time between two."""
_EXPIRE_APPROVALS_SECONDS = 60
_STARVED_SECONDS = 1
"""If an author with no slot has waited this long, all workers are taken to be full, and another author yields one."""
_FEWEST_BATCHES_TO_CACHE = 50
_JOURNAL_CACHE_BYTES = 4 * MIB


class _Adopted(NamedTuple):
    """A run that a request in this process has started or resumed, with this worker's lease on it."""

    journal: Journal[RunState]
    holder: str
    author: int


def _estimated_bytes(journal: Journal[RunState]) -> int:
    """Roughly the memory that a journal takes. One that is larger than the cache takes all of it."""
    state = journal.state
    return min(20_000 + state.program.size + state.values.bytes_kept + 500 * len(state.parked), _JOURNAL_CACHE_BYTES)


class Worker:
    """Chooses which runs this process drives, gives each a `Driver`, and keeps their leases."""

    def __init__(
        self, lease_seconds: float, concurrency: int = DEFAULT_CONCURRENCY, queues: Collection[str] | None = None
    ) -> None:
        """It drives at most `concurrency` runs at once, from these queues, or with None from all."""
        self.name = f"plangate-{secrets.token_hex(4)}@{socket.gethostname()}"
        self.pool = tasks.Pool(concurrency, app=tasks.app)  # Celery's pool of threads, with one for each run
        self._lease_seconds, self._queues = lease_seconds, queues
        self._stores, self._threads = StorePool(lease_seconds), Threads("plangate-call")
        self._run_slots, self._call_slots = Slots(concurrency), CallSlots(limits().calls, limits().calls_by_tool)
        self.shared_with_lookups = self._call_slots, self._stores
        """The call slots and the connections, for the calls that this process makes outside any run (*look-ups*)."""
        # Makes the dry runs that approvers read.
        self.previewer = Previewer(
            lease_seconds,
            queues,
            self._stores,
            self._call_slots,
            lambda id_: self.pool.run(tasks.preview.name, [id_], self),
        )
        self._runs_changed = threading.Condition()
        """Guards the run slots, `_admitted`, `_taking`, `_drivers` and `_cached_journals`."""
        self._admitted: dict[int, int] = {}  # the runs that have a slot, each with its author
        self._taking: set[int] = set()  # the runs whose leases are being taken
        self._drivers: dict[int, Driver] = {}
        self._cached_journals: TTLCache[int, Journal[RunState]] = TTLCache(
            _JOURNAL_CACHE_BYTES, 300, getsizeof=_estimated_bytes
        )
        """The journals of a few waiting runs. A run that polls would otherwise read its whole log at every wake."""
        on_erasure(self._clear_journals)
        self._adopted: dict[int, _Adopted] = {}  # until their tasks begin
        self._skipped = SkippedRuns(self.name, queues, self._stores)
        """The due runs that it declines, and why: another queue, a tool that it lacks, or an unreadable log."""
        self._has_backlog = self._is_stopping = False  # A backlog is runs that wait for a slot.
        self._sweep_wanted = threading.Event()
        self._duties = Duties()  # periodic jobs, each on a thread
        self._last_report: tuple[float, presence.Report | None] = 0, None  # with its time

    def start(self) -> None:
        renewal_seconds = self._lease_seconds / 4
        # Report first, so that a worker which lacks a tool leaves such runs to this one.
        with suppress(db.Error):
            self._report()
        self._sweep_wanted.set()
        self._duties.every(_CHECK_TIMERS_SECONDS, self._check_timers)
        self._duties.every(renewal_seconds, self._renew_leases)
        self._duties.every(_CHECK_LOGS_SECONDS, self._check_logs)
        # After an outage every lease looks abandoned. Their holders get the time to renew them.
        self._duties.every(_SWEEP_GAP_SECONDS, self._wait_and_sweep, after_failure=renewal_seconds + _SWEEP_SECONDS)
        self._duties.every(_SWEEP_SECONDS, self._report)
        self._duties.every(_SWEEP_SECONDS, self.previewer.sweep)
        self._duties.every(_SWEEP_SECONDS, partial(sweeping.send, Worker, worker=self))
        self._duties.every(_EXPIRE_APPROVALS_SECONDS, expire_approvals)

    def stop(self, grace_seconds: float) -> None:
        """Starts no more steps, and hands each run over once its calls have ended. `grace_seconds` may be infinite."""
        deadline = time.monotonic() + grace_seconds

        def drain(until: float) -> None:
            seconds = min(until - time.monotonic(), threading.TIMEOUT_MAX / 2)
            self._runs_changed.wait_for(lambda: not (self._drivers or self._taking), seconds)

        self.previewer.stop()
        with self._runs_changed:
            # 1. Let the calls in flight finish.
            self._is_stopping = True
            for driver in self._drivers.values():
                driver.hand_over()
            if self._drivers:
                logger.info("Handing over %d runs; their calls have %g s to finish", len(self._drivers), grace_seconds)
            drain(deadline - min(grace_seconds / 3, 5))
            # 2. Ask the rest to stop, while there is still time to record how they end.
            for driver in self._drivers.values():
                driver.cancel_calls()
            drain(deadline)
        # 3. No run waits for a call that timed out, but its late result tells an admin what happened.
        self._threads.wait_until_idle(min(deadline - time.monotonic(), 60))
        # 4. Leave. The next worker treats calls that are still in flight as it would after a death.
        self._duties.stop(wake=self._sweep_wanted)
        with suppress(db.Error):
            for driver in self._all_drivers():
                SqlStore().release(driver.run_id, driver.holder)
            for run_id, adopted in self._adopted.copy().items():
                SqlStore().release(run_id, adopted.holder)
            presence.remove(self.name)
        self._stores.close()

    def wake(self, run_id: int) -> None:
        """Starts the `drive` task for a run in this worker's pool, and returns at once."""
        self.pool.run(tasks.drive.name, [run_id], self)

    def can_take_at_once(self, facts: Facts) -> bool:
        """Whether a run with these tools would probably not have to wait its turn here."""
        return not (self._is_stopping or self._has_backlog or self._skipped.why_not_served(facts))

    def new_lease(self) -> NewLease:
        return NewLease(secrets.token_hex(16), self._lease_seconds)

    def adopt(self, journal: Journal[RunState], holder: str, author: int) -> None:
        """Drives a run whose lease was committed for this worker. The journal is the worker's from now on."""
        faults.reach("after_take", journal.state.program.frozen.plan, [])
        self._adopted[journal.run_id] = _Adopted(journal, holder, author)
        self.wake(journal.run_id)

    def drive(self, run_id: int) -> None:
        """Drives the run until it stops. Returns at once if it can't take the run now."""
        adopted = self._adopted.pop(run_id, None)
        if driver := self._new_driver(run_id, adopted):
            driver.drive()
        elif adopted:
            with suppress(db.Error):  # If this fails, the lease runs out by itself.
                self._stores.with_store(lambda store: store.release(run_id, adopted.holder))
            self._sweep_wanted.set()

    def _new_driver(self, run_id: int, adopted: _Adopted | None) -> Driver | None:
        with self._runs_changed:
            if driver := self._drivers.get(run_id):
                driver.read_log()
                return None
            if self._is_stopping or run_id in self._taking:
                return None
            if run_id not in self._admitted and (self._has_backlog or len(self._taking) >= self._run_slots.size):
                self._sweep_wanted.set()  # The sweep knows whose turn it is.
                return None
            self._taking.add(run_id)
        try:
            driver = self._take(run_id, adopted)
        except db.Error as error:
            logger.warning("A sweep will take the run once the database answers: %s", error, extra={"run": run_id})
        except Refusal as refusal:
            logger.error("%s %s", refusal.message, refusal.fix, extra={"run": run_id})
            self._skipped.flag_unreadable(run_id)
        except Exception:
            logger.exception("The run could not be taken", extra={"run": run_id})
            self._skipped.flag_unreadable(run_id)
        finally:
            with self._runs_changed:
                self._taking.remove(run_id)
                self._runs_changed.notify_all()
                if not driver:
                    self._free_slot(run_id)
        return driver

    def _take(self, run_id: int, adopted: _Adopted | None) -> Driver | None:
        # 1. Get a slot, unless the sweep has reserved one.
        if run_id not in self._admitted:
            due = [DueRun(run_id, adopted.author, 0)] if adopted else self._stores.with_store(lambda it: it.due(run_id))
            with self._runs_changed:
                if not (due and self._admit(due[0])):
                    return None
        # 2. Read the log, and leave the run to another worker if that is better placed.
        with self._runs_changed:
            cached = self._cached_journals.pop(run_id, None)
        found = adopted or self._stores.with_store(partial(Takeover.prepare, run_id=run_id, journal=cached))
        if not found:
            return None
        state = found.journal.state
        # A routine is a plan that was approved for many runs. If that approval has lapsed, ending the routine cancels
        # this run. The request that has only just started a run has checked this already.
        routine = None if adopted and found.journal.head.batch == 1 else state.program.frozen.routine
        if routine and not state.aborts and self._stores.with_orm(partial(end_void_routines, only=routine.id)):
            return None
        # A run that is being aborted calls nothing more, so any worker can stop it.
        if not state.aborts and self._skipped.declines_queue(run_id, state.program.frozen.facts):
            return None
        blocker = None if state.is_crash_looping else why_blocked(state)
        if not state.aborts and self._skipped.declines_tool(run_id, state.program.frozen.facts, blocker):
            return None
        safeguards = safeguards_of(state, self._stores)
        # 3. Take the lease.
        holder, seconds = adopted.holder if adopted else self.new_lease().holder, self._lease_seconds
        if isinstance(found, Takeover) and not self._stores.with_store(
            lambda store: found.commit(store, holder, seconds)
        ):
            return None
        self._skipped.forget(run_id)
        author, on_end = self._admitted[run_id], partial(self._free_slot, run_id)
        driver = Driver(
            found.journal, holder, author, safeguards, blocker, self._stores, self._threads, self._call_slots, on_end
        )
        with self._runs_changed:
            self._drivers[run_id] = driver
            if self._is_stopping:
                driver.hand_over()
        return driver

    def _admit(self, run: DueRun) -> bool:
        if not self._run_slots.has_room(run.author):
            self._has_backlog = True
            return False
        self._run_slots.take(run.author)
        self._admitted[run.id] = run.author
        return True

    def _free_slot(self, run_id: int, waiting_journal: Journal[RunState] | None = None) -> None:
        with self._runs_changed:
            if waiting_journal and waiting_journal.head.batch >= _FEWEST_BATCHES_TO_CACHE:
                self._cached_journals[run_id] = waiting_journal
            self._drivers.pop(run_id, None)
            if run_id in self._admitted:
                self._run_slots.release(self._admitted.pop(run_id))
                if self._has_backlog:
                    self._sweep_wanted.set()
            self._runs_changed.notify_all()

    def _clear_journals(self) -> None:
        with self._runs_changed:
            self._cached_journals.clear()

    def sweep(self) -> None:
        """Takes the runs that wait for a slot, those whose Celery task was lost, and those whose worker died."""
        due = self._skipped.to_try(SqlStore().due())
        with self._runs_changed:
            if self._is_stopping:
                return
            self._cached_journals.expire()
            self._admit_fairly([run for run in due if not (run.id in self._admitted or run.id in self._taking)])
            admitted = [run_id for run_id in self._admitted if not (run_id in self._drivers or run_id in self._taking)]
        for run_id in {*admitted, *self._adopted.copy()}:
            self.wake(run_id)

    def _admit_fairly(self, due: list[DueRun]) -> None:
        """Each free slot goes to the author who holds the fewest, for their first run in `due`."""
        by_author: dict[int, deque[DueRun]] = defaultdict(deque)
        for run in due:
            by_author[run.author].append(run)
        self._has_backlog = False
        while by_author:
            runs = by_author[author := min(by_author, key=self._run_slots.rank)]
            if not self._admit(runs[0]):
                break
            runs.popleft()
            if not runs:
                del by_author[author]
        held = self._run_slots.held
        # A run that was declined before is waiting for another worker, not for a slot here.
        waiting = (run for author, runs in by_author.items() if not held[author] for run in runs)
        if any(run.seconds > _STARVED_SECONDS and run.id not in self._skipped for run in waiting):
            self._make_room()

    def _make_room(self) -> None:
        """Hands over one run of an author who has several. It stops between two calls, and waits its turn again."""
        held = self._run_slots.held
        drivers = [each for each in self._drivers.values() if held[each.author] > 1 and not each.is_handing_over]
        if drivers:
            min(drivers, key=lambda driver: (-held[driver.author], driver.calls_in_flight)).hand_over()

    def _wait_and_sweep(self) -> None:
        self._sweep_wanted.wait(_SWEEP_SECONDS - _SWEEP_GAP_SECONDS)
        self._sweep_wanted.clear()
        self.sweep()

    def _all_drivers(self) -> list[Driver]:
        return list(self._drivers.copy().values())

    def _check_timers(self) -> None:
        now = time.monotonic()
        for driver in self._all_drivers():
            driver.check_timers(now)

    def _renew_leases(self) -> None:
        self.previewer.renew_leases()
        if holders := {driver.run_id: driver.holder for driver in self._all_drivers()}:
            SqlStore().renew(holders, self._lease_seconds)

    def _check_logs(self) -> None:
        """Looks for batches that others have appended. This is how an abort reaches a long call."""
        if drivers := self._drivers.copy():
            for run_id, seq in SqlStore().newest(drivers).items():
                drivers[run_id].read_log(seq)

    def _report(self) -> None:
        """Stores this worker's report when it has changed, and often enough to count as alive."""
        report, now = self._call_slots.report(), time.monotonic()
        report.declined = self._skipped.by_reason()
        report.queues = None if self._queues is None else sorted(self._queues)
        report.failed_previews = sorted(self.previewer.failed.copy())
        alive_seconds = min(max(self._lease_seconds, 5), 15)
        if now > self._last_report[0] + alive_seconds / 4 or report != self._last_report[1]:
            presence.report(self.name, alive_seconds, report)
            self._last_report = now, report
