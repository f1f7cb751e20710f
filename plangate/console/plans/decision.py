"""What the box beside a plan offers its reader. The services check again, whatever is offered here."""

from typing import Any

from plangate.accounts.permissions import Action
from plangate.console.plans.inputs import InputField, input_fields
from plangate.console.views import Request
from plangate.plans import access, lifecycle
from plangate.plans.log import as_of
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import approval_of
from plangate.review import gate
from plangate.review.core.prose.phrases import counted


def decision_context(request: Request, plan: Plan, known_revision: int) -> dict[str, Any]:
    """`known_revision` is the one that a refused form was filled in for."""
    reader, tally = request.user, gate.tally(plan)
    context: dict[str, Any] = {
        "may_write": access.may(reader, Action.EDIT, plan),
        "may_control": access.may(reader, Action.CONTROL, plan),
        "may_export": access.may(reader, Action.EXPORT, plan),
        "tally": tally,
    }
    takes_comment = takes_input = False
    if plan.state == State.EXECUTABLE:
        approval = approval_of(plan)
        void = "" if plan.has_run else lifecycle.why_void(plan, approval)
        takes_input = context["may_control"] and not (plan.has_run or void)
        context |= {"approval": approval, "void": void, "expires": plan.state_since + policy().approval_lifetime}
    elif tally:
        may_approve, takes_comment = gate.awaits(reader, plan), not gate.why_not_reject(reader, plan)
        takes_input = may_approve and tally.is_last(reader)
        context |= {
            "obstacle": gate.why_not_approve(reader, plan),
            "may_approve": may_approve,
            "may_reject": takes_comment,
            "lifetime": _lifetime(),
        }
    inputs = input_fields(plan, request.typed) if takes_input else []
    unsent = _unsent_input(request, plan, known_revision, inputs)
    if not takes_comment and (comment := request.typed.get("comment")):
        unsent.insert(0, ("Comment", comment))
    return context | {"may_start": takes_input, "inputs": inputs, "unsent": unsent}


def _unsent_input(request: Request, plan: Plan, revision: int, offered: list[InputField]) -> list[tuple[str, str]]:
    """What was typed into fields that the page no longer has."""
    froze = request.refusal and plan.records.filter(type="froze", revision=revision).first()
    fields = input_fields(as_of(plan, froze.position), request.typed) if froze else []
    kept = {field.name for field in offered if field.typed in field.options or not field.options}
    return [(field.name, field.typed) for field in fields if field.typed and field.name not in kept]


def _lifetime() -> str:
    """In the largest unit that says it exactly, since a rounded figure would promise too short or too long a time."""
    seconds = policy().approval_lifetime_seconds
    for unit, length in {"day": 86_400, "hour": 3_600, "minute": 60}.items():
        if seconds % length == 0:
            return counted(int(seconds // length), unit)
    return f"{seconds:,g} seconds"
