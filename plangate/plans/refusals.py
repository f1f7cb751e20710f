"""Refusals for a plan that is in the wrong state. Each says which decision put it there, and whose that was."""

from django.utils.timezone import localtime

from plangate.common.errors import Refusal
from plangate.common.wording import timestamp
from plangate.plans.core.records import Approved, Authorized, Expired, Froze, Rejected, Unfroze, Voted
from plangate.plans.models import Plan, State
from plangate.plans.selectors import decisions, erased

RESTORE_THE_TOOL = (
    "Have the operator restore it, or unfreeze the plan and have it reviewed with the tools as they are now."
)
_STATES: dict[str, str] = {
    State.EDITABLE: "is a draft",
    State.REVIEWABLE: "waits for review",
    State.EXECUTABLE: "is approved",
}


def _describe_state(plan: Plan) -> str:
    """A sentence on the plan's state, and on what led to it."""
    last = next((record for record in reversed(decisions(plan)) if not isinstance(record, Voted)), None)
    match last:
        case Froze():
            cause = f"{last.by.name} froze it"
        case Authorized():
            cause = f"{last.by.name} started it on the authority of the routine `{last.routine.id}`"
        case Approved():
            cause = f"{' and '.join(voter.name for voter in last.voters)} approved it"
        case Rejected():
            cause = f"{last.by.name} rejected it"
        case Unfroze():
            cause = f"{last.by.name} unfroze it"
        case Expired():
            cause = "a restore withdrew its approval" if last.cause == "restore" else "its approval expired"
        case None:
            return f"`{plan.pk}` {_STATES[plan.state]}, and has never been frozen."
    return f"`{plan.pk}` {_STATES[plan.state]}: {cause} at {timestamp(localtime(last.at))}."


def _wrong_state(code: str, plan: Plan, fix: str) -> Refusal:
    if plan.is_erased:
        return erased(plan.pk)
    return Refusal(code, _describe_state(plan), fix, state=plan.state)


def not_editable(plan: Plan) -> Refusal:
    fix = "It has a run, so clone it and edit the clone." if plan.has_run else "To change it, unfreeze it first."
    return _wrong_state("not_editable", plan, fix)


def not_reviewable(plan: Plan) -> Refusal:
    fix = "Wait until it is frozen." if plan.state == State.EDITABLE else "To withdraw that approval, unfreeze it."
    return _wrong_state("not_reviewable", plan, "It has a run, so that decision is final." if plan.has_run else fix)


def not_frozen(plan: Plan) -> Refusal:
    return _wrong_state("not_frozen", plan, "Edit it as it is.")


def not_executable(plan: Plan) -> Refusal:
    fix = "Freeze it, and wait for its approval." if plan.state == State.EDITABLE else "Wait for its approval."
    return _wrong_state("not_executable", plan, fix)


def run_exists(plan: Plan) -> Refusal:
    fix = "Read, abort or resume that run. To do the work again, clone the plan."
    return Refusal("run_exists", f"`{plan.pk}` has a run already, and a plan runs only once.", fix)


def plan_exists(plan_id: str, fix: str) -> Refusal:
    return Refusal("plan_exists", f"The id `{plan_id}` is taken.", fix)


def is_routine(plan: Plan) -> Refusal:
    fix = f"Once it is approved, make an instance of it: POST /plans/{plan.pk}/instances, or `plangate use {plan.pk}`."
    return Refusal("is_routine", f"`{plan.pk}` is a routine, which never runs itself.", fix)


def routine_ended(plan: Plan) -> Refusal:
    message = f"The routine `{plan.pk}` ended while this request was under way."
    return Refusal("not_executable", message, "Read how it stands now.", state=plan.state)


def approval_expired(plan: Plan, expired: Expired) -> Refusal:
    if plan.is_routine:
        message = f"The routine `{plan.pk}` has ended: {expired.why}."
        return Refusal("approval_expired", message, "Its author can freeze it, and have it approved again.")
    message = f"The approval of `{plan.pk}` no longer holds: {expired.why}. The plan is a draft again."
    return Refusal("approval_expired", message, "Freeze it, and have it approved again. It can still run once.")


def decided_meanwhile(plan: Plan) -> Refusal:
    last = decisions(plan)[-1]
    message = f"{last.by.name} has voted for `{plan.pk}`." if isinstance(last, Voted) else _describe_state(plan)
    return Refusal("changed_meanwhile", f"{message} That was after you opened it.", "Read it, and decide again.")


def digest_mismatch(plan: Plan) -> Refusal:
    """The refusal for an outdated digest. It omits the current one, so that the caller must read the content."""
    message = f"The digest named is not that of `{plan.pk}` as it now stands, at revision {plan.revision}."
    return Refusal("digest_mismatch", message, "Read the plan again, and name the digest that comes with it.")
