"""The first page: what waits for the reader, and every plan that they may read."""

from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.console.plans.status import status_of, with_status
from plangate.console.templatetags.console import age
from plangate.console.views import Request, page, slice_of, unchanged, version_of
from plangate.plans import access
from plangate.plans.listing import find_plans
from plangate.plans.models import Plan, PlanRecord, State
from plangate.plans.policy import policy
from plangate.plans.selectors import author_ids

_STATES = {"": "Any", State.EDITABLE: "Draft", State.REVIEWABLE: "Waiting", State.EXECUTABLE: "Approved"}
_OUTCOMES = {"": "Any", "running": "Running", "completed": "Completed", "halted": "Halted", "aborted": "Aborted"}


class Filters(forms.Form):
    search = forms.CharField(required=False, widget=forms.SearchInput({"placeholder": "Title or id"}))
    state = forms.ChoiceField(required=False, choices=_STATES)
    outcome = forms.ChoiceField(required=False, choices=_OUTCOMES)
    author = forms.CharField(required=False)
    tool = forms.CharField(required=False)


@page
def inbox(request: Request) -> HttpResponse:
    decides = access.may_decide(request.user)
    waiting = decides and request.GET.get("show") != "all"
    filters = Filters(request.GET)
    found = slice_of(request, with_status(_matching(request.user, filters, waiting)))
    rows = [(plan, status_of(plan)) for plan in found.rows]
    version = version_of(found.has_next, [(plan.head, status, age(plan.state_since)) for plan, status in rows])
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    context = {
        "decides": decides,
        "waiting": waiting,
        "filters": filters,
        "found": found,
        "rows": rows,
        "version": version,
        "no_plans": not rows and not access.visible(request.user).exists(),
        "may_create": access.may_create(request.user),
    }
    return render(request, "plans/list.html" if request.htmx else "plans/inbox.html", context)


def _matching(reader: Account, filters: Filters, waiting: bool) -> QuerySet[Plan]:
    if not filters.is_valid():
        return Plan.objects.none()
    wanted = dict(filters.cleaned_data)
    outcome = wanted.pop("outcome")
    plans = find_plans(reader, **wanted, oldest_first=waiting)
    if outcome:
        plans = plans.filter(run__outcome=outcome)
    return _waiting_for(reader, plans) if waiting else plans


def _waiting_for(approver: Account, plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Leaves out what they have voted for, and what they may not approve because they helped to write it."""
    voted = PlanRecord.objects.filter(type="voted", by=approver, plan=OuterRef("pk"), revision=OuterRef("revision"))
    # A vote lapses with age, and on a clone when its family does more. Such a plan must not wait unseen.
    vote_stands = Q(state_since__gt=timezone.now() - policy().approval_lifetime, parent=None)
    plans = plans.filter(state=State.REVIEWABLE).exclude(vote_stands & Exists(voted))
    if policy().allow_self_approval:
        return plans
    theirs = Q(by=approver) | Q(owner=approver) | Q(by__owner=approver)
    written = PlanRecord.objects.filter(theirs, type__in=("created", "edited"))
    plans = plans.exclude(Exists(written.filter(plan=OuterRef("pk"))))
    # Writing an ancestor counts and writing a sibling does not, so these few clones are asked one by one.
    related = plans.filter(Exists(written.filter(plan__family=OuterRef("family"))), parent__isnull=False)
    inherited = [clone.pk for clone in related.prefetch_related(None) if approver.pk in author_ids(clone)]
    return plans.exclude(pk__in=inherited)
