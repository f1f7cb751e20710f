"""The part of a worker that makes previews: the dry runs that show an approver which calls a plan would make.

It takes a lease on the plan's row first. That only saves work: whichever worker finishes a preview first stores it.
"""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta

from django import db
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans.models import Plan, PreviewState
from plangate.plans.previews import store_preview
from plangate.plans.selectors import frozen_facts, log_of
from plangate.runs import presence, tasks
from plangate.runs.executor.slots import CallSlots
from plangate.runs.previews import make_preview
from plangate.runs.store.pool import StorePool

logger = logging.getLogger(__name__)

_MAX_PREVIEWS = 12
_MAX_PREVIEWS_PER_AUTHOR = 4
_WAIT_FOR_TOOLS = timedelta(seconds=5)
"""For this long a worker that lacks a tool leaves the preview to others. Then the calls to that tool fail."""
_RETRY_SECONDS = 60


class Previewer:
    """Makes a worker's previews, a few at a time and fewer for any one author."""

    def __init__(
        self,
        lease_seconds: float,
        queues: Collection[str] | None,
        stores: StorePool,
        slots: CallSlots,
        start_task: Callable[[str], None],
    ) -> None:
        """`start_task` must call `make` with the preview's id, on another thread. `queues` is None for all."""
        self._lease_seconds, self._queues, self._stores, self._slots = lease_seconds, queues, stores, slots
        self._start_task = start_task
        self._lock = threading.Lock()
        self._making: dict[str, int] = {}
        """The author of each preview that is under way here."""
        self._unwanted: set[str] = set()
        """Those of them whose plan has since been unfrozen, or has got a newer one."""
        self.failed: set[str] = set()
        """The pending previews that ended in an error here."""
        self._is_stopping = False

    def sweep(self) -> None:
        """Starts the previews that wait their turn, whose message was lost, or whose worker died."""
        making = self._making.copy()
        self._unwanted = making.keys() - _pending(*making).values_list("preview_id", flat=True)
        failed = self.failed.copy()
        self.failed -= failed.difference(_pending(*failed).values_list("preview_id", flat=True))
        # Sorted here, or SQLite might read all plans in the order of another index.
        for _, preview_id, author, digest in sorted(
            _unleased().values_list("state_since", "preview_id", "author", "digest")
        ):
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
        """Makes the preview and stores it. Returns at once if another worker has it, or is better placed."""
        plans = _unleased().filter(preview_id=preview_id).select_related("author")
        try:
            # On a shared connection, since any number of messages may come at once.
            if (plan := self._stores.with_orm(plans.first)) and self._admit(plan):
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
            if not self._serves_queues_of(plan.digest) or _should_leave_to_others(plan):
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
            if _set_lease(_pending(preview_id), _RETRY_SECONDS):  # Otherwise its plan has moved on, or was erased.
                self.failed.add(preview_id)
                logger.error("The preview of %s failed: %s", plan.pk, error, exc_info=not isinstance(error, Refusal))

    def _admit(self, plan: Plan) -> bool:
        with self._lock:
            if self._is_stopping or plan.preview_id in self._making or not _has_room(self._making, plan.author_id):
                return False
            self._making[plan.preview_id] = plan.author_id
            return True

    def _serves_queues_of(self, digest: str) -> bool:
        try:
            return self._queues is None or tasks.queues_for_preview(digest) <= set(self._queues)
        except Refusal:
            return True  # A damaged plan has no queue, so any worker takes it, and reports the error.


def _has_room(making: dict[str, int], author: int) -> bool:
    return len(making) < _MAX_PREVIEWS and list(making.values()).count(author) < _MAX_PREVIEWS_PER_AUTHOR


def _should_leave_to_others(plan: Plan) -> bool:
    """Whether this worker lacks a tool that the preview may need, and another worker might have it."""
    if not catalog().changed(frozen_facts(plan.digest)) or len(presence.reports()) < 2:
        return False
    return timezone.now() - log_of(plan).latest("position").record.at < _WAIT_FOR_TOOLS


def _pending(*preview_ids: str) -> QuerySet[Plan]:
    return Plan.objects.filter(preview_state=PreviewState.PENDING, preview_id__in=preview_ids)


def _unleased() -> QuerySet[Plan]:
    is_free = Q(preview_lease=None) | Q(preview_lease__lte=Now())
    return Plan.objects.filter(is_free, preview_state=PreviewState.PENDING)


def _set_lease(plans: QuerySet[Plan], seconds: float) -> int:
    return plans.update(preview_lease=Now() + timedelta(seconds=seconds))
