"""Adds up the amounts of an author's plans of the last 24 hours, to reveal a large sum split into small plans."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Q
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.plans import access
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.totals import add_up_stored, read_totals


class RecentTotal(NamedTuple):
    """The sum in one unit, and how many plans went into it."""

    amount: Decimal
    plans: int


def recent_totals(reader: Account, plan: Plan) -> dict[str, RecentTotal]:
    """By unit: this plan, with those of its author that were frozen, approved or started in the last 24 hours.

    It counts only what the reader may read. Routines (plans approved for many runs) have their own budgets.
    """
    since = timezone.now() - timedelta(hours=24)
    others = (
        access.visible(reader)
        .filter(author=plan.author_id, is_routine=False, routine=None)
        .filter(state_since__gte=since - policy().approval_lifetime)  # lets an index pass over the older ones
        .filter(Q(state_since__gte=since) | Q(run__started_at__gte=since))
        .exclude(Q(pk=plan.pk) | Q(state=State.EDITABLE) | Q(totals=""))
    )
    columns = [(plan.totals, 1), *others.values_list("totals").annotate(Count("pk"))]
    return {
        unit: RecentTotal(amount, sum(plans for column, plans in columns if unit in read_totals(column)))
        for unit, amount in add_up_stored(columns).items()
    }
