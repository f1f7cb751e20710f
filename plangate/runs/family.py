"""Keeps the plans of one family, an original and all its clones, from doing the same work twice."""

from collections.abc import Iterator

from plangate.accounts.models import Account
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.common.rows import rows_where
from plangate.plans.access import visible
from plangate.plans.core.records import Approved
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.events import AbortRequested, RunInterrupted
from plangate.runs.core.family_calls import Family, FamilyCall, calls_of
from plangate.runs.core.history import History
from plangate.runs.journal import Journal, append_transaction
from plangate.runs.models import Run
from plangate.runs.selectors import history_of
from plangate.runs.store.sql import SqlStore


def relatives_runs(plan: Plan) -> list[Run]:
    """The runs of the family's other plans, the oldest first."""
    relatives = "SELECT id FROM plans_plan WHERE family = %s AND id <> %s"
    return rows_where(Run, f"plan_id IN ({relatives}) ORDER BY id", plan.family, plan.pk)


def family_of(plan: Plan) -> Family:
    """The calls made by the family's other plans. If `plan` has run, only the calls made before its approval."""
    approved_at = plan.state_since if plan.has_run else None
    runs = relatives_runs(plan)

    def calls() -> Iterator[tuple[FamilyCall, Json]]:
        for run in runs:
            with history_of(run) as history:
                for call, args in calls_of(history, ARTIFACT_STORE):
                    if not approved_at or call.frame.attempts[0].entered_at < approved_at:
                        yield call, args

    if plan.is_routine:  # A routine (a plan approved for many runs) reuses nothing: each run begins a new family.
        return Family(calls(), unreadable=[run.plan_id for run in runs])
    # No result is reused from a plan that this plan's author may not read.
    return Family(calls(), unreadable=unreadable_to(plan.author, plan) if runs else ())


def lock_family(plan: Plan) -> None:
    """Locks the original plan's row, by an update that changes nothing, so that a family's plans start in turn."""
    if plan.family != plan.id:  # `family` is the original's id. Starting the original locks its row anyway.
        Plan.objects.filter(pk=plan.family).update(family=plan.family)


def unreadable_to(account: Account, plan: Plan) -> list[str]:
    """The ids of the family's plans that this account may not read."""
    family = Plan.objects.filter(family=plan.family).order_by("pk")
    return list(family.exclude(pk__in=visible(account).filter(family=plan.family)).values_list("pk", flat=True))


def cancel_related_runs(plan: Plan, starter: Account) -> tuple[str, ...]:
    """Cancels the family's other runs, in the transaction that starts this plan. Gives the ids of their plans.

    If a run is still going, or made a call that the approver was not shown, a Refusal rolls the transaction back.
    """
    runs = relatives_runs(plan)
    calls = sum(_cancel(run, plan, starter) for run in runs)
    if calls and isinstance(approval := decisions(plan)[-1], Approved) and calls > approval.family_calls:
        message = "Another plan of the same family has made a call since this plan was approved."
        raise Refusal("family_changed", message, "Unfreeze this plan, freeze it, and get it approved again.")
    return tuple(run.plan_id for run in runs)


def _cancel(run: Run, successor: Plan, starter: Account) -> int:
    """Makes sure that the run never goes on. Gives the number of tool calls that it has made."""
    with append_transaction(SqlStore(), Journal(run.pk, History)) as pending:
        history = pending.state
        if history.outcome == "running":
            fix = f"Wait for `{run.plan_id}` or abort it. If it made a call meanwhile, get this plan approved again."
            raise Refusal("family_changed", f"`{run.plan_id}`, a plan of the same family, is running.", fix)
        if not history.is_closed:
            reason = f"`{successor.id}`, a plan of the same family, was started in its place."
            pending.add(AbortRequested(starter.actor, True, reason))
            if not history.is_over:
                pending.add(RunInterrupted("cancelled", reason))
    return sum(call.frame.step.tool is not None for call in history.calls)
