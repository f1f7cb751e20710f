"""`GET /metrics`, for Prometheus. Plans, runs and workers are counted in the database, by any web process."""

import secrets
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.notices import outbox
from plangate.notices.models import Delivery
from plangate.plans.models import Plan, State
from plangate.runs import presence
from plangate.runs.models import Run
from plangate.runs.store.sql import SqlStore


class _Install(Collector):
    def collect(self) -> Iterator[Metric]:
        plans = Plan.objects.filter(has_run=False, is_erased=False)
        yield _counts("plangate_plans", "Plans that have no run.", plans, "state", State.values)
        outcomes = ["running", "completed", "halted", "aborted"]
        yield _counts("plangate_runs", "Runs.", Run.objects.all(), "outcome", outcomes)
        held = Run.objects.filter(held_since__isnull=False).exclude(needs_person=True)
        waiting = Run.objects.filter(needs_person=True).count() + held.count()
        yield GaugeMetricFamily("plangate_runs_needing_a_person", "Runs that wait for a person.", waiting)
        since = Plan.objects.filter(state=State.REVIEWABLE).aggregate(oldest=Min("state_since"))["oldest"]
        age = (timezone.now() - since).total_seconds() if since else 0
        yield GaugeMetricFamily("plangate_oldest_review_seconds", "How long the oldest plan has awaited review.", age)


class _Outbox(Collector):
    def collect(self) -> Iterator[Metric]:
        failed = outbox.failed()
        pending = Delivery.objects.exclude(pk__in=failed).aggregate(count=Count("pk"), since=Min("queued_at"))
        counts = GaugeMetricFamily("plangate_deliveries", "Webhooks and notices not yet taken.", labels=["state"])
        counts.add_metric(["pending"], pending["count"])
        counts.add_metric(["failed"], failed.count())
        yield counts
        age = (timezone.now() - pending["since"]).total_seconds() if pending["since"] else 0
        yield GaugeMetricFamily("plangate_oldest_delivery_seconds", "How long the oldest pending one has waited.", age)


class _Workers(Collector):
    def collect(self) -> Iterator[Metric]:
        reports, backlog = presence.reports(), SqlStore().due()
        yield GaugeMetricFamily("plangate_workers_alive", "Workers that have reported lately.", len(reports))
        yield GaugeMetricFamily("plangate_backlog_runs", "Runs that wait for a worker.", len(backlog))
        oldest = backlog[0].seconds if backlog else 0
        yield GaugeMetricFamily("plangate_backlog_oldest_seconds", "How long the oldest of them has waited.", oldest)
        waiting = {run for each in reports.values() for runs in each.waiting_to_call.values() for run in runs}
        yield GaugeMetricFamily("plangate_runs_waiting_to_call", "Runs that [limits] holds back.", len(waiting))

        in_flight = GaugeMetricFamily("plangate_calls_in_flight", "Calls that have not returned.", labels=["tool"])
        overdue = GaugeMetricFamily("plangate_calls_overdue", "Those of them that have timed out.", labels=["tool"])
        totals: Counter[str] = Counter()
        late: Counter[str] = Counter()
        # By worker: a sum would fall when one leaves, and Prometheus would take that for a reset.
        seconds = HistogramMetricFamily("plangate_call_seconds", "How long calls took.", labels=["tool", "worker"])
        bounds = [floatToGoString(bound) for bound in presence.CALL_SECONDS_BUCKETS]  # type: ignore[no-untyped-call]
        for worker, report in reports.items():
            totals.update(report.calls_in_flight)
            late.update(report.calls_overdue)
            for tool, times in report.call_times.items():
                buckets = list(zip(bounds, accumulate(times.counts), strict=True))
                seconds.add_metric([tool, worker], buckets, times.seconds)
        for tool, calls in totals.items():
            in_flight.add_metric([tool], calls)
            overdue.add_metric([tool], late[tool])
        yield from (in_flight, overdue, seconds)


def _counts(name: str, text: str, rows: QuerySet[Plan] | QuerySet[Run], column: str, values: list[str]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=[column])
    counted = dict(rows.values_list(column).annotate(Count("pk")))
    for value in values:
        family.add_metric([value], counted.get(value, 0))
    return family


_REGISTRY = CollectorRegistry()
_REGISTRY.register(_Install())
_REGISTRY.register(_Outbox())
_REGISTRY.register(_Workers())
ProcessCollector(registry=_REGISTRY)
REQUEST_SECONDS = Histogram(
    "plangate_request_seconds", "This process's answers.", ["route", "status"], registry=_REGISTRY
)


def metrics(request: HttpRequest) -> HttpResponse:
    if not (token := environment().metrics_token):
        raise Refusal("not_found", "Metrics are off.", "Set PLANGATE_METRICS_TOKEN.")
    if not secrets.compare_digest(request.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
        raise Refusal("unauthenticated", "Metrics need a token.", "Send PLANGATE_METRICS_TOKEN as a bearer token.")
    return HttpResponse(generate_latest(_REGISTRY), CONTENT_TYPE_LATEST)
