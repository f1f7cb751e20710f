"""The quotas in `[limits]`, which bound what one author can pile up without anyone's approval.

Call an `enforce_` function in the transaction that makes the change, after making it. Its refusal undoes the change.
"""

from django.db.models import QuerySet, Sum

from plangate.accounts.models import Account
from plangate.common.config import limits
from plangate.common.errors import Refusal
from plangate.plans.models import Plan, State

_MEGABYTE = 1_000_000


def waiting_plans(author_id: int) -> QuerySet[Plan]:
    return _never_run(author_id).filter(state=State.REVIEWABLE)


def enforce_waiting(author_id: int) -> None:
    name, most = _lock_author(author_id), limits().waiting_plans
    if waiting_plans(author_id).count() > most:
        message = f"{name} has reached the limit `waiting_plans` of {most:,} plans that wait for review."
        fix = "Wait for a decision on one of them, or unfreeze one. An admin can withdraw them all."
        raise Refusal("quota_exceeded", message, fix, limit="waiting_plans")


def enforce_storage(author_id: int) -> None:
    name, most = _lock_author(author_id), limits().unapproved_megabytes
    if bytes_left(author_id) < 0:
        message = f"This takes {name} past the limit `unapproved_megabytes` of {most:,} MB in plans that never ran."
        fix = "A plan stops counting once its run starts. Start one, or ask the operator to raise the limit."
        raise Refusal("quota_exceeded", message, fix, limit="unapproved_megabytes")


def bytes_left(author_id: int) -> int:
    stored: int = _never_run(author_id).aggregate(stored=Sum("stored_bytes", default=0))["stored"]
    return int(limits().unapproved_megabytes * _MEGABYTE) - stored


def _never_run(author_id: int) -> QuerySet[Plan]:
    return Plan.objects.filter(author=author_id, has_run=False)


def _lock_author(author_id: int) -> str:
    """Makes one author's transactions count one after another, as SQLite does anyway. Returns the author's name."""
    return Account.objects.select_for_update(no_key=True).values_list("username", flat=True).get(pk=author_id)
