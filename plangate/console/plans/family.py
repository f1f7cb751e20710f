"""All the plans cloned from one original, as a tree."""

from collections import defaultdict
from collections.abc import Iterator

from django.http import HttpResponse
from django.shortcuts import render

from plangate.console.plans.status import status_of, with_status
from plangate.console.views import Request, page
from plangate.plans import access
from plangate.plans.models import Plan

_DEEPEST_INDENT = 8


@page
def family(request: Request, plan_id: str) -> HttpResponse:
    plan = access.readable(request.user, plan_id)
    relatives = with_status(access.visible(request.user).filter(family=plan.family)).select_related("author")
    rows = [
        (relative, status_of(relative), range(min(depth, _DEEPEST_INDENT)))
        for relative, depth in _descending(list(relatives.order_by("created_at")))
    ]
    unreadable = Plan.objects.filter(family=plan.family).count() - len(rows)
    return render(request, "plans/family.html", {"plan": plan, "rows": rows, "unreadable": unreadable})


def _descending(plans: list[Plan]) -> Iterator[tuple[Plan, int]]:
    """Each plan with its depth, and then its clones. One whose parent is not among them is a root."""
    known = {plan.pk for plan in plans}
    clones = defaultdict(list)
    for plan in reversed(plans):
        clones[plan.parent_id if plan.parent_id in known else None].append(plan)
    pending = [(root, 0) for root in clones[None]]
    while pending:
        plan, depth = pending.pop()
        yield plan, depth
        pending += [(clone, depth + 1) for clone in clones[plan.pk]]
