"""Keeps what follows from the policy up to date as plans change: their totals, restrictions and ballots."""

from typing import Any

from plangate.plans.ballots import refresh_stale_ballots, store_ballot
from plangate.plans.content import content_of
from plangate.plans.core.records import Froze, Record, Voted
from plangate.plans.models import Plan, State
from plangate.plans.restrictions import audience_of, restrict, restrict_stored_plans
from plangate.plans.totals import Estimate, bounds_of, totals_of


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    """Follows a frozen plan. The restrictions that follow from an edit or a preview are stored with those."""
    if isinstance(record, Froze):
        content = content_of(plan)
        # An instance counts as its routine's worst day, or a routine would be a way round `above`.
        totals = totals_of(plan.routine) if plan.routine else bounds_of(content)
        restrict(plan, audience_of(content, Estimate(totals, is_final=not record.preview)))
    if plan.state == State.REVIEWABLE and not plan.routine_id:
        store_ballot(plan, has_votes=isinstance(record, Voted))


def apply_to_stored_plans() -> None:
    restrict_stored_plans()
    refresh_stale_ballots()
