"""One process's share of the runs: it takes those that are due, keeps their leases, and hands them over at the end."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from django import db

from plangate.common.errors import Refusal
from plangate.plans.lifecycle import expire_approvals
from plangate.runs import presence
from plangate.runs.executor.driver import Driver
from plangate.runs.executor.takeover import take_lease
from plangate.runs.executor.threads import Threads
from plangate.runs.store.pool import StorePool
from plangate.runs.store.sql import SqlStore

logger = logging.getLogger(__name__)

MOST_RUNS = 1000
"""More wait their turn, or go to another worker."""

_TICK_SECONDS = 0.05
_WATCH_SECONDS = 0.25
_SWEEP_SECONDS = 0.5
_EXPIRY_SECONDS = 60
_UNREADABLE_SECONDS = 60


class Worker:
    def __init__(self, lease_seconds: float) -> None:
        self._name, self._lease_seconds = secrets.token_hex(8), lease_seconds
        self._stores, self._threads = StorePool(lease_seconds), Threads()
        self._drivers: dict[int, Driver] = {}
        self._taking: set[int] = set()
        self._unreadable: dict[int, float] = {}
        self._changed = threading.Condition()
        self._is_stopping = False
        self._stopped = threading.Event()
        self._duties: list[threading.Thread] = []
        self._renewal_seconds = lease_seconds / 4

    def start(self) -> None:
        # Each duty has a thread, so that one which waits for the database delays no timeout and no heartbeat.
        self._every(_TICK_SECONDS, self._tick)
        self._every(self._renewal_seconds, self._renew)
        self._every(_WATCH_SECONDS, self._watch)
        # After an outage every lease looks abandoned. Their holders get the time to renew them.
        self._every(_SWEEP_SECONDS, self.sweep, after_failure=self._renewal_seconds + _SWEEP_SECONDS)
        self._every(presence.REPORT_SECONDS, partial(presence.report, self._name))
        self._every(_EXPIRY_SECONDS, expire_approvals)

    def stop(self, grace_seconds: float) -> None:
        """Calls that outlast the grace period are left to the next worker, as calls in flight at a death."""
        deadline = time.monotonic() + grace_seconds
        with self._changed:
            self._is_stopping = True
            for driver in self._drivers.values():
                driver.hand_over()
            if self._drivers:
                logger.info("Handing over %d runs; their calls have %g s to finish", len(self._drivers), grace_seconds)
            self._changed.wait_for(lambda: not (self._drivers or self._taking), grace_seconds)
        # A call that timed out has no run waiting for it, but its late result tells an admin what happened.
        self._threads.wait_until_idle(deadline - time.monotonic())
        self._stopped.set()
        for duty in self._duties:
            duty.join(1)
        with suppress(db.Error):
            for driver in self._driving():
                SqlStore().release(driver.run_id, driver.holder)
            presence.leave(self._name)
        self._stores.close()

    def wake(self, run_id: int) -> None:
        """Returns at once. A wake-up may be lost, late or repeated: only the lease decides who runs."""
        with self._changed:
            if driver := self._drivers.get(run_id):
                driver.read_log()
            elif not (self._is_stopping or run_id in self._taking or self._is_full()):
                with suppress(RuntimeError):  # no thread could be started, so the sweep asks again
                    self._threads.submit(partial(self._take_and_drive, run_id))
                    self._taking.add(run_id)

    def _is_full(self) -> bool:
        return len(self._drivers) + len(self._taking) >= MOST_RUNS

    def _take_and_drive(self, run_id: int) -> None:
        driver = None
        try:
            driver = self._take(run_id)
        except db.Error as error:
            logger.warning("A sweep will take the run once the database answers: %s", error, extra={"run": run_id})
        except Refusal as refusal:
            logger.error("%s %s", refusal.message, refusal.fix, extra={"run": run_id})
            self._flag_unreadable(run_id)
        except Exception:
            logger.exception("The run could not be taken", extra={"run": run_id})
            self._flag_unreadable(run_id)
        finally:
            with self._changed:
                self._taking.remove(run_id)
                self._changed.notify_all()
        if driver:
            driver.work()

    def _flag_unreadable(self, run_id: int) -> None:
        """The sweep leaves it alone for a while, and then sees whether it has been mended."""
        self._unreadable[run_id] = time.monotonic() + _UNREADABLE_SECONDS
        with suppress(db.Error):
            self._stores.once(lambda store: store.flag_unreadable(run_id, datetime.now(UTC)))

    def sweep(self) -> None:
        """Finds the runs whose wake-up was lost, and those whose worker died."""
        for run_id in SqlStore().due(MOST_RUNS):
            if run_id not in self._drivers and self._unreadable.get(run_id, 0) <= time.monotonic():
                self.wake(run_id)

    def _take(self, run_id: int) -> Driver | None:
        holder = secrets.token_hex(16)
        if not (journal := self._stores.once(lambda store: take_lease(store, run_id, holder, self._lease_seconds))):
            return None
        driver = Driver(journal, holder, self._stores, self._threads, partial(self._forget, run_id))
        with self._changed:
            self._drivers[run_id] = driver
            if self._is_stopping:
                driver.hand_over()
        return driver

    def _forget(self, run_id: int) -> None:
        with self._changed:
            del self._drivers[run_id]
            self._changed.notify_all()

    def _driving(self) -> list[Driver]:
        return list(self._drivers.copy().values())

    def _tick(self) -> None:
        now = time.monotonic()
        for driver in self._driving():
            driver.tick(now)

    def _renew(self) -> None:
        if holders := {driver.run_id: driver.holder for driver in self._driving()}:
            SqlStore().renew(holders, self._lease_seconds)

    def _watch(self) -> None:
        """This is how an abort reaches a long call."""
        if drivers := self._drivers.copy():
            for run_id, seq in SqlStore().newest(drivers).items():
                drivers[run_id].read_log(seq)

    def _every(self, seconds: float, duty: Callable[[], object], after_failure: float = _WATCH_SECONDS) -> None:
        def keep_at_it() -> None:
            pause, was_failing = 0.0, False
            while not self._stopped.wait(pause):
                try:
                    if was_failing:
                        db.connection.ensure_connection()
                        was_failing, pause = False, after_failure
                        continue
                    duty()
                    pause = seconds
                except Exception as error:
                    if not was_failing:
                        logger.warning("A worker's duty failed: %s", error, exc_info=not isinstance(error, db.Error))
                    db.connections.close_all()
                    was_failing, pause = True, _WATCH_SECONDS
            db.connections.close_all()

        self._duties.append(threading.Thread(target=keep_at_it, name="plangate-duty", daemon=True))
        self._duties[-1].start()
