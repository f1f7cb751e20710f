"""A routine's use against its limits. An instance counts from its start until 24 hours after it ends for good."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import Min
from django.utils import timezone

from plangate.common.errors import Refusal
from plangate.common.jsontext import encode_sorted
from plangate.common.rows import columns_of, insert_row, read_rows, row_where, update_row
from plangate.common.wording import counted, timestamp
from plangate.plans.core.amounts import add_up, amount_words, decimal_text
from plangate.plans.core.document import Routine
from plangate.plans.models import Plan
from plangate.plans.totals import add_up_stored
from plangate.routines.models import Balance, Charge
from plangate.runs.core.batches import decode_batch
from plangate.runs.core.stops import FINAL_STOPS
from plangate.runs.models import Batch, Run

DAY = timedelta(hours=24)
_FINAL_STOPS = tuple(sorted(FINAL_STOPS))


@dataclass(frozen=True, slots=True)
class Usage:
    """What counts against a routine's limits now."""

    runs: int
    amounts: dict[str, Decimal]
    next_release: datetime | None = None
    """When the first of these instances stops counting. None if none of them has ended."""

    def of(self, unit: str) -> Decimal:
        return self.amounts.get(unit, Decimal(0))


def usage_of(routine: Plan) -> Usage:
    """What the routine has used. It covers all its instances, so that a new approval does not begin a new day."""
    since, charges = timezone.now() - DAY, Charge.objects.filter(routine=routine)
    # The balance comes first: a charge that is deleted in between then still counts, and is not taken off twice.
    balance = _balance_of(routine)
    ends = _new_ends(routine)
    lapsed = {charge.pk: charge for charge in charges.filter(ended_at__lte=since)}
    lapsed |= Charge.objects.in_bulk([instance for instance, end in ends.items() if end <= since])
    first = charges.filter(ended_at__gt=since).aggregate(first=Min("ended_at"))["first"]
    first = min((end for end in (first, *ends.values()) if end and end > since), default=None)
    return Usage(balance.runs - len(lapsed), _amounts_without(balance, lapsed.values()), first and first + DAY)


def charge(instance: Plan, routine: Plan, terms: Routine, amounts: dict[str, Decimal]) -> dict[str, str]:
    """Counts an instance against its routine, which is `locked`, or refuses. Gives the amounts as they were stored."""
    for ended, end in _new_ends(routine).items():
        update_row(Charge(pk=ended, ended_at=end), "ended_at")
    delete = f"DELETE FROM routines_charge WHERE routine_id = %s AND ended_at <= %s RETURNING {columns_of(Charge)}"
    balance, lapsed = _balance_of(routine), read_rows(Charge, delete, [routine.pk, timezone.now() - DAY])
    usage = Usage(balance.runs - len(lapsed), _amounts_without(balance, lapsed))
    _ensure_room(routine, terms, usage, amounts)
    texts = _texts_of(amounts)
    insert_row(Charge(instance=instance, routine=routine, amounts=encode_sorted(texts).decode()))
    sums = usage.amounts | {unit: add_up([usage.of(unit), amounts[unit]]) for unit in texts}
    balance.runs, balance.amounts = usage.runs + 1, encode_sorted(_texts_of(sums)).decode()
    if balance._state.adding:
        insert_row(balance)
    else:
        update_row(balance, "runs", "amounts")
    return texts


def _balance_of(routine: Plan) -> Balance:
    return row_where(Balance, "routine_id = %s", routine.pk) or Balance(routine=routine)


def _amounts_without(balance: Balance, lapsed: Iterable[Charge]) -> dict[str, Decimal]:
    sums = add_up_stored([(balance.amounts, 1), *((charge.amounts, -1) for charge in lapsed)])
    return {unit: amount for unit, amount in sums.items() if amount}


def _texts_of(amounts: dict[str, Decimal]) -> dict[str, str]:
    """The amounts as decimal text, without those that have no bound."""
    return {unit: text for unit, amount in amounts.items() if (text := decimal_text(amount))}


def _new_ends(routine: Plan) -> dict[str, datetime]:
    """By instance, when those runs ended that are over for good, and whose charges do not say so yet."""
    query = f"""SELECT {columns_of(Run)} FROM routines_charge JOIN runs_run ON runs_run.plan_id = instance_id
        WHERE routine_id = %s AND ended_at IS NULL AND (outcome = 'completed' OR stop_kind IN {_FINAL_STOPS})"""
    ends = {}
    for run in read_rows(Run, query, [routine.pk]):
        # A run can stand still for days before it is cancelled, and only its log says when that was. An erasure
        # empties the log, and puts that time into `stopped_at`.
        if run.stop_kind == "cancelled" and (last := Batch.objects.filter(run=run).latest("seq").text):
            ends[run.plan_id] = decode_batch(last.encode()).at
        else:
            ends[run.plan_id] = run.stopped_at or timezone.now()
    return ends


def _ensure_room(routine: Plan, terms: Routine, usage: Usage, amounts: dict[str, Decimal]) -> None:
    if usage.runs >= terms.runs_per_day:
        raise _exhausted(
            routine, "runs_per_day", f"has had the {counted(terms.runs_per_day, 'use')} that it allows a day"
        )
    for unit, most in terms.budget.items():
        wanted = amounts.get(unit, Decimal(0))
        if add_up([usage.of(unit), wanted]) > most:
            allowed, used, needed = (amount_words(amount, unit) for amount in (most, usage.of(unit), wanted))
            problem = f"allows {allowed} a day. It has used {used}, and this instance would be charged {needed}"
            raise _exhausted(routine, "amount_per_day", problem, can_wait=wanted <= most)


def _exhausted(routine: Plan, limit: str, problem: str, *, can_wait: bool = True) -> Refusal:
    fix = "Submit the work as a plan of its own, for a person to approve."
    if can_wait and (release := usage_of(routine).next_release):
        fix += f" Or wait: an instance stops counting at {timestamp(timezone.localtime(release))}."
    elif can_wait:
        fix += " Or wait: an instance stops counting 24 hours after it ends, and none has ended yet."
    return Refusal("routine_exhausted", f"The routine `{routine.pk}` {problem}.", fix, limit=limit)
