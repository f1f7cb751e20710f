"""Adds to the outbox, and lets admins see what is stuck in it, send that again or discard it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.common.errors import Refusal
from plangate.notices.models import Delivery
from plangate.notices.receivers import Receiver, receivers
from plangate.notices.recipients import may_name
from plangate.plans.models import Restriction


def add(deliveries: list[Delivery]) -> None:
    """Stores these in the current transaction. A worker is asked to send them once it has committed."""
    now = timezone.now()
    for delivery in deliveries:
        delivery.queued_at = delivery.due_at = now
    Delivery.objects.bulk_create(deliveries)
    _wake_after_commit({delivery.receiver for delivery in deliveries})


def _wake_after_commit(keys: Collection[str]) -> None:
    if keys:
        from plangate.notices.delivering import wake  # Celery is slow to load, and most commands need none.

        transaction.on_commit(lambda: wake(keys), robust=True)


def _has_failed() -> Q:
    """The condition for a delivery that no worker will try again by itself."""
    return Q(due_at=None) | ~Q(receiver__in=list(receivers()))


def failed() -> QuerySet[Delivery]:
    return Delivery.objects.filter(_has_failed())


def in_trouble() -> QuerySet[Delivery]:
    """The deliveries that have failed for good, and those that are being tried again."""
    return Delivery.objects.filter(_has_failed() | ~Q(error=""))


@dataclass(frozen=True, slots=True)
class Backlog:
    """What one receiver has not taken."""

    key: str
    place: str
    receiver: Receiver | None
    """Where they would be sent now. For a URL that is no longer in the settings, the one that took its place."""
    failed: int
    waiting: int
    since: datetime
    newest: int
    """The id of the last one. A form names it, so that it discards nothing which its page did not count."""

    @property
    def has_moved(self) -> bool:
        return not self.receiver or self.receiver.key != self.key


def backlogs(account: Account) -> list[Backlog]:
    """The backlog of each receiver that has a delivery in trouble."""
    require(account, Action.MANAGE_DELIVERIES)
    counted = (
        Delivery.objects.filter(receiver__in=in_trouble().values("receiver"))
        .values("receiver")
        .annotate(stood_at=Max("place"), since=Min("at"), newest=Max("pk"))
        .annotate(total=Count("pk"), given_up=Count("pk", filter=_has_failed()))
        .values_list("receiver", "stood_at", "since", "newest", "total", "given_up")
        .order_by("stood_at")
    )
    by_key = receivers()
    by_place = {receiver.place: receiver for receiver in by_key.values()}
    found = []
    for key, place, since, newest, total, given_up in counted:
        place = by_key[key].place if key in by_key else place
        found.append(Backlog(key, place, by_place.get(place), given_up, total - given_up, since, newest))
    return found


def send_again(account: Account, key: str) -> int:
    """Has all of a receiver's backlog tried now, and for another day. Gives how many deliveries that is."""
    backlog = next((each for each in backlogs(account) if each.key == key), None)
    if not backlog:
        return 0
    if not (to := backlog.receiver):
        message = f"plangate.toml no longer has {backlog.place}, so there is nowhere to send these."
        raise Refusal("invalid_request", message, "Put the receiver back and restart, or discard them.")
    now, deliveries = timezone.now(), Delivery.objects.filter(receiver=key)
    if backlog.has_moved and not (deliveries := _meant_for(to, deliveries)).exists():
        message = f"The receiver now at {to.place} does not ask for these events, or may not learn of their plans."
        raise Refusal("invalid_request", message, "Put their own receiver back and restart, or discard them.")
    count = deliveries.update(receiver=to.key, place=to.place, queued_at=now, due_at=now, error="", was_refused=False)
    _wake_after_commit([to.key])
    return count


def _meant_for(receiver: Receiver, deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    """Those of another URL's deliveries that this receiver may get. It may be another entry, which has moved up."""
    if receiver.webhook:
        deliveries = deliveries.filter(event__in=receiver.webhook.events)
    groups = defaultdict(set)
    restrictions = Restriction.objects.filter(family__in=deliveries.values("plan__family"))
    for family, group in restrictions.values_list("family", "group"):
        groups[family].add(group)
    closed = [family for family in groups if not may_name(receiver, frozenset(groups[family]))]
    return deliveries.filter(Q(path="/") | ~Q(plan__family__in=closed))  # One that leads to the inbox names no plan.


def discard(account: Account, key: str, newest: int) -> int:
    """Deletes a receiver's failed deliveries up to the id `newest`, and gives how many there were."""
    require(account, Action.MANAGE_DELIVERIES)
    return failed().filter(receiver=key, pk__lte=newest).delete()[0]


def hold_after_restore() -> int:
    """Leaves the backup's deliveries to an admin, since they may have been sent or outdated after it was taken."""
    error = "It was restored from a backup, and may have been sent since that was taken."
    return Delivery.objects.exclude(due_at=None).update(due_at=None, leased_until=None, error=error)
