"""Searches runs across plans. It reads cached columns, and a run's log only to settle a date filter."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from threading import Lock
from typing import Self

from cachetools import LRUCache, cached
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce, Concat, StrIndex
from django.db.models.lookups import GreaterThan
from django.utils import timezone

from plangate.accounts.models import Account, Change
from plangate.audit.models import Participant
from plangate.common.errors import Refusal
from plangate.plans.access import of_visible_plans
from plangate.plans.listing import NameFilter, plan_among, uses_of
from plangate.runs.core.history import CallRecord
from plangate.runs.core.program import Step
from plangate.runs.models import Batch, Run
from plangate.runs.selectors import history_of

PARTS = ("wrote", "approved", "started")
OUTCOMES = ("running", "completed", "failed", "halted", "aborted")
FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(9000, 1, 1)

_FEW_PLANS = 20_000


@dataclass(frozen=True)
class Search:
    """The filters of a search. A blank one matches everything."""

    tool: str = ""
    person: str = ""
    part: str = ""
    """What the person did: one of `PARTS`, or blank for any of them."""
    outcome: str = ""
    since: datetime | None = None
    before: datetime | None = None

    @classmethod
    def of_days(cls, since: date | None, until: date | None, **filters: str) -> Self:
        """A search between two days of the reader's time zone, with both included."""
        start, end = _midnight(since) if since else None, _midnight(until + timedelta(1)) if until else None
        return cls(**filters, since=start, before=end)

    @cached_property
    def tool_filter(self) -> NameFilter:
        return NameFilter.typed(self.tool)

    def covers(self, moment: datetime) -> bool:
        return (not self.since or moment >= self.since) and (not self.before or moment < self.before)

    def finds(self, call: CallRecord) -> bool:
        return self.finds_step(call.frame.step, call.attempt.entered_at)

    def finds_step(self, step: Step, at: datetime) -> bool:
        return self.tool_filter.matches(step.tool.name if step.tool else "") and self.covers(at)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


def ended_as(outcome: str, path: str = "") -> Q:
    """The condition for one of `OUTCOMES`, on the run at `path`. The failed are among the aborted."""
    return Q((f"{path}stop_kind", "node_failed") if outcome == "failed" else (f"{path}outcome", outcome))


def readable_runs(reader: Account) -> QuerySet[Run]:
    return Run.objects.filter(of_visible_plans(reader))


def find_runs(reader: Account, search: Search) -> QuerySet[Run]:
    """The runs that match, the newest first."""
    runs = readable_runs(reader)
    if search.tool:
        # Only a plan that names a tool can have invoked it.
        uses = uses_of(search.tool_filter)
        place = StrIndex(OuterRef("tools"), Concat(Value(" "), "tool", Value(" "), output_field=TextField()))
        invoked = uses.filter(GreaterThan(place, 0), plan=OuterRef("plan"))
        runs = runs.filter(plan_among(uses, "plan", _FEW_PLANS), Exists(invoked))
    if search.outcome:
        runs = runs.filter(ended_as(search.outcome))
    if search.person:
        runs = runs.filter(_took_part(NameFilter.typed(search.person), [search.part] if search.part else list(PARTS)))
    if search.since or search.before:
        runs = _within_dates(runs, search)
    return runs.order_by("-pk").prefetch_related("plan")


def needing_a_person(reader: Account) -> QuerySet[Run]:
    """The runs that wait for a person, stopped or for a confirmation, the longest wait first."""
    runs = readable_runs(reader).filter(Q(needs_person=True) | Q(held_since__isnull=False))
    return runs.annotate(since=Coalesce("held_since", "stopped_at")).order_by("since").prefetch_related("plan")


def _within_dates(runs: QuerySet[Run], search: Search) -> QuerySet[Run]:
    """The runs that made a call between the dates. A log is read only for a run that spans one of the dates."""
    across = Q()
    if search.since:
        runs = runs.filter(Q(stopped_at__gte=search.since) | Q(stopped_at=None))
        across |= Q(started_at__lt=search.since)
    if search.before:
        runs = runs.filter(started_at__lt=search.before)
    if search.before and search.before < timezone.now():
        across |= Q(stopped_at__gte=search.before) | Q(stopped_at=None)
    newest = Subquery(Batch.objects.filter(run=OuterRef("pk")).order_by("-seq").values("seq")[:1])
    unsure = list(runs.filter(across).annotate(newest=newest)) if across else []
    return runs.exclude(pk__in=[run.pk for run in unsure if not _called_within_dates(run, run.newest, search)])


@cached(LRUCache(50_000), key=lambda run, newest, search: (run.pk, run.started_at, newest, search), lock=Lock())
def _called_within_dates(run: Run, newest: int, search: Search) -> bool:
    """Every page of a search asks this again, so the answer is kept for as long as `newest` is the run's last batch."""
    try:
        with history_of(run) as history:
            calls = history.calls
            return any(map(search.finds, calls)) if calls else search.covers(run.started_at)
    except Refusal:
        return True  # nobody can tell, and an audit must not pass over a damaged history


def accounts_named(name: NameFilter) -> list[int]:
    """The ids of the accounts that have this name, or had it before a rename."""
    once_named = Change.objects.filter(name.on("account_name")).values("account")
    return list(Account.objects.filter(name.on("username") | Q(pk__in=once_named)).values_list("pk", flat=True))


def _took_part(name: NameFilter, parts: list[str]) -> Q:
    """The condition that someone of this name, now or before a rename, had one of these parts in a run."""
    ids = accounts_named(name)
    # No account has the id 0. Under an OR, PostgreSQL hashes the participants once instead of once a run.
    started = Q(started_by__in=ids if "started" in parts else [0])
    return started | plan_among(Participant.objects.filter(account__in=ids, part__in=parts), "plan", _FEW_PLANS)
