"""The sum of a stored plan's amounts in each unit, such as USD, which the policy's thresholds are compared with."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from plangate.common.jsontext import decode, encode
from plangate.plans.content import Content, has_blocking_issues
from plangate.plans.core.amounts import LOSSLESS, UNBOUNDED
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.preview import Preview
from plangate.plans.core.totals import Totals, plan_totals, preview_totals, totals_for_rules
from plangate.plans.models import Plan
from plangate.plans.policy import Amounts


class Estimate(NamedTuple):
    """A plan's totals as far as they are known."""

    totals: Amounts
    is_final: bool
    """False where a preview is still to come, or the plan is too broken to have a bound."""


def totals_of(plan: Plan) -> Amounts:
    """The totals of a frozen plan, which count the known amounts of its preview once that is ready."""
    return read_totals(plan.totals)


def read_totals(column: str) -> Amounts:
    """Decodes a JSON object of decimal text by unit, such as `Plan.totals`."""
    return {unit: Decimal(amount) for unit, amount in decode(column).items()} if column else {}


def add_up_stored(columns: Iterable[tuple[str, int]]) -> dict[str, Decimal]:
    """The sum by unit of stored totals, each given with the number of times that it counts."""
    sums: dict[str, Decimal] = {}
    for column, times in columns:
        for unit, amount in read_totals(column).items():
            sums[unit] = LOSSLESS.fma(amount, times, sums.get(unit, 0))
    return sums


def store_totals(plan: Plan, totals: Amounts) -> None:
    if (column := _as_column(totals)) != plan.totals:
        plan.totals = column
        plan.store("totals")


def recount_totals(past: Plan, content: Content, preview: Preview | None) -> None:
    """Gives an earlier version of a frozen plan its own totals, since only those of the newest are stored."""
    past.totals = _as_column(previewed_totals(content.frozen, preview) if preview else bounds_of(content))


def _as_column(totals: Amounts) -> str:
    return encode({unit: str(amount) for unit, amount in totals.items()}).decode() if totals else ""


@cached(LRUCache(1000), key=attrgetter("digest"), lock=Lock())
def bounds_of(content: Content) -> Amounts:
    """The most that the plan can amount to, going by its text alone."""
    return _work_out(content.frozen, plan_totals)


def previewed_totals(frozen: Frozen, preview: Preview) -> Amounts:
    """The known amounts of a preview, plus the bounds of the rest."""
    return _work_out(frozen, partial(preview_totals, preview=preview))


def _work_out(frozen: Frozen, add_up: Callable[[Analysis], Totals]) -> Amounts:
    if not any(tool.unit for tool in frozen.tools.values()):
        return {}
    analysis = Analysis.of(frozen)
    return totals_for_rules(analysis, add_up(analysis))


def estimate_draft(content: Content) -> Estimate:
    """A draft's totals, and whether they would still stand once it is frozen and previewed."""
    totals, analysis = bounds_of(content), Analysis(content.document, content.checked_against, content.frozen.format)
    is_broken = UNBOUNDED in totals.values() and has_blocking_issues(content)
    return Estimate(totals, not (is_broken or analysis.previewable.has_lookups))
