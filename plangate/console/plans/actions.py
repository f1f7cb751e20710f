"""The buttons of a plan's page. Each form names the digest that was on the page, and is safe to send twice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.console.plans.inputs import given_input
from plangate.console.plans.review import review_page
from plangate.console.views import Request, action
from plangate.plans import access, lifecycle, refusals
from plangate.plans.core.records import Approved, Decision, Expired, Froze, Rejected, Unfroze
from plangate.plans.models import Plan, State
from plangate.plans.selectors import decisions, frozen_at
from plangate.review import clones, gate
from plangate.review.core.phrases import counted
from plangate.runs import control
from plangate.runs.core.inputs import completed_input
from plangate.runs.journal import program_at


@action
def act(request: Request, plan_id: str, verb: str) -> HttpResponse:
    """A refusal is shown on the plan's page as it now stands, with what was typed and what has changed."""
    plan = access.readable(request.user, plan_id)
    try:
        return VERBS[verb](request, plan) or redirect("plan", plan_id)
    except Refusal as refusal:
        return review_page(request, plan_id, refusal)


def _digest(request: Request) -> str:
    return request.POST.get("digest", "")


def _comment(request: Request) -> str:
    return request.POST.get("comment", "").replace("\r\n", "\n")


@contextmanager
def _once(request: Request, plan: Plan, kind: type[Decision], digest: str) -> Iterator[None]:
    """The second click of a double click is refused because the first one worked. That is no news to its sender."""
    try:
        yield
    except Refusal:
        plan.refresh_from_db()
        last = next(reversed(decisions(plan)), None)
        if isinstance(last, Expired) or not isinstance(last, kind):
            raise
        if (last.by.id, last.digest) != (request.user.pk, digest):
            raise


def freeze_once(request: Request, plan: Plan, digest: str) -> None:
    with _once(request, plan, Froze, digest):
        lifecycle.freeze(request.user, plan.pk, digest)
        messages.success(request, "Frozen. It now waits for review.")


def _freeze(request: Request, plan: Plan) -> None:
    freeze_once(request, plan, _digest(request))


def _unfreeze(request: Request, plan: Plan) -> None:
    with _once(request, plan, Unfroze, _digest(request)):
        _ensure_seen(request, plan)
        lifecycle.unfreeze(request.user, plan.pk)
        messages.success(request, "Unfrozen. It is a draft again, and needs a new approval.")


def _approve(request: Request, plan: Plan) -> None:
    acknowledged = request.POST.get("acknowledge", False)
    with _once(request, plan, Approved, _digest(request)):
        voted = gate.approve(request.user, plan.pk, _digest(request), _comment(request), acknowledged)
        if voted.state == State.REVIEWABLE:
            messages.success(request, "Your approval is recorded. The plan still waits for others.")


def _reject(request: Request, plan: Plan) -> None:
    with _once(request, plan, Rejected, _digest(request)):
        gate.reject(request.user, plan.pk, _digest(request), _comment(request))


def _approve_and_run(request: Request, plan: Plan) -> HttpResponse | None:
    if plan.digest == _digest(request) and not gate.why_not_approve(request.user, plan):
        # A slip in the input should not leave the plan approved, and open to its author's input instead.
        completed_input(program_at(plan.digest), _input(request, plan))
    _approve(request, plan)
    plan.refresh_from_db()
    return None if plan.state == State.REVIEWABLE else _run(request, plan)


def _run(request: Request, plan: Plan) -> HttpResponse:
    _ensure_seen(request, plan)
    try:
        control.start(request.user, plan.pk, _input(request, plan))
    except Refusal as refusal:
        mine = Plan.objects.filter(pk=plan.pk, run__started_by=request.user)
        if refusal.code != "run_exists" or not mine.exists():
            raise
    return redirect("run", plan.pk)


def _input(request: Request, plan: Plan) -> JsonObject:
    return given_input(frozen_at(plan.digest), request.POST) if plan.digest else {}


def _ensure_seen(request: Request, plan: Plan) -> None:
    """A draft has no digest to compare. The service has its own refusal for that."""
    if plan.digest not in ("", _digest(request)):
        raise refusals.digest_mismatch(plan)


def _clone(request: Request, plan: Plan) -> HttpResponse:
    clone, _ = clones.clone(request.user, plan.pk, request.POST.get("clone_id"))
    return redirect("plan", clone.pk)


def _keep(request: Request, plan: Plan) -> None:
    try:
        kept = clones.keep_results(request.user, plan.pk, request.POST.getlist("node") or None)
    except Refusal:
        # After the first click of a double click, the newest record is the sender's edit of the revision they saw.
        newest = plan.records.latest("position")
        first_click = ("edited", request.user.pk, request.POST.get("revision"))
        if (newest.type, newest.by_id, str(newest.revision - 1)) != first_click:
            raise
    else:
        messages.success(request, f"Kept {counted(len(kept), 'result')}. What was kept will not be called again.")


VERBS: dict[str, Callable[[Request, Plan], HttpResponse | None]] = {
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "approve": _approve,
    "approve_and_run": _approve_and_run,
    "reject": _reject,
    "start": _run,
    "clone": _clone,
    "keep": _keep,
}
