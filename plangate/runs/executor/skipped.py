"""Tracks the runs that a worker skips for a while, leaving them to other workers.

The worker *declines* a run if it lacks one of the run's tools, or does not serve a task queue that a tool needs. It
also skips a run whose log it can't read. `Facts` are the definitions of the tools and models that a run uses.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from django import db

from plangate.catalog.core.facts import Facts
from plangate.runs import presence, tasks
from plangate.runs.core.stops import RunBlocked
from plangate.runs.store.contract import DueRun
from plangate.runs.store.pool import StorePool

_SKIP_UNREADABLE_SECONDS = 60
_SKIP_DECLINED_SECONDS = 10


class _Skip(NamedTuple):
    until: float  # by the monotonic clock
    why_declined: str = ""  # empty if the run was skipped as unreadable
    queues: dict[str, str] | None = None  # those that the run needs, if it was declined for lack of a tool


class SkippedRuns:
    """Decides which runs one worker declines, and remembers them so that it does not try them again at once."""

    def __init__(self, worker_name: str, queues: Collection[str] | None, stores: StorePool) -> None:
        self._worker_name, self._queues, self._stores = worker_name, queues, stores
        self._skips: dict[int, _Skip] = {}

    def __contains__(self, run_id: int) -> bool:
        return run_id in self._skips

    def forget(self, run_id: int) -> None:
        self._skips.pop(run_id, None)

    def why_not_served(self, facts: Facts) -> str:
        """A sentence that names the queues which these tools need. Empty if the worker serves them all."""
        return presence.why_not_served(tasks.queues_for_run(facts), self._queues)

    def declines_queue(self, run_id: int, facts: Facts) -> bool:
        """Declines the run, and returns True, if it needs a queue that the worker does not serve."""
        if why := self.why_not_served(facts):
            self._skips[run_id] = _Skip(time.monotonic() + _SKIP_DECLINED_SECONDS, why)
        return bool(why)

    def declines_tool(self, run_id: int, facts: Facts, blocker: RunBlocked | None) -> bool:
        """Declines the run, and returns True, if `blocker` says that this worker lacks the approved tool.

        If every other worker of its queues has declined the run, this worker takes it, so that it halts and says why.
        """
        if not (blocker and blocker.kind == "tool_changed"):
            return False
        queues = tasks.queues_for_run(facts)
        if self._stores.with_orm(lambda: self._left_by_all_others({run_id: queues})):
            return False
        self._skips[run_id] = _Skip(time.monotonic() + _SKIP_DECLINED_SECONDS, blocker.message, queues)
        return True

    def flag_unreadable(self, run_id: int) -> None:
        self._skips[run_id] = _Skip(time.monotonic() + _SKIP_UNREADABLE_SECONDS)
        with suppress(db.Error):
            self._stores.with_store(lambda store: store.flag_unreadable(run_id, datetime.now(UTC)))

    def to_try(self, due: list[DueRun]) -> list[DueRun]:
        """Of the runs that wait for a worker (`due`), those not to skip now. Forgets runs that are not due.

        Those that were skipped before come last, or a long line of them would keep a small worker from all others.
        """
        skips, now = self._skips.copy(), time.monotonic()
        for run_id in skips.keys() - (run.id for run in due):
            self.forget(run_id)
        skipped = {run_id for run_id, skip in skips.items() if skip.until > now}
        if lacking_tools := {run_id: skip.queues for run_id, skip in skips.items() if skip.queues}:
            skipped -= self._left_by_all_others(lacking_tools)
        runs = (run for run in due if run.id not in skipped)
        return sorted(runs, key=lambda run: skips[run.id].until if run.id in skips else 0)

    def by_reason(self) -> dict[str, list[int]]:
        """The ids of the declined runs, grouped by the reason, which each run's web page shows."""
        declined: dict[str, list[int]] = {}
        for run_id, skip in sorted(self._skips.copy().items()):
            if skip.why_declined:
                declined.setdefault(skip.why_declined, []).append(run_id)
        return declined

    def _left_by_all_others(self, runs: dict[int, dict[str, str]]) -> set[int]:
        """Of these runs, each with its queues, those that every other worker has declined or does not serve."""
        left = set(runs)
        for name, report in presence.reports().items():
            if name != self._worker_name:
                undecided = left.difference(*report.declined.values())
                left -= {run_id for run_id in undecided if not presence.why_not_served(runs[run_id], report.queues)}
        return left
