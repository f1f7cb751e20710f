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
from plangate.catalog.registry import catalog
from plangate.runs import presence, tasks
from plangate.runs.core.stops import RunBlocked
from plangate.runs.store.contract import DueRun
from plangate.runs.store.pool import StorePool

_SKIP_UNREADABLE_SECONDS = 60
_SKIP_DECLINED_SECONDS = 10


class _Skip(NamedTuple):
    until: float  # by the monotonic clock
    why_declined: str = ""  # empty if the run was skipped as unreadable
    lacks_tool: bool = False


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
        """A sentence that names a queue which these tools need and the worker does not serve. Empty if none."""
        needed = catalog().queues(facts) or {tasks.DEFAULT_QUEUE: ""}  # by queue, a tool or model that needs it
        if self._queues is None or not (queue := min(needed.keys() - self._queues, default="")):
            return ""
        subject = f"`{needed[queue]}`" if needed[queue] else "It"
        return f"{subject} needs a worker that serves the queue `{queue}`."

    def declines_queue(self, run_id: int, facts: Facts) -> bool:
        """Declines the run, and returns True, if it needs a queue that the worker does not serve."""
        if why := self.why_not_served(facts):
            self._skips[run_id] = _Skip(time.monotonic() + _SKIP_DECLINED_SECONDS, why)
        return bool(why)

    def declines_tool(self, run_id: int, blocker: RunBlocked | None) -> bool:
        """Declines the run, and returns True, if `blocker` says that this worker lacks the approved tool.

        If every other worker has declined the run, this worker takes it, so that the run halts and says why.
        """
        if not (blocker and blocker.kind == "tool_changed"):
            return False
        if self._stores.with_orm(lambda: self._declined_by_all_others({run_id})):
            return False
        self._skips[run_id] = _Skip(time.monotonic() + _SKIP_DECLINED_SECONDS, blocker.message, lacks_tool=True)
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
        if lacking_tools := {run_id for run_id, skip in skips.items() if skip.lacks_tool}:
            skipped -= self._declined_by_all_others(lacking_tools)
        runs = (run for run in due if run.id not in skipped)
        return sorted(runs, key=lambda run: skips[run.id].until if run.id in skips else 0)

    def by_reason(self) -> dict[str, list[int]]:
        """The ids of the declined runs, grouped by the reason, which each run's web page shows."""
        declined: dict[str, list[int]] = {}
        for run_id, skip in sorted(self._skips.copy().items()):
            if skip.why_declined:
                declined.setdefault(skip.why_declined, []).append(run_id)
        return declined

    def _declined_by_all_others(self, runs: set[int]) -> set[int]:
        others = [report for name, report in presence.reports().items() if name != self._worker_name]
        return runs.intersection(*(set().union(*report.declined.values()) for report in others))
