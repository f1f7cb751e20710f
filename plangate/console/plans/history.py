"""A plan's past: the records of its log, the ops of one edit, and its family of clones."""

from collections import defaultdict
from collections.abc import Iterator

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from msgspec import to_builtins

from plangate.console.plans.status import status_of, with_status
from plangate.console.views import Request, page, slice_of
from plangate.plans import access
from plangate.plans.core.records import Edited
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import log_of

_ON_THE_REVIEW_PAGE = 20
_DEEPEST_INDENT = 8


def recent_records(plan: Plan) -> list[PlanRecord]:
    return list(log_of(plan).reverse()[:_ON_THE_REVIEW_PAGE])


@page
def history(request: Request, plan_id: str) -> HttpResponse:
    plan = access.readable(request.user, plan_id)
    return render(request, "plans/log.html", {"plan": plan, "found": slice_of(request, log_of(plan).reverse())})


@page
def edit_ops(request: Request, plan_id: str, position: int) -> HttpResponse:
    plan = access.readable(request.user, plan_id)
    record = get_object_or_404(log_of(plan), position=position, type="edited").record
    assert isinstance(record, Edited)
    found = slice_of(request, record.ops, 100)
    ops = [{key: part for key, part in to_builtins(op).items() if key not in ("id", "clock")} for op in found.rows]
    return render(request, "plans/ops.html", {"plan": plan, "record": record, "found": found, "ops": ops})


@page
def family(request: Request, plan_id: str) -> HttpResponse:
    plan = access.readable(request.user, plan_id)
    relatives = with_status(access.visible(request.user).filter(family=plan.family)).select_related("author")
    rows = [
        (relative, status_of(relative), range(min(depth, _DEEPEST_INDENT)))
        for relative, depth in _depth_first(list(relatives.order_by("created_at")))
    ]
    unreadable = Plan.objects.filter(family=plan.family).count() - len(rows)
    return render(request, "plans/family.html", {"plan": plan, "rows": rows, "unreadable": unreadable})


def _depth_first(plans: list[Plan]) -> Iterator[tuple[Plan, int]]:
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
