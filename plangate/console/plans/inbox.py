"""The first page: what waits for the reader, and every plan that they may read."""

from dataclasses import replace

from django import forms
from django.contrib import messages
from django.db.models import QuerySet, Window
from django.db.models.functions import RowNumber
from django.http import HttpResponse
from django.shortcuts import redirect, render

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows, require
from plangate.audit.search import OUTCOMES, ended_as
from plangate.console.plans.status import status_of, with_status
from plangate.console.runs.held import held_for
from plangate.console.times import age
from plangate.console.views import Request, Slice, page, slice_of, unchanged, version_of
from plangate.plans import access
from plangate.plans.listing import find_plans
from plangate.plans.models import Plan, State
from plangate.review.awaiting import awaiting

_STATES = {"": "Any", State.EDITABLE: "Draft", State.REVIEWABLE: "Waiting", State.EXECUTABLE: "Approved"}
_OUTCOMES = {"": "Any"} | {outcome: outcome.capitalize() for outcome in OUTCOMES}


class Filters(forms.Form):
    search = forms.CharField(required=False, widget=forms.SearchInput({"placeholder": "Title or id"}))
    state = forms.ChoiceField(required=False, choices=_STATES)
    outcome = forms.ChoiceField(required=False, choices=_OUTCOMES)
    author = forms.CharField(required=False)
    tool = forms.CharField(required=False)


@page
def inbox(request: Request) -> HttpResponse:
    decides = allows(request.user, Action.DECIDE)
    waiting = decides and request.GET.get("show") != "all"
    filters = Filters(request.GET)
    matching = _matching(request.user, filters, waiting)
    found, total = _page_in_turns(request, matching) if waiting else (slice_of(request, with_status(matching)), 0)
    rows = [(plan, status_of(plan)) for plan in found.rows]
    held = held_for(request.user, _matching(request.user, filters, waiting=False)) if waiting else None
    count = total + len(held.shown) if held and not filters.has_changed() else 0
    listed = [(plan.head, plan.summary, status, age(plan.state_since)) for plan, status in rows]
    version = version_of(found.has_next, held, count, listed)
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    context = {
        "decides": decides,
        "waiting": waiting,
        "filters": filters,
        "found": found,
        "rows": rows,
        "held": held,
        "count": count,
        "version": version,
        "no_plans": not rows and not access.visible(request.user).exists(),
        "may_create": allows(request.user, Action.CREATE),
    }
    return render(request, "plans/list.html" if request.htmx else "plans/inbox.html", context)


@page
def next_waiting(request: Request) -> HttpResponse:
    """Leads to the plan that follows `after` in the reader's inbox, or to the first once that one has left it."""
    require(request.user, Action.DECIDE)
    ids, after = list(_in_turns(awaiting(request.user, access.visible(request.user)))), request.GET.get("after")
    place = ids.index(after) if after in ids else -1
    if others := [*ids[place + 1 :], *ids[: max(place, 0)]]:
        return redirect("plan", others[0])
    messages.info(request, "No other plan is waiting for you.")
    return redirect("inbox")


def _in_turns(plans: QuerySet[Plan]) -> QuerySet[Plan, str]:
    """The id of each author's oldest plan, then of each one's second, and so on, so that none buries the others."""
    turn = Window(RowNumber(), partition_by="author", order_by=("state_since", "id"))
    return plans.order_by(turn, "state_since", "id").values_list("pk", flat=True)


def _page_in_turns(request: Request, plans: QuerySet[Plan]) -> tuple[Slice[Plan], int]:
    """One page of the plans, and how many there are in all."""
    ids = list(_in_turns(plans))  # Ordering them reads them all anyway, so this spares a second query for the count.
    shown = slice_of(request, ids)
    loaded = with_status(Plan.objects.prefetch_related("author", "tool_uses")).in_bulk(shown.rows)
    return replace(shown, rows=[loaded[pk] for pk in shown.rows]), len(ids)


def _matching(reader: Account, filters: Filters, waiting: bool) -> QuerySet[Plan]:
    if not filters.is_valid():
        return Plan.objects.none()
    wanted = dict(filters.cleaned_data)
    outcome = wanted.pop("outcome")
    plans = find_plans(reader, **wanted, oldest_first=False)
    if outcome:
        plans = plans.filter(ended_as(outcome, "run__"))
    return awaiting(reader, plans) if waiting else plans
