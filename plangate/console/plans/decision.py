"""The box beside a plan: which buttons it offers its reader, and what they do.

Each form names the revision, digest and preview that were on the page, and the services check every permission again.
"""

from functools import partial
from typing import Any
from urllib.parse import urlencode

from plangate.accounts.permissions import Action
from plangate.common.errors import Refusal
from plangate.common.wording import counted
from plangate.console.plans.inputs import InputField, input_fields, typed_input, with_earlier_input
from plangate.console.plans.seen import Seen
from plangate.console.submissions import Done, FormHandler, number_in
from plangate.console.views import Request
from plangate.plans import access, lifecycle, previews, refusals
from plangate.plans.log import as_of
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import approval_of
from plangate.review import clones, gate
from plangate.runs import control

FROZEN = "Frozen. It now waits for review."


def decision_context(request: Request, plan: Plan, known_revision: int) -> dict[str, Any]:
    """What the box shows to this reader. `known_revision` is the one that a refused form was filled in for."""
    reader, tally = request.user, gate.tally(plan)
    may_control = access.may(reader, Action.CONTROL, plan) and not plan.has_run
    context: dict[str, Any] = {
        "may_write": access.may(reader, Action.EDIT, plan),
        "may_unfreeze": may_control and plan.state != State.EDITABLE,
        "may_export": access.may(reader, Action.EXPORT, plan),
        "tally": tally,
    }
    takes_comment = takes_input = False
    if plan.state == State.EXECUTABLE:
        approval = approval_of(plan)
        void = "" if plan.has_run else lifecycle.why_void(plan, approval)
        takes_input = may_control and not void
        context |= {"approval": approval, "void": void, "expires": plan.state_since + lifecycle.lifetime_of(plan)}
    elif tally:
        may_approve, takes_comment = gate.awaits(reader, plan), not gate.why_not_reject(reader, plan)
        takes_input = may_approve and tally.is_last(reader)
        context |= {
            "approval_refusal": gate.why_not_approve(reader, plan),
            "may_approve": may_approve,
            "has_voted": tally.includes(reader),
            "may_reject": takes_comment,
            "lifetime": _lifetime(),
        }
    takes_input = takes_input and not plan.is_routine
    inputs = input_fields(plan, request.typed) if takes_input else []
    unsent = _unsent_input(request, plan, known_revision, inputs)
    if inputs and not request.typed and (earlier := clones.earlier_input(reader, plan)):
        context["input_from"], inputs = earlier.plan, with_earlier_input(inputs, earlier.values)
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
    """An approval's lifetime, in the largest unit that states it without rounding."""
    seconds = policy().approval_lifetime_seconds
    for unit, length in {"day": 86_400, "hour": 3_600, "minute": 60}.items():
        if seconds % length == 0:
            return counted(int(seconds // length), unit)
    return f"{seconds:,g} seconds"


def _digest(request: Request) -> str:
    return Seen.in_form(request.typed).digest


def _plan_as_shown(request: Request, plan_id: str) -> Plan:
    """The plan, unless it is frozen with another digest than the page showed. A draft is left to the services."""
    plan = access.readable(request.user, plan_id)
    if plan.digest not in ("", _digest(request)):
        raise refusals.digest_mismatch(plan)
    return plan


def _freeze(request: Request, plan_id: str) -> Done:
    lifecycle.freeze(request.user, plan_id, _digest(request))
    return Done(FROZEN)


def _unfreeze(request: Request, plan_id: str) -> Done:
    lifecycle.unfreeze(request.user, _plan_as_shown(request, plan_id).pk, number_in(request.typed, "log_length"))
    return Done("Unfrozen. It is a draft again, and needs a new approval.")


def _approve(request: Request, plan_id: str, *, start: bool = False) -> Done:
    form, plan = request.typed, _plan_as_shown(request, plan_id)
    given = typed_input(plan, form, is_whole=start)
    comment, acknowledged = form.get("comment", ""), form.get("acknowledge", False)
    count = gate.tally(plan) if comment and not gate.why_not_approve(request.user, plan) else None
    if count and count.includes(request.user) and not count.is_last(request.user):
        message = "You have approved this plan already, so this comment was not recorded."
        raise Refusal("changed_meanwhile", message, "Your approval still counts.")
    plan = gate.approve(
        request.user,
        plan_id,
        _digest(request),
        comment,
        acknowledged,
        given,
        start=start,
        preview=Seen.in_form(form).preview,
        acknowledge_routine="acknowledge_routine" in form,
    )
    if start:
        return Done(next_page=plan.run_path)
    return Done("Your approval is recorded. The plan still waits for others." if plan.state == State.REVIEWABLE else "")


def _reject(request: Request, plan_id: str) -> Done:
    seen = Seen.in_form(request.typed)
    gate.reject(request.user, plan_id, seen.digest, request.typed.get("comment", ""), seen.preview)
    return Done()


def _look_again(request: Request, plan_id: str) -> Done:
    plan, seen = _plan_as_shown(request, plan_id), Seen.in_form(request.typed)
    if not previews.why_not_refresh(request.user, plan):
        previews.ensure_seen(plan, seen.preview)  # Replacing a newer one would void the votes on it.
    previews.request_preview(request.user, plan_id)
    return Done(next_page=f"{plan.console_path}?{urlencode({'since': str(seen)})}")


def _start(request: Request, plan_id: str) -> Done:
    plan = _plan_as_shown(request, plan_id)
    control.start(request.user, plan_id, typed_input(plan, request.typed, is_whole=True), _digest(request))
    return Done(next_page=plan.run_path)


def _clone(request: Request, plan_id: str) -> Done:
    clone, _ = clones.clone(request.user, plan_id, request.typed.get("clone_id"))
    return Done(next_page=clone.console_path)


def _keep(request: Request, plan_id: str) -> Done:
    nodes, revision = request.typed.getlist("node") or None, number_in(request.typed, "seen")
    kept = clones.keep_results(request.user, plan_id, nodes, revision)
    return Done(f"Kept {counted(len(kept), 'step')}. A call that is done will not be made again.")


ACTIONS: dict[str, FormHandler] = {
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "approve": _approve,
    "approve_and_run": partial(_approve, start=True),
    "reject": _reject,
    "look_again": _look_again,
    "start": _start,
    "clone": _clone,
    "keep": _keep,
}
