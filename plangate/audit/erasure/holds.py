"""Holds. While an admin's hold is on a family or a look-up, neither retention nor another admin erases it."""

from collections.abc import Collection

from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.audit.models import Hold
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.plans.access import authorize
from plangate.plans.log import locked
from plangate.plans.models import Plan

REASON_CHARACTERS = 1000


def checked_reason(reason: str) -> str:
    if not reason.strip() or len(reason) > REASON_CHARACTERS:
        message = f"`reason` must have 1 to {REASON_CHARACTERS:,} characters, besides spaces."
        raise Refusal("invalid_request", message, "Say why, for example with the number of the request.")
    return reason.strip()


def hold_family(account: Account, plan_id: str, reason: str) -> None:
    family = authorize(account, Action.ERASE, plan_id).family
    with locked(Plan(pk=family)):
        place(account, family, reason)


def release_family(account: Account, plan_id: str, seen: int | None = None) -> None:
    release(account, authorize(account, Action.ERASE, plan_id).family, seen)


def place(account: Account, subject: str, reason: str) -> None:
    """The caller has checked the permission, and holds the lock that an erasure of the subject takes."""
    reason = reveal(checked_reason(reason))
    if refusal := why_held([subject]):
        raise Refusal("on_hold", refusal.message, "One hold is enough, so there is nothing more to do.")
    Hold.objects.create(subject=subject, reason=reason, placed_by=account)


def release(account: Account, subject: str, seen: int | None) -> None:
    """With `seen`, it releases only the hold that has this id."""
    held = Hold.objects.filter(subject=subject, released_at=None)
    if not (held if seen is None else held.filter(pk=seen)).update(released_by=account, released_at=timezone.now()):
        raise Refusal("not_on_hold", "That hold is not in place, or no longer.", "Read how things stand now.")


def why_held(subjects: Collection[str]) -> Refusal | None:
    if not (hold := Hold.objects.filter(subject__in=subjects, released_at=None).select_related("placed_by").first()):
        return None
    message = f"{hold.placed_by.username} put a hold on `{hold.subject}` on {timezone.localtime(hold.placed_at):%F}."
    return Refusal("on_hold", message, "Release the hold first.")


def forget_reasons(subjects: Collection[str]) -> None:
    """A hold's reason is a comment like any other. Who held the subject, and when, stays on record."""
    Hold.objects.filter(subject__in=subjects).update(reason="")
