"""Keeps up to date what the policy implies for each plan: its totals, who may read it, and whose votes it needs."""

from typing import Any

from plangate.plans.ballots import refresh_stale_ballots, store_ballot
from plangate.plans.content import content_of
from plangate.plans.core.records import Froze, Record, Voted
from plangate.plans.models import Plan, State
from plangate.plans.restrictions import audience_of, restrict, restrict_stored_plans
from plangate.plans.totals import Estimate, bounds_of, totals_of


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    """Updates them for a new record in the plan's log. An edit or a preview stores its own restrictions."""
    if isinstance(record, Froze):
        content = content_of(plan)
        # One run of a routine counts as the routine's daily maximum, or splitting would evade a rule's threshold.
        totals = totals_of(plan.routine) if plan.routine else bounds_of(content)
        restrict(plan, audience_of(content, Estimate(totals, is_final=not record.preview)))
    if plan.state == State.REVIEWABLE and not plan.routine_id:
        store_ballot(plan, has_votes=isinstance(record, Voted))


def apply_to_stored_plans() -> None:
    restrict_stored_plans()
    refresh_stale_ballots()
