"""Counts possible double effects, and lists stored runs that failed or were aborted as needing a person.

It reads the logs as plain JSON, since the fold is free to change after this is written.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import migrations, models
from django.db.models import Exists, OuterRef

from plangate.common.jsontext import JsonObject, decode

_FAILURES = ("node_failed", "budget_exhausted", "join_unsatisfiable")


def _events(run: Any, *texts: str) -> Iterator[JsonObject]:
    """Those of the batches that hold any of the texts."""
    holds = models.Q(*[("text__contains", text) for text in texts], _connector=models.Q.OR)
    for text in run.batches.filter(holds).order_by("seq").values_list("text", flat=True):
        batch = decode(text)
        yield from (event | {"at": batch["at"]} for event in batch["events"])


def _first_stop(run: Any) -> datetime:
    """Since the last resume. An answer or a late result used to move `stopped_at` on."""
    at = None
    for event in _events(run, '"run_interrupted"', '"run_resumed"'):
        if event["type"] == "run_resumed":
            at = None
        elif event["type"] == "run_interrupted" and event["kind"] != "process_death":
            at = at or event["at"]
    return datetime.fromisoformat(at or run.stopped_at.isoformat())


def _double_effects(run: Any) -> int:
    answers: dict[int, JsonObject] = {}
    written_off: dict[int, int] = {}
    returned: set[tuple[int, int]] = set()
    for event in _events(run, '"frame"'):
        kind, frame = event["type"], event.get("frame", 0)
        if kind == "call_resolved" and event["verdict"] != "happened":
            answers[frame] = event
        elif kind in ("node_entered", "node_settled") and frame in answers:
            written_off[frame] = answers.pop(frame)["attempt"]
        elif kind == "late_result" and event["status"] == "ok":
            returned.add((frame, event["attempt"]))
            if frame in answers and answers[frame]["verdict"] == "did_not_happen":
                del answers[frame]
    return len({frame for frame, attempt in returned if attempt <= written_off.get(frame, 0)})


def fill(apps: Any, schema_editor: Any) -> None:
    runs, batches = apps.get_model("runs", "Run").objects, apps.get_model("runs", "Batch").objects
    later_relatives = runs.filter(plan__family=OuterRef("plan__family"), pk__gt=OuterRef("pk"))
    runs.filter(stop_kind="turn_abort").update(needs_person=True)
    runs.filter(~Exists(later_relatives), stop_kind__in=_FAILURES).update(needs_person=True)

    # A log that can't be read must not keep the install from starting.
    for run in runs.filter(needs_person=True):
        with suppress(ValueError, LookupError, TypeError):
            runs.filter(pk=run.pk).update(stopped_at=_first_stop(run))
    for run in runs.filter(pk__in=batches.filter(text__contains='"call_resolved"').values("run")):
        with suppress(ValueError, LookupError, TypeError):
            runs.filter(pk=run.pk).update(double_effects=_double_effects(run))


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [
        migrations.AddField("run", "double_effects", models.PositiveIntegerField(db_default=0)),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
