"""`{% load single_calls %}`: what a review page says around a single call."""

from typing import Any

from django import template

from plangate.accounts.models import Account
from plangate.calls import for_approvers
from plangate.common.jsontext import decode
from plangate.console.plans.status import status_of, with_status
from plangate.plans import access
from plangate.plans.models import Plan

register = template.Library()


@register.inclusion_tag("single_calls/twin.html")
def twin_note(reader: Account, plan: Plan) -> dict[str, Any]:
    twin_id = for_approvers.twin_of(plan)
    twin = with_status(access.visible(reader)).filter(pk=twin_id).first() if twin_id else None
    return {"plan": plan, "has_twin": bool(twin_id), "twin": twin, "status": twin and status_of(twin)}


@register.inclusion_tag("single_calls/lookups.html")
def looked_up_before(reader: Account, plan: Plan) -> dict[str, Any]:
    return {
        "plan": plan,
        "lookups": [(each, decode(each.args)) for each in for_approvers.looked_up_before(reader, plan)],
    }


@register.inclusion_tag("single_calls/others.html")
def other_waiting_calls(reader: Account, plan: Plan) -> dict[str, Any]:
    return {"plan": plan, "count": for_approvers.waiting_calls(reader, plan.author_id).exclude(pk=plan.pk).count()}
