"""The most that a routine's instances can amount to in 24 hours."""

from collections.abc import Mapping
from decimal import Decimal

from plangate.plans.core.amounts import LOSSLESS, UNBOUNDED
from plangate.plans.core.document import Routine


def worst_day(terms: Routine, per_run: Mapping[str, Decimal]) -> dict[str, Decimal]:
    """By unit: every run at its bound, or the budget if that is less."""
    budget = terms.budget
    return {
        unit: min(LOSSLESS.multiply(amount, terms.runs_per_day), budget.get(unit, UNBOUNDED))
        for unit, amount in per_run.items()
    }
