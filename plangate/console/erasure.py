"""Finding content, and erasing it or holding it: the search, the two questions before an erasure, and the list."""

import msgspec
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render

from plangate.accounts.permissions import Action, allows, require
from plangate.audit.erasure import families, holds, lookups, retention
from plangate.audit.erasure.survey import is_unfinished, plans_of, survey
from plangate.audit.evidence.tombstone import Tombstone
from plangate.audit.mentions import find_mentions, find_mentions_in_lookups
from plangate.audit.models import Hold, PendingRemoval
from plangate.common.errors import Refusal
from plangate.console.plans.status import status_of
from plangate.console.submissions import Done, number_in, page_with_forms
from plangate.console.tombstones import pending_steps
from plangate.console.views import Request, page, slice_of
from plangate.plans import access
from plangate.plans.listing import find_plans
from plangate.plans.models import Plan, TombstoneText

_MOST_FOUND = 200


@page
def search(request: Request) -> HttpResponse:
    require(request.user, Action.SEARCH_CONTENT)
    text = request.GET.get("mentions", "")
    context = {"text": text, "may_erase": allows(request.user, Action.ERASE), "most": _MOST_FOUND}
    if not text.strip():
        return render(request, "erasure/search.html", context)
    try:
        mentions = find_mentions(request.user, text, find_plans(request.user, oldest_first=False), _MOST_FOUND)
    except Refusal as refusal:
        return render(request, "erasure/search.html", context | {"refusal": refusal}, status=refusal.status)
    found = {
        "searched": True,
        "mentions": mentions,
        "lookups": find_mentions_in_lookups(request.user, text, _MOST_FOUND),
    }
    return render(request, "erasure/search.html", context | found)


@page
def erasures(request: Request) -> HttpResponse:
    require(request.user, Action.SEARCH_CONTENT)
    found = slice_of(request, TombstoneText.objects.order_by("-pk").values_list("text", flat=True))
    placed = Hold.objects.select_related("placed_by", "released_by").order_by("-pk")
    pending = PendingRemoval.objects.values("subject").annotate(steps=Count("locator", distinct=True))
    context = {
        "found": found,
        "tombstones": [msgspec.json.decode(text, type=Tombstone) for text in found.rows],
        "holds": [*placed.filter(released_at=None), *placed.exclude(released_at=None)[:_MOST_FOUND]],
        "pending": pending.order_by("subject")[:50],
        "days": retention.retention_days(),
        "may_erase": allows(request.user, Action.ERASE),
    }
    return render(request, "erasure/list.html", context)


def _show_family(request: Request, plan_id: str) -> HttpResponse:
    plan = access.authorize(request.user, Action.ERASE, plan_id)
    plans = list(plans_of(plan.family))
    surveyed, obstacle = survey(plans), families.why_not_erase(plans)
    context = {
        "plan": plan,
        "survey": surveyed,
        "rows": [(member, status_of(member.plan), is_unfinished(member.plan)) for member in surveyed.members],
        "elsewhere": sorted(surveyed.artifact_tags - {"file", "memory", "fetch"}),
        "instances": Plan.objects.filter(routine__family=plan.family, is_erased=False).count(),
        "is_live_routine": any(map(families.is_live_routine, plans)),
        **_questions(request, plan.family, surveyed.version, obstacle),
    }
    return render(request, "erasure/family.html", context)


def _show_lookup(request: Request, lookup_id: int) -> HttpResponse:
    lookup, subject = lookups.authorize(request.user, lookup_id), lookups.subject_of(lookup_id)
    questions = _questions(request, subject, "", lookups.why_not_erase(lookup))
    return render(request, "erasure/lookup.html", {"lookup": lookup, **pending_steps(subject), **questions})


def _questions(request: Request, subject: str, version: str, obstacle: Refusal | None) -> dict[str, object]:
    """The context of erasure/questions.html. It asks for a reason, and once it has one, whether the admin is sure."""
    answers = request.typed or request.GET
    reason, is_confirming = answers.get("reason", ""), "reason" in answers and not obstacle
    if is_confirming:
        try:
            holds.checked_reason(reason)
            families.ensure_unchanged(answers.get("seen", ""), version)
        except Refusal as refusal:
            request.refusal, is_confirming = refusal, False
    placed = list(Hold.objects.filter(subject=subject).select_related("placed_by", "released_by").order_by("-pk"))
    return {
        "version": version,
        "obstacle": obstacle,
        "is_confirming": is_confirming,
        "reason": reason,
        "days": retention.retention_days(),
        "holds": placed,
        "hold": next((hold for hold in placed if not hold.released_at), None),
    }


def _confirmed_reason(request: Request) -> str:
    if not request.typed.get("sure"):
        raise Refusal("invalid_request", "Nothing was erased.", "Tick the box if you are sure.")
    return request.typed.get("reason", "")


def _erase(request: Request, plan_id: str) -> Done:
    plan = access.authorize(request.user, Action.ERASE, plan_id)
    families.erase_family(request.user, plan_id, _confirmed_reason(request), request.typed.get("seen", ""))
    return Done(next_page=plan.console_path)


def _hold(request: Request, plan_id: str) -> Done:
    holds.hold_family(request.user, plan_id, request.typed.get("hold_reason", ""))
    return Done("The family is on hold.")


def _release(request: Request, plan_id: str) -> Done:
    holds.release_family(request.user, plan_id, number_in(request.typed, "seen"))
    return Done("The hold is released.")


def _erase_lookup(request: Request, lookup_id: int) -> Done:
    require(request.user, Action.ERASE)
    lookups.erase_lookup(request.user, lookup_id, _confirmed_reason(request))
    return Done()


def _hold_lookup(request: Request, lookup_id: int) -> Done:
    lookups.hold_lookup(request.user, lookup_id, request.typed.get("hold_reason", ""))
    return Done("The look-up is on hold.")


def _release_lookup(request: Request, lookup_id: int) -> Done:
    lookups.release_lookup(request.user, lookup_id, number_in(request.typed, "seen"))
    return Done("The hold is released.")


lookup = page_with_forms(_show_lookup, {"erase": _erase_lookup, "hold": _hold_lookup, "release": _release_lookup})
family = page_with_forms(_show_family, {"erase": _erase, "hold": _hold, "release": _release})
