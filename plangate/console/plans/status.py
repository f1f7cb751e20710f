"""Where a plan stands, in a word or two."""

from typing import NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from plangate.plans.models import Plan, PlanRecord, State
from plangate.review.core.phrases import counted
from plangate.runs.models import Run


class Status(NamedTuple):
    label: str
    tone: str
    icon: str


_STATES: dict[str, Status] = {
    State.EDITABLE: Status("Draft", "plain", "write"),
    State.REVIEWABLE: Status("Waiting for review", "info", "clock"),
    State.EXECUTABLE: Status("Approved", "good", "check"),
}
_RETURNS = {"rejected": Status("Rejected", "bad", "cross"), "expired": Status("Approval expired", "warn", "clock")}


def with_status(plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Loads what `status_of` reads."""
    latest = PlanRecord.objects.filter(plan=OuterRef("pk"), position=OuterRef("log_length"))
    return plans.annotate(latest=Subquery(latest.values("type"))).prefetch_related("run")


def status_of(plan: Plan) -> Status:
    if plan.has_run:
        return _run_status(plan.run)
    returned = _RETURNS.get(getattr(plan, "latest", "")) if plan.state == State.EDITABLE else None
    return returned or _STATES[plan.state]


def _run_status(run: Run) -> Status:
    status = _run_outcome(run)
    return Status(f"{status.label}, possible double effect", "bad", "alert") if run.double_effects else status


def _run_outcome(run: Run) -> Status:
    if run.outcome == "completed":
        flaws = {"handled failure": run.handled_failures, "skipped call": run.skipped}
        notes = [counted(number, flaw) for flaw, number in flaws.items() if number]
        return Status(", ".join(["Completed", *notes]), "warn" if notes else "good", "check")
    if run.stop_kind == "node_failed":
        return Status("Failed", "bad", "cross")
    if run.needs_person:
        return Status("Needs a person", "warn", "alert")
    return Status("Running", "info", "entry") if run.outcome == "running" else Status("Stopped", "warn", "cross")
