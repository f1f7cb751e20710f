"""A family is all the plans cloned from one original. One piece of work must not go on twice among them."""

from collections.abc import Iterator

from plangate.accounts.models import Account
from plangate.common.errors import Refusal
from plangate.plans.models import Plan
from plangate.runs.core.events import AbortRequested, RunInterrupted
from plangate.runs.core.history import History
from plangate.runs.journal import amending
from plangate.runs.models import Run
from plangate.runs.selectors import history_of
from plangate.runs.store.sql import SqlStore


def relatives_runs(plan: Plan) -> list[Run]:
    """The runs of the family's other plans, the oldest first."""
    # By hand, because every start asks, and nearly always there are none.
    relatives = "SELECT id FROM plans_plan WHERE family = %s AND id <> %s"
    runs = f"SELECT * FROM runs_run WHERE plan_id IN ({relatives}) ORDER BY id"
    return list(Run.objects.raw(runs, [plan.family, plan.pk]))


def family_histories(plan: Plan) -> Iterator[tuple[Run, History]]:
    """Each history is only to be read until the next is asked for."""
    for run in relatives_runs(plan):
        with history_of(run) as history:
            yield run, history


def lock_family(plan: Plan) -> None:
    """Puts the family's starts in order, on the original's row. The original's own claim takes that lock too."""
    if plan.family != plan.id:
        Plan.objects.filter(pk=plan.family).update(family=plan.family)


def make_way_for(plan: Plan, starter: Account) -> None:
    """Refuses if the family has moved since the approver looked, and cancels each of its runs that could resume."""
    for run in relatives_runs(plan):
        with amending(SqlStore(), run.pk, History) as amendment:
            history = amendment.state
            if history.outcome == "running":
                fix = (
                    f"Wait for `{run.plan_id}` or abort it. If it made a call meanwhile, get this plan approved again."
                )
                raise Refusal("family_changed", f"`{run.plan_id}`, a plan of the same family, is running.", fix)
            if _has_called_since(history, plan):
                message = f"`{run.plan_id}`, a plan of the same family, has made a call since this plan was approved."
                raise Refusal("family_changed", message, "Unfreeze this plan, freeze it, and get it approved again.")
            if not history.is_over:
                reason = f"`{plan.id}`, a plan of the same family, was started in its place."
                amendment.add(AbortRequested(starter.actor, True, reason))
                amendment.add(RunInterrupted("cancelled", reason))


def _has_called_since(history: History, plan: Plan) -> bool:
    return any(
        attempt.args and attempt.entered_at >= plan.state_since
        for frame in history.frames.values()
        if frame.step.tool
        for attempt in frame.attempts
    )
