"""The badge that shows the status of a plan, or of its run."""

from typing import NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from plangate.console.times import short_time
from plangate.plans.models import Plan, PlanRecord, State
from plangate.review.core.calls.rows import Mark, Tone
from plangate.review.undone import completion_notes, item_notes
from plangate.runs.models import Run


class Badge(NamedTuple):
    """What plans/status.html draws. `tone` picks its color."""

    label: str
    tone: Tone
    icon: str

    @property
    def mark(self) -> Mark:
        """The same words, for a table of calls."""
        return Mark(self.label, self.tone)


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
        notes = completion_notes(run)
        return Badge(
            ", ".join(["Completed", *notes]), "warn" if notes else "good", "alert" if item_notes(run) else "check"
        )
    status = _unfinished(run)
    return status._replace(label=", ".join([status.label, *item_notes(run)]))


def _unfinished(run: Run) -> Badge:
    if run.stop_kind == "node_failed":
        return Badge("Failed", "bad", "cross")
    if run.needs_person:
        return Badge("Needs a person", "warn", "alert")
    if run.held_until:
        return Badge(f"Waiting for a person until {short_time(run.held_until)}", "warn", "clock")
    if run.is_asleep and run.waits_until:
        return Badge(f"Waiting until {short_time(run.waits_until)}", "info", "clock")
    return Badge("Running", "info", "entry") if run.outcome == "running" else Badge("Stopped", "warn", "cross")
