"""What each long-lived process does about erasures, in the background."""

import logging
import math
import threading
import time
from collections.abc import Callable

from django import db
from django.db.models import Max, Q

from plangate.audit.erasure import cleanup, retention
from plangate.audit.models import PendingRemoval
from plangate.common.caches import clear_content_caches
from plangate.plans.models import TombstoneText
from plangate.runs.artifacts.resolvers import MemoryResolver

logger = logging.getLogger(__name__)

WATCH_SECONDS = 2.0
_MINUTE, _HOUR, _DAY = 60, 3600, 24 * 3600
_REST = 1000
"""Retention rests this many times as long as it took, since on SQLite its cleanup keeps writers out."""


class Upkeep:
    """Empties this process's caches after an erasure by any process, finishes cleanups, and applies retention."""

    def __init__(self) -> None:
        retention.retention_days()  # a wrong setting stops the start
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []
        self._forgotten = self._seen = _newest_tombstone()
        self._forget_again_at = math.inf
        self._full_pass_at = 0.0

    def start(self) -> None:
        # A thread each, since a cleanup may wait long for a resolver.
        self._repeat(self._watch, lambda: self._stopped.wait(WATCH_SECONDS))
        self._repeat(self._work, lambda: cleanup.wanted.wait(_MINUTE))

    def stop(self) -> None:
        self._stopped.set()
        cleanup.wanted.set()
        for thread in self._threads:
            thread.join(1)  # what is cut short is taken up again at the next start

    def _watch(self) -> None:
        newest = _newest_tombstone()
        if newest == self._seen and time.monotonic() < self._forget_again_at:
            return
        clear_content_caches()
        for plan_id in TombstoneText.objects.filter(pk__gt=self._forgotten).values_list("plan", flat=True):
            MemoryResolver(plan_id).erase_all()
        if newest == self._seen:
            self._forgotten, self._forget_again_at = newest, math.inf
        else:  # A request that is under way may still put back what it has read.
            self._seen, self._forget_again_at = newest, time.monotonic() + _MINUTE

    def _work(self) -> None:
        cleanup.wanted.clear()
        if (began := time.monotonic()) < self._full_pass_at:
            # An artifact that could not be removed waits for a full pass, since each try reads every log.
            cleanup.finish(PendingRemoval.objects.filter(Q(tag="") | Q(problem="")))
        else:
            self._full_pass_at = began + _HOUR
            retention.erase_expired(self._stopped.is_set)
            cleanup.finish(PendingRemoval.objects.all())
            self._full_pass_at = began + min(max((time.monotonic() - began) * _REST, _HOUR), _DAY)
        db.connection.close()

    def _repeat(self, duty: Callable[[], None], pause: Callable[[], object]) -> None:
        def repeat() -> None:
            while not self._stopped.is_set():
                try:
                    duty()
                except db.Error:  # the worker and the pages report an outage
                    db.connection.close()
                except Exception:
                    logger.exception("The upkeep after erasures failed, and will be tried again")
                pause()
            db.connection.close()

        self._threads.append(threading.Thread(target=repeat, name="plangate-erasure", daemon=True))
        self._threads[-1].start()


def _newest_tombstone() -> int:
    return int(TombstoneText.objects.aggregate(newest=Max("pk", default=0))["newest"])
