"""A routine's use against its limits. An instance counts from its start until 24 hours after it ends for good."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import Count, Min
from django.utils import timezone

from plangate.common.errors import Refusal
from plangate.common.jsontext import encode_sorted
from plangate.common.rows import columns_of, insert_row, read_rows, update_row
from plangate.common.wording import counted
from plangate.plans.core.amounts import add_up, amount_words, decimal_text
from plangate.plans.core.document import Routine
from plangate.plans.models import Plan
from plangate.plans.totals import add_up_stored
from plangate.routines.models import Charge
from plangate.runs.core.batches import decode_batch
from plangate.runs.core.stops import FINAL_STOPS
from plangate.runs.models import Batch, Run

DAY = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class Usage:
    """What counts against a routine's limits now."""

    runs: int
    amounts: dict[str, Decimal]
    next_release: datetime | None
    """When the first of these instances stops counting. None if none of them has ended."""

    def of(self, unit: str) -> Decimal:
        return self.amounts.get(unit, Decimal(0))


def usage_of(routine: Plan) -> Usage:
    """What the routine has used. It covers all its instances, so that a new approval does not begin a new day."""
    since, charges = timezone.now() - DAY, Charge.objects.filter(routine=routine)
    # A statement for the open charges first: one that is closed in between is then counted twice, and not missed.
    still_open = dict(charges.filter(ended_at=None).values_list("pk", "amounts"))
    ended = _ends(routine) if still_open else {}
    times = Counter(amounts for pk, amounts in still_open.items() if pk not in ended or ended[pk] > since)
    ends = [end for end in ended.values() if end > since]
    for amounts, count, end in (
        charges.filter(ended_at__gt=since).values_list("amounts").annotate(Count("pk"), Min("ended_at"))
    ):
        times[amounts] += count
        ends.append(end)
    return Usage(times.total(), add_up_stored(times.items()), min(ends) + DAY if ends else None)


def _ends(routine: Plan) -> dict[str, datetime]:
    """By instance, when those runs ended that are over for good, and whose charges do not say so yet."""
    # By hand, because every use asks.
    query = f"""SELECT {columns_of(Run)} FROM routines_charge JOIN runs_run ON runs_run.plan_id = instance_id
        WHERE routine_id = %s AND ended_at IS NULL AND outcome <> 'running'"""
    ends = {}
    for run in read_rows(Run, query, [routine.pk]):
        # A run can stand still for days before it is cancelled, and only its log says when that was. An erasure
        # empties the log, and puts that time into `stopped_at`.
        if run.stop_kind == "cancelled" and (last := Batch.objects.filter(run=run).latest("seq").text):
            ends[run.plan_id] = decode_batch(last.encode()).at
        elif run.outcome == "completed" or run.stop_kind in FINAL_STOPS:
            ends[run.plan_id] = run.stopped_at or timezone.now()
    return ends


def ensure_room(routine: Plan, terms: Routine, amounts: dict[str, Decimal]) -> None:
    """Refuses an instance with these amounts if it would pass a limit. The routine is `locked` until it is charged."""
    for instance, end in _ends(routine).items():
        update_row(Charge(pk=instance, ended_at=end), "ended_at")
    usage = usage_of(routine)
    if usage.runs >= terms.runs_per_day:
        raise _exhausted(
            routine, usage, "runs_per_day", f"has had the {counted(terms.runs_per_day, 'use')} that it allows a day"
        )
    for unit, most in terms.budget.items():
        wanted = amounts.get(unit, Decimal(0))
        if add_up([usage.of(unit), wanted]) > most:
            allowed, used, needed = (amount_words(amount, unit) for amount in (most, usage.of(unit), wanted))
            problem = f"allows {allowed} a day. It has used {used}, and this instance would be charged {needed}"
            raise _exhausted(routine, usage, "amount_per_day", problem, can_wait=wanted <= most)


def _exhausted(routine: Plan, usage: Usage, limit: str, problem: str, *, can_wait: bool = True) -> Refusal:
    fix = "Submit the work as a plan of its own, for a person to approve."
    if can_wait and usage.next_release:
        fix += f" Or wait: an instance stops counting at {timezone.localtime(usage.next_release):%Y-%m-%d %H:%M:%S %Z}."
    elif can_wait:
        fix += " Or wait: an instance stops counting 24 hours after it ends, and none has ended yet."
    return Refusal("routine_exhausted", f"The routine `{routine.pk}` {problem}.", fix, limit=limit)


def charge(instance: Plan, routine: Plan, amounts: dict[str, Decimal]) -> dict[str, str]:
    """Counts the instance against its routine, and gives the bounded amounts as they were stored."""
    texts = {unit: text for unit, amount in amounts.items() if (text := decimal_text(amount))}
    insert_row(Charge(instance=instance, routine=routine, amounts=encode_sorted(texts).decode()))
    return texts
