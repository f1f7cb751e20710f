"""Adds up the amounts of an author's plans of the last 24 hours, to reveal a large sum split into small plans.

A tool can declare an *amount* for each call, in a *unit* such as a currency. `Plan.totals` is a plan's sums by unit.
"""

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
    """Sums by unit this plan and its author's others that were frozen for review, approved or started within 24 hours.

    It skips plans that `reader` may not see, and routines (plans approved for many runs), which have their own budgets.
    """
    since = timezone.now() - timedelta(hours=24)
    others = (
        access.visible(reader)
        .filter(author=plan.author_id, is_routine=False, routine=None)
        .filter(state_since__gte=since - policy().approval_lifetime)  # lets an index skip older plans
        .filter(Q(state_since__gte=since) | Q(run__started_at__gte=since))
        .exclude(Q(pk=plan.pk) | Q(state=State.EDITABLE) | Q(totals=""))
    )
    counted = [(plan.totals, 1), *others.values_list("totals").annotate(Count("pk"))]
    return {
        unit: RecentTotal(amount, sum(count for totals, count in counted if unit in read_totals(totals)))
        for unit, amount in add_up_stored(counted).items()
    }
