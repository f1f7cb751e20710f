"""What the box beside a plan offers its reader. The services check again, whatever is offered here."""

from typing import Any

from plangate.console.plans.inputs import input_fields
from plangate.console.views import Request
from plangate.plans import access
from plangate.plans.content import Content
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.review import gate
from plangate.review.core.phrases import counted


def decision_context(request: Request, plan: Plan, content: Content) -> dict[str, Any]:
    reader = request.user
    context: dict[str, Any] = {
        "may_write": access.may_write(reader, plan),
        "may_control": access.may_control(reader, plan),
        "may_export": access.may_export(reader),
    }
    if not (tally := gate.tally(plan)):
        return context
    context |= {
        "tally": tally,
        "inputs": input_fields(content.frozen, request.POST),
        "expires": plan.state_since + policy().approval_lifetime,
    }
    if plan.state != State.REVIEWABLE:
        return context
    obstacle = gate.why_not_approve(reader, plan)
    others = [voter for voter in tally.voters if voter.id != reader.pk]
    casts_last_vote = len(others) + 1 >= tally.needed
    has_voted = others != tally.voters and not casts_last_vote
    return context | {
        "obstacle": obstacle,
        "has_voted": has_voted,
        "may_approve": not obstacle and not has_voted,
        "may_reject": not gate.why_not_reject(reader, plan),
        "casts_last_vote": casts_last_vote,
        "lifetime": _lifetime(),
    }


def _lifetime() -> str:
    """In the largest unit that says it exactly, since a rounded figure would promise too short or too long a time."""
    seconds = policy().approval_lifetime_seconds
    for unit, length in {"day": 86_400, "hour": 3_600, "minute": 60}.items():
        if seconds % length == 0:
            return counted(int(seconds // length), unit)
    return f"{seconds:,g} seconds"
