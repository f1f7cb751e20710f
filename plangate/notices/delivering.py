"""The Celery task that empties the outbox, and the sweep that starts it for retries, lost messages and dead workers.

One task serves one receiver, a delivery at a time. So a slow receiver holds one thread, and delays nobody else.
"""

import logging
import random
import threading
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING

from django import db
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.notices.models import Delivery
from plangate.notices.receivers import Receiver, has_receivers, receivers
from plangate.notices.sending import Failure, send
from plangate.runs import tasks

if TYPE_CHECKING:
    from plangate.runs.executor.worker import Worker

logger = logging.getLogger(__name__)

SHORTEST_PAUSE = timedelta(seconds=1)
LONGEST_PAUSE = timedelta(hours=1)
GIVE_UP_AFTER = timedelta(days=1)

_lock = threading.Lock()
_serving: dict[str, int | None] = {}
"""The receivers that this process is serving, each with the id of the delivery that it is sending."""


@tasks.app.task(name="plangate.deliver", shared=False)
def deliver(key: str) -> None:
    """Sends what is due for one receiver, the oldest first."""
    with _lock:
        if key in _serving or not (receiver := receivers().get(key)):
            return
        _serving[key] = None
    try:
        with closing(db.connection):
            while delivery := _claim_next(key):
                _serving[key] = delivery.pk
                _attempt(receiver, delivery)
    except db.Error as error:
        logger.warning("A sweep will go on with %s once the database answers: %s", receiver.place, error)
    finally:
        del _serving[key]


def wake(keys: Iterable[str]) -> None:
    """Starts the task for these receivers. A worker starts it itself, so that no run's thread waits for the broker."""
    for key in keys:
        if not tasks.local_workers:
            tasks.send(deliver.name, [key])
        elif key not in _serving:
            tasks.local_workers[0].pool.run(deliver.name, [key], tasks.local_workers[0])


def sweep(worker: "Worker") -> None:
    """Renews the leases of what this process is sending, and starts the task for each receiver with something due."""
    if not has_receivers():
        return
    now, serving = timezone.now(), _serving.copy()
    if sending := list(filter(None, serving.values())):
        Delivery.objects.filter(pk__in=sending, leased_until__lt=now + _lease() * 0.75).update(
            leased_until=now + _lease()
        )
    for key in receivers().keys() - serving:
        if _due(key, now).exists():
            worker.pool.run(deliver.name, [key], worker)


def _lease() -> timedelta:
    return timedelta(seconds=max(environment().lease_seconds, 2))  # several sweeps long


def _due(key: str, now: datetime) -> QuerySet[Delivery]:
    """What can be sent to a receiver now: nothing while a worker is sending, and a plan's deliveries in order."""
    pending = Delivery.objects.filter(receiver=key)
    earlier = pending.filter(plan=OuterRef("plan"), pk__lt=OuterRef("pk"), due_at__isnull=False, was_refused=False)
    return pending.filter(~Exists(pending.filter(leased_until__gt=now)), ~Exists(earlier), due_at__lte=now)


def _claim_next(key: str) -> Delivery | None:
    now = timezone.now()
    if not (delivery := _due(key, now).order_by("due_at", "pk").first()):
        return None
    is_free = Q(leased_until=None) | Q(leased_until__lte=now)
    unchanged = Delivery.objects.filter(is_free, pk=delivery.pk, attempts=delivery.attempts)
    delivery.attempts += 1
    return delivery if unchanged.update(attempts=delivery.attempts, leased_until=now + _lease()) else None


def _attempt(receiver: Receiver, delivery: Delivery) -> None:
    try:
        failure = send(receiver, delivery)
    except Refusal as refusal:
        failure = Failure(refusal.message)
    except Exception as error:
        logger.exception("Sending to %s failed", receiver.place, extra={"plan": delivery.plan_id})
        failure = Failure(f"It could not be sent ({type(error).__name__}). The worker's log says more.")
    if failure:
        _record_failure(receiver, delivery, failure)
    else:
        Delivery.objects.filter(pk=delivery.pk).delete()


def _record_failure(receiver: Receiver, delivery: Delivery, failure: Failure) -> None:
    now = timezone.now()
    age, asked = now - delivery.queued_at, timedelta(seconds=min(failure.retry_after, LONGEST_PAUSE.total_seconds()))
    # A pause of about half its age grows exponentially, and needs no count of attempts.
    due_at = now + max(min(age * random.uniform(0.4, 0.6), LONGEST_PAUSE), SHORTEST_PAUSE, asked)
    is_final = age >= GIVE_UP_AFTER or failure.status == HTTPStatus.GONE
    is_busy = failure.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    with db.transaction.atomic():
        own = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
        own.update(leased_until=None, error=failure.error, was_refused=400 <= failure.status < 500 and not is_busy)
        # Unless an admin has sent it again meanwhile.
        own.filter(queued_at=delivery.queued_at).update(due_at=None if is_final else due_at)
        if asked:
            Delivery.objects.filter(receiver=receiver.key, due_at__lt=now + asked).update(due_at=now + asked)
    if is_final or failure.error != delivery.error:
        then = "An admin can send it again." if is_final else "It will be tried again."
        arguments = receiver.place, delivery.event, failure.error, then
        logger.warning("%s did not take %s. %s %s", *arguments, extra={"plan": delivery.plan_id})
