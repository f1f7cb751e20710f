from typing import TYPE_CHECKING, Any

from django.apps import AppConfig

if TYPE_CHECKING:
    from plangate.runs.executor.worker import Worker


class NoticesConfig(AppConfig):
    name = "plangate.notices"

    def ready(self) -> None:
        from plangate.notices import announcing
        from plangate.plans.log import recorded
        from plangate.runs.signals import batch_prepared, sweeping

        recorded.connect(announcing.on_record)
        batch_prepared.connect(announcing.on_batch)
        sweeping.connect(_sweep)


def _sweep(worker: "Worker", **_: Any) -> None:
    from plangate.notices.delivering import sweep  # Celery is slow to load, and most commands need none.

    sweep(worker)
