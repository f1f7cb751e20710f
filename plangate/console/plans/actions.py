"""The buttons of a plan's page. Each form names the revision and the digest that were on the page."""

from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.console.plans.inputs import input_fields, typed_input
from plangate.console.submissions import Action, Done, number_in
from plangate.console.views import Request
from plangate.plans import access, lifecycle, refusals
from plangate.plans.models import Plan, State
from plangate.review import clones, gate
from plangate.review.core.prose.phrases import counted
from plangate.runs import control

FROZEN = "Frozen. It now waits for review."


def _digest(request: Request) -> str:
    return request.typed.get("seen", "").partition("-")[2]


def _as_seen(request: Request, plan_id: str) -> Plan:
    """A draft has no digest to compare. Each service has its own refusal for that."""
    plan = access.readable(request.user, plan_id)
    if plan.digest not in ("", _digest(request)):
        raise refusals.digest_mismatch(plan)
    return plan


def _freeze(request: Request, plan_id: str) -> Done:
    lifecycle.freeze(request.user, plan_id, _digest(request))
    return Done(FROZEN)


def _unfreeze(request: Request, plan_id: str) -> Done:
    lifecycle.unfreeze(request.user, _as_seen(request, plan_id).pk, number_in(request.typed, "log_length"))
    return Done("Unfrozen. It is a draft again, and needs a new approval.")


def _approve(request: Request, plan_id: str, *, start: bool = False) -> Done:
    form, plan = request.typed, _as_seen(request, plan_id)
    given = _input(request, plan, is_whole=start)
    comment, acknowledged = form.get("comment", ""), form.get("acknowledge", False)
    if comment and not (gate.why_not_approve(request.user, plan) or gate.awaits(request.user, plan)):
        message = "You have approved this plan already, so this comment was not recorded."
        raise Refusal("changed_meanwhile", message, "Your approval still counts.")
    plan = gate.approve(request.user, plan_id, _digest(request), comment, acknowledged, given, start=start)
    if start:
        return Done(next_page=plan.run_path)
    return Done("Your approval is recorded. The plan still waits for others." if plan.state == State.REVIEWABLE else "")


def _approve_and_run(request: Request, plan_id: str) -> Done:
    return _approve(request, plan_id, start=True)


def _reject(request: Request, plan_id: str) -> Done:
    gate.reject(request.user, plan_id, _digest(request), request.typed.get("comment", ""))
    return Done()


def _start(request: Request, plan_id: str) -> Done:
    plan = _as_seen(request, plan_id)
    control.start(request.user, plan_id, _input(request, plan, is_whole=True), _digest(request))
    return Done(next_page=plan.run_path)


def _input(request: Request, plan: Plan, *, is_whole: bool) -> JsonObject:
    return typed_input(input_fields(plan, request.typed), is_whole=is_whole)


def _clone(request: Request, plan_id: str) -> Done:
    clone, _ = clones.clone(request.user, plan_id, request.typed.get("clone_id"))
    return Done(next_page=clone.console_path)


def _keep(request: Request, plan_id: str) -> Done:
    nodes, revision = request.typed.getlist("node") or None, number_in(request.typed, "seen")
    kept = clones.keep_results(request.user, plan_id, nodes, revision)
    return Done(f"Kept {counted(len(kept), 'result')}. What was kept will not be called again.")


ACTIONS: dict[str, Action] = {
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "approve": _approve,
    "approve_and_run": _approve_and_run,
    "reject": _reject,
    "start": _start,
    "clone": _clone,
    "keep": _keep,
}
