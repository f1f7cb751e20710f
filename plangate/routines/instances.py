"""Using a routine: one transaction makes a new plan of it, charges it, takes it through the gate and starts it."""

from collections.abc import Callable

from plangate.accounts.models import Account
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, same
from plangate.plans import access, editing, lifecycle, refusals
from plangate.plans.core.frozen import digest_of
from plangate.plans.core.records import Expired
from plangate.plans.core.totals import plan_totals
from plangate.plans.log import locked
from plangate.plans.models import Plan
from plangate.plans.selectors import approval_of
from plangate.review import gate
from plangate.routines import budget
from plangate.routines.ending import end_if_changed
from plangate.routines.selectors import ApprovedRoutine, reachable
from plangate.runs import control
from plangate.runs.core.inputs import input_to_start
from plangate.runs.journal import program_at


def use_routine(caller: Account, routine_id: str, given: JsonObject, plan_id: str | None = None) -> tuple[Plan, bool]:
    """Starts an instance, and says whether it is new. The same caller, `plan_id` and input get the first one back."""
    # A repeated request gets its answer, even if the routine has ended since.
    if plan_id is not None and (earlier := _made_before(caller, routine_id, given, editing.checked_id(plan_id))):
        return earlier, False
    plan, routine = reachable(caller, routine_id)
    if routine and routine.end and not access.visible(caller).filter(pk=plan.pk).exists():
        # The other refusals tell what has become of its draft, and who decided that.
        code = "approval_expired" if isinstance(routine.end, Expired) else "not_executable"
        fix = "Ask its author to have it approved again, or submit the work as a plan of your own."
        raise Refusal(code, f"The routine `{plan.pk}` has ended.", fix)
    if not plan.is_routine:
        fix = "Start it as a plan. To make a routine of it, add the key `routine` to a draft."
        raise Refusal("not_a_routine", f"`{plan.pk}` is not a routine.", fix)
    if not routine:
        lifecycle.ensure_approved(plan)  # which says best why it is not
        raise refusals.routine_ended(plan)
    return start_instance(caller, routine, given, plan_id)


def start_instance(
    caller: Account,
    routine: ApprovedRoutine,
    given: JsonObject,
    plan_id: str | None = None,
    on_made: Callable[[Plan], object] = lambda _: None,
) -> tuple[Plan, bool]:
    """Like `use_routine`, for a routine that has been read. `on_made` gets a new instance inside its transaction.

    A refusal leaves no plan and no charge. Call it outside a transaction, so that a refusal can't undo an expiry.
    """
    # 1. All that can be checked without the routine's lock.
    _ensure_usable(caller, routine)
    control.refuse_secrets(given)
    plan, approval, program = routine.plan, routine.approval, program_at(routine.approval.digest)
    values = input_to_start(program, approval.input, given)
    amounts = plan_totals(program.analysis, values).by_unit
    frozen = routine.frozen.instance(plan_id or editing.new_plan_id(), approval.digest)
    text = frozen.text()
    # 2. The lock orders this against the routine's other uses, and against its end.
    with locked(plan):
        if plan_id and (earlier := _made_before(caller, plan.pk, given, plan_id)):
            return earlier, False
        if plan.digest != approval.digest:
            raise refusals.routine_ended(plan)
        with editing.creating_whole(caller, frozen, digest_of(text), plan) as instance:
            charged = budget.charge(instance, plan, routine.terms, amounts)
            lifecycle.store_frozen(caller, instance, text)
            gate.authorize_instance(caller, instance, plan, approval, given, charged)
        on_made(instance)
        control.create_run(caller, instance, values)
    return instance, True


def _made_before(caller: Account, routine_id: str, given: JsonObject, plan_id: str) -> Plan | None:
    """The instance that this same request made. None if the id is free, and a refusal if it is taken otherwise."""
    if not (taken := Plan.objects.filter(pk=plan_id).first()):
        return None
    if (taken.author_id, taken.routine_id) != (caller.pk, routine_id):
        reachable(caller, routine_id)
        raise refusals.plan_exists(plan_id, "Choose another id, or send none.")
    instance = access.readable(caller, plan_id)
    if not same(approval_of(instance).input, given):
        fix = "It is an instance of this routine with another input. Send that input, or choose another id."
        raise refusals.plan_exists(plan_id, fix)
    return instance


def _ensure_usable(caller: Account, routine: ApprovedRoutine) -> None:
    if refusal := routine.why_not_use(caller):
        raise refusal
    lifecycle.ensure_approved(routine.plan)
    _ensure_tools_unchanged(routine)


def _ensure_tools_unchanged(routine: ApprovedRoutine) -> None:
    if not (change := catalog().changed(routine.frozen.facts)):
        return
    if difference := end_if_changed(routine.plan):
        fix = "Its author can freeze it, and have it approved with the tools as they are now."
        raise Refusal("tool_changed", f"{difference} That ends the routine `{routine.plan.pk}`.", fix)
    raise Refusal("tool_changed", change, "Try again once the operator has restored it, or finished upgrading it.")
