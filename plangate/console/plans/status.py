"""The badge that shows the status of a plan, or of its run."""

from typing import NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from plangate.audit.outcome import completion_notes
from plangate.plans.models import Plan, PlanRecord, State
from plangate.runs.models import Run


class Badge(NamedTuple):
    """What plans/status.html draws. `tone` picks its colour."""

    label: str
    tone: str
    icon: str


_STATES: dict[str, Badge] = {
    State.EDITABLE: Badge("Draft", "plain", "write"),
    State.REVIEWABLE: Badge("Waiting for review", "info", "clock"),
    State.EXECUTABLE: Badge("Approved", "good", "check"),
}
_SENT_BACK = {"rejected": Badge("Rejected", "bad", "cross"), "expired": Badge("Approval expired", "warn", "clock")}


def with_status(plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Loads what `status_of` reads."""
    latest = PlanRecord.objects.filter(plan=OuterRef("pk"), position=OuterRef("log_length"))
    return plans.annotate(latest=Subquery(latest.values("type"))).prefetch_related("run")


def status_of(plan: Plan) -> Badge:
    if plan.has_run:
        return _run_status(plan.run)
    if plan.is_routine and plan.state == State.EXECUTABLE:
        return Badge("Live routine", "good", "repeat")
    returned = _SENT_BACK.get(getattr(plan, "latest", "")) if plan.state == State.EDITABLE else None
    return returned or _STATES[plan.state]


def _run_status(run: Run) -> Badge:
    status = _run_outcome(run)
    return Badge(f"{status.label}, possible double effect", "bad", "alert") if run.double_effects else status


def _run_outcome(run: Run) -> Badge:
    if run.outcome == "completed":
        notes = completion_notes(run.handled_failures, run.skipped)
        return Badge(", ".join(["Completed", *notes]), "warn" if notes else "good", "check")
    if run.stop_kind == "node_failed":
        return Badge("Failed", "bad", "cross")
    if run.needs_person:
        return Badge("Needs a person", "warn", "alert")
    return Badge("Running", "info", "entry") if run.outcome == "running" else Badge("Stopped", "warn", "cross")
