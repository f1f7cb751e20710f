"""Keeps what follows from the policy up to date as plans change: their totals, restrictions and ballots."""

from typing import Any

from plangate.plans.ballots import refresh_ballot, refresh_stale_ballots
from plangate.plans.content import content_of
from plangate.plans.core.records import Froze, Previewed, Record, Refreshed
from plangate.plans.models import Plan, PreviewState, State
from plangate.plans.previews import preview_of
from plangate.plans.restrictions import audience_of, restrict, restrict_stored_plans
from plangate.plans.totals import Estimate, bounds_of, previewed_totals, totals_of


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    """Follows a frozen plan. A draft's restrictions are stored with its edits."""
    if isinstance(record, Froze | Refreshed | Previewed):
        content = content_of(plan)
        # An instance counts as its routine's worst day, or a routine would be a way round `above`.
        totals = totals_of(plan.routine) if plan.routine else bounds_of(content)
        if preview := preview_of(plan):
            totals = previewed_totals(content.frozen, preview)
        restrict(plan, audience_of(content, Estimate(totals, plan.preview_state != PreviewState.PENDING)))
    if plan.state == State.REVIEWABLE and not plan.routine_id:
        refresh_ballot(plan)


def apply_to_stored_plans() -> None:
    restrict_stored_plans()
    refresh_stale_ballots()
