"""Who wrote what, and who decided what."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from msgspec import to_builtins

from plangate.console.views import Request, page, slice_of
from plangate.plans import access
from plangate.plans.core.records import Edited
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import log_of

_ON_THE_REVIEW_PAGE = 20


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
