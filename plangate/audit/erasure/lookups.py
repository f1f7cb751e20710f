"""Erases single look-ups. Who made one, when, and of which tool stays on record."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.audit.erasure import cleanup, holds
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.plans.models import Plan
from plangate.runs.core.handles import Handle
from plangate.runs.models import Lookup

BLANKED = ("args", "result_sha256", "artifacts")


def subject_of(lookup_id: int) -> str:
    """Its name in a `Hold` or a `PendingRemoval`. No plan's id has a slash."""
    return f"lookup/{lookup_id}"


def authorize(account: Account, lookup_id: int) -> Lookup:
    require(account, Action.ERASE)
    if lookup := Lookup.objects.filter(pk=lookup_id).select_related("plan", "account", "erased_by").first():
        return lookup
    raise Refusal("not_found", f"There is no look-up {lookup_id}.", "Find it with the search.")


def erase_lookup(account: Account, lookup_id: int, reason: str) -> None:
    erase_now(authorize(account, lookup_id), account, holds.checked_reason(reason))
    transaction.on_commit(lambda: cleanup.finish_for(subject_of(lookup_id)))


def erase_now(lookup: Lookup, by: Account | None, reason: str) -> None:
    """The transaction of an erasure, which leaves its cleanup pending."""
    with _locked(lookup):
        if refusal := why_not_erase(lookup):
            raise refusal
        row = Lookup.objects.filter(pk=lookup.pk)
        blank(row, by, reason)
        if lookup.plan:  # Its preview still uses its artifacts, so they go with the plan.
            row.update(artifacts=lookup.artifacts)
        holds.forget_reasons([subject_of(lookup.pk)])
        cleanup.schedule(subject_of(lookup.pk), () if lookup.plan else lookup.handles)


def blank(lookups: QuerySet[Lookup], by: Account | None, reason: str) -> None:
    lookups.filter(erased_at=None).update(erased_by=by, erased_at=timezone.now(), erasure_reason=reveal(reason))
    lookups.update(**dict.fromkeys(BLANKED, ""))


def schedule_late_artifacts(plan_id: str | None, artifacts: Collection[Handle], lookup_id: int = 0, **_: Any) -> None:
    """Lists for removal what a call or a look-up stored after it had been erased."""
    if (plan := Plan.objects.filter(pk=plan_id).first()) and not plan.is_erased:
        return  # only the look-up was, and the plan's preview uses them
    cleanup.schedule(plan.family if plan else subject_of(lookup_id), artifacts)
    cleanup.wanted.set()


def why_not_erase(lookup: Lookup) -> Refusal | None:
    return holds.why_held([subject_of(lookup.pk), *([lookup.plan.family] if lookup.plan else [])])


def hold_lookup(account: Account, lookup_id: int, reason: str) -> None:
    with _locked(authorize(account, lookup_id)):
        holds.place(account, subject_of(lookup_id), reason)


def release_lookup(account: Account, lookup_id: int, seen: int | None = None) -> None:
    holds.release(account, subject_of(authorize(account, lookup_id).pk), seen)


@contextmanager
def _locked(lookup: Lookup) -> Iterator[None]:
    """A transaction in which nobody else erases or holds the look-up, or its plan's family."""
    with transaction.atomic():
        if lookup.plan:
            Plan.objects.filter(pk=lookup.plan.family).update(log_length=F("log_length"))
        Lookup.objects.filter(pk=lookup.pk).update(status=F("status"))
        lookup.refresh_from_db()
        if lookup.erased_at:
            raise Refusal("changed_meanwhile", "This look-up was erased already.", "There is nothing more to do.")
        yield
