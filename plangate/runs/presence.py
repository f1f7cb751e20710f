"""Which workers are alive. It is only for telling people: no run depends on it."""

from datetime import timedelta

from django.db.models.functions import Now

from plangate.runs.models import WorkerSeen

REPORT_SECONDS = 5
_GONE_AFTER = timedelta(seconds=3 * REPORT_SECONDS)


def report(name: str) -> None:
    if not WorkerSeen.objects.filter(name=name).update(at=Now()):
        WorkerSeen.objects.filter(at__lt=Now() - _GONE_AFTER).delete()
        WorkerSeen.objects.create(name=name, at=Now())


def leave(name: str) -> None:
    WorkerSeen.objects.filter(name=name).delete()


def workers_alive() -> int:
    return WorkerSeen.objects.filter(at__gte=Now() - _GONE_AFTER).count()
