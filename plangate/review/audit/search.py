"""Finding runs across plans. It reads only columns that the run's own commits keep, and never a run's log."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account, Change
from plangate.common.hidden import reveal
from plangate.plans.access import visible
from plangate.plans.listing import plan_among
from plangate.plans.models import ToolUse
from plangate.review.models import Credit
from plangate.runs.models import Run

PARTS = ("wrote", "approved", "started")

_FEW_PLANS = 20_000


@dataclass(frozen=True, slots=True)
class Search:
    tool: str = ""
    person: str = ""
    part: str = ""
    """What the person did: one of `PARTS`, or blank for any of them."""
    outcome: str = ""
    since: datetime | None = None
    before: datetime | None = None

    def covers(self, moment: datetime) -> bool:
        return (not self.since or moment >= self.since) and (not self.before or moment < self.before)


def readable_runs(reader: Account) -> QuerySet[Run]:
    plans = visible(reader)
    # For those who read everything, a test of each run against every plan would be most of the query's time.
    return Run.objects.filter(plan__in=plans) if plans.query.has_filters() else Run.objects.all()


def find_runs(reader: Account, search: Search) -> QuerySet[Run]:
    """The newest first. A run is within the dates if it was under way at any time between them."""
    runs = readable_runs(reader)
    if search.tool:
        tool = reveal(search.tool)
        # Only a plan that names the tool can have invoked it, and an index finds those.
        named = plan_among(ToolUse.objects.filter(tool=tool), "plan", _FEW_PLANS)
        runs = runs.filter(named, tools__contains=f" {tool} ")
    if search.outcome:
        runs = runs.filter(outcome=search.outcome)
    if search.since:
        runs = runs.filter(Q(stopped_at__gte=search.since) | Q(stopped_at=None))
    if search.before:
        runs = runs.filter(started_at__lt=search.before)
    if search.person:
        runs = runs.filter(_took_part(reveal(search.person), [search.part] if search.part else list(PARTS)))
    return runs.order_by("-pk").prefetch_related("plan")


def needing_a_person(reader: Account) -> QuerySet[Run]:
    """Those that have waited longest come first."""
    return readable_runs(reader).filter(needs_person=True).order_by("stopped_at").prefetch_related("plan")


def _took_part(name: str, parts: list[str]) -> Q:
    """A name finds its account even after a rename."""
    once_named = Change.objects.filter(account_name__iexact=name).values("account")
    ids = list(Account.objects.filter(Q(username__iexact=name) | Q(pk__in=once_named)).values_list("pk", flat=True))
    # No account has the id 0. Under an OR, PostgreSQL hashes the credits once, and does not look one up for each run.
    started = Q(started_by__in=ids if "started" in parts else [0])
    return started | plan_among(Credit.objects.filter(account__in=ids, part__in=parts), "plan", _FEW_PLANS)
