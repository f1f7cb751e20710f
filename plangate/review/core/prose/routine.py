"""Describes the most that a routine can do in a day. A routine is a plan that is approved once, for many runs."""

from dataclasses import dataclass

from plangate.common.wording import counted, one_line
from plangate.plans.core.amounts import LOSSLESS, amount_words
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import Routine
from plangate.plans.core.totals import plan_totals, worst_day
from plangate.review.core.prose.phrases import Phrase, and_list, name_list
from plangate.review.core.prose.steps import describe_call_counts


@dataclass(frozen=True, slots=True)
class DailyAmount:
    """The most that a routine's calls can add up to in one unit, such as a currency, as text like "$500.00"."""

    one_run: str
    one_day: str
    all_days: str  # over all the days for which the approval holds
    is_bounded: bool  # False if nothing limits the daily amount


@dataclass(frozen=True, slots=True)
class WorstDay:
    """The most that a routine can do in 24 hours. The properties put that into words for its approver."""

    terms: Routine
    """The limits that the routine's author set: for how many days, how many runs a day, and who may start them."""
    amounts: list[DailyAmount]
    calls: dict[str, int]
    """How often each tool that changes something can be called in a day."""

    @property
    def headline(self) -> Phrase:
        most = self.terms.runs_per_day
        runs = f"On its worst day it runs {'once' if most == 1 else counted(most, 'time')}"
        amounts: list[Phrase] = [["up to " * each.is_bounded, one_line(each.one_day)] for each in self.amounts]
        return [runs, ", for ", *and_list(amounts), "."] if amounts else [runs, "."]

    @property
    def changes(self) -> Phrase:
        calls = describe_call_counts(self.calls)
        return ["That day it can call ", *calls, "."] if self.calls else ["It changes nothing."]

    @property
    def callers(self) -> Phrase:
        groups = name_list(self.terms.callers, len(self.terms.callers))
        return ["its author, and authors in ", *groups] if groups else ["only its author"]

    @property
    def lines(self) -> list[Phrase]:
        days = counted(self.terms.days, "day")
        opening = [f"This is a routine. One approval lets it be used for {days}, with no further review, by "]
        return [[*opening, *self.callers, "."], [*self.headline, " ", *self.changes], ["The rest describes one run."]]


def describe_worst_day(plan: Analysis, terms: Routine, most_calls: dict[str, int]) -> WorstDay:
    """`most_calls` says how often one run can call each tool that changes something."""
    per_run = plan_totals(plan).by_unit
    amounts = [
        DailyAmount(
            one_run=amount_words(min(per_run[unit], day), unit),
            one_day=amount_words(day, unit),
            all_days=amount_words(LOSSLESS.multiply(day, terms.days), unit),
            is_bounded=day.is_finite(),
        )
        for unit, day in worst_day(terms, per_run).items()
    ]
    return WorstDay(terms, amounts, {tool: most * terms.runs_per_day for tool, most in most_calls.items()})
