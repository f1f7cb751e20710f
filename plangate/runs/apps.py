"""The Django app for runs. It queues a plan's preview (a dry run) when the plan's log asks for one."""

from typing import TYPE_CHECKING, Any

from django.apps import AppConfig

from plangate.plans.core.records import Froze, Record, Refreshed

if TYPE_CHECKING:
    from plangate.plans.models import Plan


class RunsConfig(AppConfig):
    name = "plangate.runs"

    def ready(self) -> None:
        from plangate.plans.log import recorded

        recorded.connect(_ask_for_preview)


def _ask_for_preview(plan: "Plan", record: Record, **_: Any) -> None:
    """Queues the preview whose id a record gives: on submission for review (`Froze`), or on request (`Refreshed`)."""
    if isinstance(record, Froze | Refreshed) and record.preview:
        from plangate.runs.tasks import preview_after_commit  # Celery is slow to load, and most commands need none.

        preview_after_commit(record.preview, plan.digest)
