"""The pages about routines: the list, one routine's use, and a draft made from plans that are alike."""

from dataclasses import dataclass
from decimal import Decimal

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows, require
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import decode, encode
from plangate.common.wording import counted
from plangate.console.plans.inputs import input_fields, typed_input
from plangate.console.plans.review import steps_context
from plangate.console.plans.source import as_yaml
from plangate.console.plans.status import status_of, with_status
from plangate.console.submissions import Done, number_in, page_with_forms
from plangate.console.views import Request, slice_of, version_of
from plangate.plans import access, editing, lifecycle, refusals
from plangate.plans.core.amounts import amount_words
from plangate.plans.core.records import Authorized
from plangate.plans.models import Plan
from plangate.plans.selectors import approval_of
from plangate.review.description import describe
from plangate.routines import selectors
from plangate.routines.budget import Usage, usage_of
from plangate.routines.instances import use_routine
from plangate.routines.selectors import ApprovedRoutine
from plangate.routines.suggestions import plans_alike, suggested_routine
from plangate.runs.models import IS_OVER, Run


@dataclass(frozen=True, slots=True)
class Meter:
    """The use of one limit."""

    used: str
    limit: str
    percent: int


@dataclass(frozen=True, slots=True)
class Row:
    """What the pages show of a routine."""

    routine: ApprovedRoutine
    usage: Usage
    meters: list[Meter]
    unfinished: int
    may_read: bool
    may_stop: bool


def _row(reader: Account, routine: ApprovedRoutine) -> Row:
    plan, terms, usage = routine.plan, routine.terms, usage_of(routine.plan)
    meters = [Meter(f"{usage.runs:,}", counted(terms.runs_per_day, "run"), _percent(usage.runs, terms.runs_per_day))]
    for unit, most in terms.budget.items():
        meters.append(
            Meter(amount_words(usage.of(unit), unit), amount_words(most, unit), _percent(usage.of(unit), most))
        )
    may_read = access.visible(reader).filter(pk=plan.pk).exists()
    may_stop = may_read and not routine.end and access.may(reader, Action.CONTROL, plan)
    unfinished = Run.objects.filter(plan__routine=plan).exclude(IS_OVER).count()
    return Row(routine, usage, meters, unfinished, may_read, may_stop)


def _percent(used: int | Decimal, most: int | Decimal) -> int:
    return 100 if used >= most else min(int(100 * used / most), 99)


def _show_all(request: Request) -> HttpResponse:
    found = slice_of(request, selectors.find_routines(request.user), 25)
    rows = [_row(request.user, routine) for routine in found.rows]
    return render(request, "routines/list.html", {"found": found, "rows": rows})


def _stop(request: Request, plan_id: str = "") -> Done:
    plan_id = plan_id or request.typed.get("routine", "")
    if selectors.approved_routine(request.user, plan_id).end:
        raise Refusal("changed_meanwhile", f"The routine `{plan_id}` had already ended.", "Nothing was changed.")
    lifecycle.unfreeze(request.user, plan_id, number_in(request.typed, "seen"))
    return Done(f"The routine {plan_id} has ended, and its unfinished instances are cancelled.")


def _show_one(request: Request, plan_id: str) -> HttpResponse:
    routine = selectors.approved_routine(request.user, plan_id)
    may_use = routine.may_use(request.user)
    found = slice_of(request, with_status(selectors.instances_of(request.user, routine.plan)), 25)
    context = {
        "row": _row(request.user, routine),
        "routine": routine,
        **steps_context(describe(routine.content)),
        "changed_tool": None if routine.end else catalog().changed(routine.frozen.facts),
        "may_use": may_use,
        "inputs": input_fields(routine.plan, request.typed) if may_use else [],
        # With the instance's id in the form, sending it again after a lost answer makes one instance.
        "seen": f"{routine.approval.digest}:{editing.new_plan_id()}",
        "found": found,
        "instances": [(plan, status_of(plan), _charged(plan)) for plan in found.rows],
    }
    return render(request, "routines/routine.html", context)


def _charged(instance: Plan) -> str:
    record = approval_of(instance)
    assert isinstance(record, Authorized)
    return ", ".join(amount_words(Decimal(amount), unit) for unit, amount in record.charge.items())


def _use(request: Request, plan_id: str) -> Done:
    routine = selectors.approved_routine(request.user, plan_id)
    digest, _, instance_id = request.typed.get("seen", "").partition(":")
    if digest != routine.approval.digest:
        message = "The routine was approved again after you opened this page, so nothing was started."
        raise Refusal("changed_meanwhile", message, "Read how it stands now, and decide again.")
    if routine.end:
        raise refusals.not_executable(routine.plan)
    given = typed_input(routine.plan, request.typed, is_whole=True)
    try:
        instance, _ = use_routine(request.user, plan_id, given, instance_id or None)
    except Refusal as refusal:
        if refusal.code != "plan_exists":
            raise
        message = f"This form was sent before, with another input, and started `{instance_id}`."
        raise Refusal("already_done", message, "Send it again to start a second instance.") from None
    return Done(next_page=instance.run_path)


def _show_suggestion(request: Request, plan_id: str) -> HttpResponse:
    plan = access.readable(request.user, plan_id)
    alike = plans_alike(request.user, plan)
    source = as_yaml(suggested_routine(alike)) if alike else ""
    context = {
        "plan": plan,
        "alike": alike,
        "source": source,
        "seen": f"{version_of(source)}:{editing.new_plan_id()}",
        "may_create": allows(request.user, Action.CREATE),
    }
    return render(request, "routines/suggestion.html", context)


def _save_suggestion(request: Request, plan_id: str) -> Done:
    alike = plans_alike(request.user, access.readable(request.user, plan_id))
    require(request.user, Action.CREATE)
    document = suggested_routine(alike) if alike else None
    version, _, draft_id = request.typed.get("seen", "").partition(":")
    if not document or version != version_of(as_yaml(document)):
        message = "The plans that this draft is made from have changed since you opened it, so nothing was saved."
        raise Refusal("changed_meanwhile", message, "Read it again.")
    draft, _ = editing.create(request.user, decode(encode(document)), draft_id or None)
    return Done("Saved as a draft. Check its limits, and then freeze it.", reverse("edit_plan", args=[draft.pk]))


routines = page_with_forms(_show_all, {"stop": _stop})
routine = page_with_forms(_show_one, {"stop": _stop, "use": _use})
suggestion = page_with_forms(_show_suggestion, {"save": _save_suggestion})
