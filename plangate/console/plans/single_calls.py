"""One page for an agent's waiting calls. Each has a form of its own, which names that call's digest."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from plangate.calls.for_approvers import waiting_calls
from plangate.console.plans import decision
from plangate.console.plans.seen import Seen
from plangate.console.submissions import Done, page_with_forms
from plangate.console.views import Request, slice_of
from plangate.plans import access
from plangate.plans.content import content_of
from plangate.plans.models import Plan
from plangate.review import gate
from plangate.review.description import issues_of
from plangate.review.planned_calls import planned_calls_of

_CALLS_ON_A_PAGE = 20


def _show(request: Request, caller_id: int) -> HttpResponse:
    waiting = waiting_calls(request.user, caller_id).select_related("author__owner")
    found, typed = slice_of(request, waiting, _CALLS_ON_A_PAGE), request.typed
    has_form = any(plan.pk == typed.get("plan") for plan in found.rows)
    context = {
        "found": found,
        "caller": found.rows[0].author if found.rows else None,
        "calls": [_card(request, plan) for plan in found.rows],
        "unsent": [("Comment", typed["comment"])] if typed.get("comment") and not has_form else [],
    }
    return render(request, "single_calls/waiting.html", context)


def _card(request: Request, plan: Plan) -> dict[str, Any]:
    reader, content, tally = request.user, content_of(plan), gate.tally(plan)
    planned = planned_calls_of(plan, content, plan.preview_id)
    return {
        "plan": plan,
        "reason": content.document.goal,
        "tables": planned.tables if planned else [],
        "issues": issues_of(reader, plan, content),
        "seen": str(Seen(plan.revision, plan.digest, plan.preview_id)),
        "tally": tally,
        "refusal": gate.why_not_approve(reader, plan),
        "may_approve": gate.awaits(reader, plan),
        "is_last": tally and tally.is_last(reader),
        "may_reject": not gate.why_not_reject(reader, plan),
        "comment": request.typed.get("comment", "") if request.typed.get("plan") == plan.pk else "",
    }


def _decide(request: Request, caller_id: int) -> Done:
    plan_id, action = request.typed.get("plan", ""), request.typed.get("do", "")
    decision.ACTIONS[action](request, plan_id)
    plan = access.readable(request.user, plan_id)
    outcome = "Rejected" if action == "reject" else "Approved and started" if plan.has_run else "You have approved"
    return Done(f"{outcome}: {plan.title}")


waiting = page_with_forms(_show, {"approve": _decide, "reject": _decide})
