"""`{% load routines %}`: what a review page says of a routine, of an instance, and of a plan that could be one."""

from typing import Any

from django import template

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.plans.content import Content
from plangate.plans.models import Plan
from plangate.plans.selectors import approval_of
from plangate.review.description import describe
from plangate.routines.suggestions import plans_alike

register = template.Library()


@register.inclusion_tag("routines/worst_day.html")
def worst_day(content: Content) -> dict[str, Any]:
    return {"terms": content.document.routine, "worst_day": describe(content).worst_day}


@register.inclusion_tag("routines/acknowledge.html")
def acknowledge_routine(content: Content) -> dict[str, Any]:
    return worst_day(content)


@register.inclusion_tag("routines/instance.html")
def instance_note(plan: Plan) -> dict[str, Any]:
    return {"authorized": approval_of(plan) if plan.routine_id and plan.has_run else None}


@register.inclusion_tag("routines/hint.html")
def routine_hint(reader: Account, plan: Plan) -> dict[str, Any]:
    return {"plan": plan, "alike": len(plans_alike(reader, plan)) if allows(reader, Action.DECIDE) else 0}
