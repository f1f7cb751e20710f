"""The part of a worker that makes previews: the dry runs that show an approver which calls a plan would make.

A worker first takes a *lease*, an expiring claim on the plan's row. That only avoids duplicate work: whichever worker
finishes a preview first stores it. A plan's `digest` is the hash of its content.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta

from django import db
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans.models import Plan, PreviewState
from plangate.plans.previews import store_preview
from plangate.plans.selectors import frozen_facts
from plangate.runs import presence, tasks
from plangate.runs.executor.slots import CallSlots
from plangate.runs.previews import make_preview
from plangate.runs.store.pool import StorePool

logger = logging.getLogger(__name__)

_MAX_PREVIEWS = 12  # at once, in one worker
_MAX_PREVIEWS_PER_AUTHOR = 4
_WAIT_FOR_TOOLS_SECONDS = 5
"""A worker that lacks a tool makes the preview only once the others have had room for it this long."""
_RETRY_SECONDS = 60  # before a preview that raised an error is tried again


class Previewer:
    """Makes a worker's previews, a few at a time, and fewer for the plans of any one author."""

    def __init__(
        self,
        lease_seconds: float,
        queues: Collection[str] | None,
        stores: StorePool,
        slots: CallSlots,
        start_task: Callable[[str], None],
    ) -> None:
        """`start_task` must call `make` with the preview's id, on another thread.

        `queues` are the task queues that this worker serves, or None for all. `stores` are its pooled database
        connections, and `slots` limit its concurrent tool calls.
        """
        self._lease_seconds, self._queues, self._stores, self._slots = lease_seconds, queues, stores, slots
        self._start_task = start_task
        self._lock = threading.Lock()
        self._making: dict[str, int] = {}
        """The previews under way in this worker: preview id → the account id of the plan's author."""
        self._unwanted: set[str] = set()
        """The ids in `_making` that no plan waits for any more, say because the plan is a draft again."""
        self.failed: set[str] = set()
        """The ids of the previews that raised an error in this worker and are still pending."""
        self._open_since: dict[str, float] = {}
        """For each preview that nobody is making, since when the other workers have had room for it."""
        self._is_stopping = False

    def sweep(self) -> None:
        """Called periodically. Starts the previews that wait their turn, or whose task message or worker was lost."""
        making = self._making.copy()
        self._unwanted = making.keys() - _pending(*making).values_list("preview_id", flat=True)
        failed = self.failed.copy()
        self.failed -= failed.difference(_pending(*failed).values_list("preview_id", flat=True))
        # Sorted here, or SQLite might read all plans in the order of another index.
        waiting = sorted(_unleased().values_list("state_since", "preview_id", "author", "digest"))
        elsewhere, now = _leased_except(making) if waiting else {}, time.monotonic()
        self._open_since = {
            preview_id: self._open_since.get(preview_id, now)
            for _, preview_id, author, _ in waiting
            if _has_room(elsewhere, author)
        }
        for _, preview_id, author, digest in waiting:
            if _has_room(making, author) and self._serves_queues_of(digest):
                making[preview_id] = author
                self._start_task(preview_id)

    def renew_leases(self) -> None:
        with self._lock:
            making = [] if self._is_stopping else list(self._making)
        _set_lease(_pending(*making), self._lease_seconds)

    def stop(self) -> None:
        """Gives up its previews, so that another worker can begin them at once."""
        with self._lock:
            self._is_stopping, making = True, list(self._making)
        with suppress(db.Error):
            _set_lease(_pending(*making), 0)

    def make(self, preview_id: str) -> None:
        """Makes the preview and stores it. Returns at once if another worker has it, or this one can't take it."""
        plans = _unleased().filter(preview_id=preview_id).select_related("author")
        try:
            # On a pooled connection, since any number of task messages may come at once.
            if (plan := self._stores.with_orm(plans.first)) and self._reserve_place(plan):
                try:
                    self._make(plan)
                finally:
                    db.connection.close()
                    with self._lock:
                        del self._making[preview_id]
        except db.Error as error:
            logger.warning("A sweep will make the preview once the database answers: %s", error)

    def _make(self, plan: Plan) -> None:
        preview_id = plan.preview_id
        try:
            if not self._serves_queues_of(plan.digest) or self._should_leave_to_others(plan):
                return
            if not _set_lease(_unleased().filter(preview_id=preview_id), self._lease_seconds):
                return
            if preview := make_preview(
                plan, self._stores, self._slots, lambda: not (self._is_stopping or preview_id in self._unwanted)
            ):
                store_preview(plan, preview_id, preview)
        except db.Error:
            raise
        except Exception as error:
            if _set_lease(_pending(preview_id), _RETRY_SECONDS):  # Otherwise no plan waits for it any more.
                self.failed.add(preview_id)
                logger.error("The preview of %s failed: %s", plan.pk, error, exc_info=not isinstance(error, Refusal))

    def _reserve_place(self, plan: Plan) -> bool:
        """Adds the plan's preview to `_making`. False if it is there already, or the worker is full or stopping."""
        with self._lock:
            if self._is_stopping or plan.preview_id in self._making or not _has_room(self._making, plan.author_id):
                return False
            self._making[plan.preview_id] = plan.author_id
            return True

    def _should_leave_to_others(self, plan: Plan) -> bool:
        """Whether this worker lacks a tool that the preview may need, and another worker might have it."""
        if not catalog().changed(frozen_facts(plan.digest)) or len(presence.reports()) < 2:
            return False
        now = time.monotonic()
        return now - self._open_since.get(plan.preview_id, now) < _WAIT_FOR_TOOLS_SECONDS

    def _serves_queues_of(self, digest: str) -> bool:
        try:
            return self._queues is None or tasks.queues_for_preview(digest) <= set(self._queues)
        except Refusal:
            return True  # A damaged plan has no queue, so any worker takes it, and reports the error.


def _has_room(making: dict[str, int], author: int) -> bool:
    return len(making) < _MAX_PREVIEWS and list(making.values()).count(author) < _MAX_PREVIEWS_PER_AUTHOR


def _leased_except(preview_ids: Collection[str]) -> dict[str, int]:
    """The other previews that are under way, each with its plan's author."""
    leased = Plan.objects.filter(preview_state=PreviewState.PENDING, preview_lease__gt=Now())
    return dict(leased.exclude(preview_id__in=list(preview_ids)).values_list("preview_id", "author"))


def _pending(*preview_ids: str) -> QuerySet[Plan]:
    return Plan.objects.filter(preview_state=PreviewState.PENDING, preview_id__in=preview_ids)


def _unleased() -> QuerySet[Plan]:
    is_free = Q(preview_lease=None) | Q(preview_lease__lte=Now())
    return Plan.objects.filter(is_free, preview_state=PreviewState.PENDING)


def _set_lease(plans: QuerySet[Plan], seconds: float) -> int:
    """Makes these plans' leases end `seconds` from now, and returns how many plans that was."""
    return plans.update(preview_lease=Now() + timedelta(seconds=seconds))
