"""Erases a plan's whole family from the database, in one transaction."""

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.audit.erasure import cleanup, holds, lookups
from plangate.audit.erasure.survey import (
    Member,
    Survey,
    is_unfinished,
    last_event_at,
    plans_of,
    run_if_any,
    survey,
    version_of,
)
from plangate.audit.evidence.tombstone import Tombstone, signed_text
from plangate.audit.models import Hold, Participant
from plangate.common.errors import Refusal
from plangate.common.keys import signing_key
from plangate.common.wording import listed
from plangate.plans.access import authorize
from plangate.plans.lifecycle import store_unfreeze
from plangate.plans.models import FrozenText, Plan, PlanRecord, PreviewText, State, TombstoneText, ToolUse
from plangate.plans.selectors import erased
from plangate.runs.models import Batch, Lookup, Run
from plangate.runs.store.sql import SqlStore

DELETED = (PlanRecord, FrozenText, PreviewText, ToolUse, Participant)
"""The tables whose rows go with their plan."""
BLANKED = (
    "nonce",
    "digest",
    "head",
    "title",
    "search_text",
    "summary",
    "totals",
    "ballot",
    "preview_id",
    "preview_state",
)
"""The columns that are emptied. A plan's row stays, so that its id stays taken and the same people can see it."""


def erase_family(account: Account, plan_id: str, reason: str, seen: str | None = None) -> str:
    """Erases the plan's family, and returns its id. With `seen`, only if that is still the family's version."""
    plan = authorize(account, Action.ERASE, plan_id)
    reason = holds.checked_reason(reason)
    while True:
        plans = list(plans_of(plan.family))
        if plans[0].is_erased:
            raise erased(plan.pk)
        if refusal := why_not_erase(plans):
            raise refusal
        if seen is not None:
            ensure_unchanged(seen, version_of(plans))
        if erase_unless_changed(survey(plans), account, reason):
            transaction.on_commit(lambda: cleanup.finish_for(plan.family))
            return plan.family


def ensure_unchanged(seen: str, version: str) -> None:
    if seen != version:
        message = "The family changed after you were shown what would go, so nothing was erased."
        raise Refusal("changed_meanwhile", message, "Read what it holds now, and decide again.")


def is_live_routine(plan: Plan) -> bool:
    return plan.is_routine and plan.state == State.EXECUTABLE


def why_not_erase(plans: list[Plan]) -> Refusal | None:
    """Why this family can't be erased now. None if it can."""
    if unfinished := [plan.pk for plan in plans if is_unfinished(plan)]:
        message = f"The run of {listed(unfinished)} is running or could be resumed, so the family can't be erased yet."
        fix = "Wait for its end, or cancel it for good: on its page, or with a `final` abort."
        return Refusal("run_unfinished", message, fix, plans=unfinished)
    return holds.why_held(_held_parts(plans[0].family))


def _held_parts(family: str) -> list[str]:
    """The family's id, and the names of those of its look-ups that have ever been on hold."""
    ids = Lookup.objects.filter(plan__family=family).values_list("pk", flat=True)
    held = set(Hold.objects.filter(subject__contains="/").values_list("subject", flat=True))
    return [family, *held.intersection(map(lookups.subject_of, ids))]


def erase_unless_changed(surveyed: Survey, by: Account | None, reason: str) -> bool:
    """False if the family has changed since its survey, which reads too much to be made under the locks."""
    with transaction.atomic():
        plans = _lock(surveyed.family)
        if version_of(plans) != surveyed.version or why_not_erase(plans):
            return False
        for routine in filter(is_live_routine, plans):
            assert by, "retention leaves live routines alone"
            store_unfreeze(by, routine)  # which ends it
        # The tombstones come first: the triggers let nothing else unlock a log.
        for member in surveyed.members:
            _store_tombstone(member, by, reason)
        _remove_content(surveyed.family)
        holds.forget_reasons(_held_parts(surveyed.family))
        looked_up = Lookup.objects.filter(plan__family=surveyed.family)
        # Not those of the survey: a look-up that is under way changes no log.
        artifacts = {handle for lookup in looked_up.select_for_update(of=["self"]) for handle in lookup.handles}
        cleanup.schedule(surveyed.family, artifacts.union(*(member.artifacts for member in surveyed.members)))
        lookups.blank(looked_up, by, reason)
    return True


def _lock(family: str) -> list[Plan]:
    """Shuts out clones, then edits and starts, then late results: in the order in which a start takes these locks."""
    for rows in (Plan.objects.filter(pk=family), Plan.objects.filter(family=family)):
        rows.update(log_length=F("log_length"))
    for run_id in Run.objects.filter(plan__family=family).order_by("pk").values_list("pk", flat=True):
        with SqlStore().lock_log(run_id):
            pass  # it lasts until the transaction ends
    return list(plans_of(family))


def _store_tombstone(member: Member, by: Account | None, reason: str) -> None:
    now, run = timezone.now(), run_if_any(member.plan)
    facts = msgspec.structs.asdict(member.facts)
    tombstone = Tombstone(**facts, erased_by=by.actor if by else None, erased_at=now, reason=reason)
    text = signed_text(tombstone, signing_key())
    TombstoneText.objects.create(plan=member.plan, run_id=run.pk if run else None, text=text)


def _remove_content(family: str) -> None:
    plans = Plan.objects.filter(family=family)
    for model in DELETED:
        model._default_manager.filter(plan__in=plans).delete()
    for run in Run.objects.filter(plan__in=plans, stop_kind="cancelled"):
        # A routine's budget needs to know when a run was cancelled, and only its log says so.
        Run.objects.filter(pk=run.pk).update(stopped_at=last_event_at(run) or run.stopped_at)
    # A batch's key stays, since it is the fence: without it, a worker that had stalled could go on with the run.
    Batch.objects.filter(run__in=Run.objects.filter(plan__in=plans)).update(text="", hash="")
    Run.objects.filter(plan__in=plans).update(seal="", needs_person=False)
    plans.update(is_erased=True, state=State.EDITABLE, log_length=0, stored_bytes=0, **dict.fromkeys(BLANKED, ""))
