"""What each live worker reports of itself, through the database: for pages, metrics, and the other workers.

A *preview* is a dry run of a plan, in which a worker makes the read-only calls ("looks them up") for the approver.
A *queue* is a name given to some tools, so that only the workers which serve it call them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta

import msgspec
from django.db.models.functions import Now

from plangate.common.errors import Refusal
from plangate.common.wording import joined, listed
from plangate.plans.selectors import frozen_facts
from plangate.runs.models import Run, WorkerSeen
from plangate.runs.store.sql import SqlStore
from plangate.runs.tasks import queues_for_run

CALL_SECONDS_BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, float("inf"))


class CallTimes(msgspec.Struct):
    """A histogram of how long one tool's calls took, and the total `seconds`."""

    counts: list[int] = msgspec.field(default_factory=lambda: [0] * len(CALL_SECONDS_BUCKETS))
    seconds: float = 0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(CALL_SECONDS_BUCKETS, seconds)] += 1
        self.seconds += seconds

    def copy(self) -> "CallTimes":
        return CallTimes(self.counts.copy(), self.seconds)


class Report(msgspec.Struct):
    """One worker's status. Calls are counted by tool, and run ids are listed under the reason for their wait."""

    calls_in_flight: dict[str, int] = {}
    calls_overdue: dict[str, int] = {}
    """The calls in flight that have timed out and still run."""
    call_times: dict[str, CallTimes] = {}
    is_clogged: bool = False
    """Whether overdue calls hold a tenth or more of any limit on concurrent calls."""
    waiting_to_call: dict[str, list[int]] = {}
    """The runs whose next call waits under a limit on concurrent calls."""
    declined: dict[str, list[int]] = {}
    """The runs that this worker leaves to others, because it lacks a tool or does not serve a queue."""
    queues: list[str] | None = None
    """The queues that it serves, or None for all."""
    failed_previews: list[str] = []
    """The ids of the pending previews that it has tried to make, and could not."""


def report(name: str, alive_seconds: float, content: Report) -> None:
    """Stores the report of the worker with this name, which then counts as alive for `alive_seconds`."""
    columns = {"alive_until": Now() + timedelta(seconds=alive_seconds), "report": msgspec.json.encode(content).decode()}
    if not WorkerSeen.objects.filter(name=name).update(**columns):
        WorkerSeen.objects.filter(alive_until__lt=Now()).delete()
        WorkerSeen.objects.create(name=name, **columns)


def remove(name: str) -> None:
    WorkerSeen.objects.filter(name=name).delete()


def reports() -> dict[str, Report]:
    """The report of each live worker, by its name."""
    rows = WorkerSeen.objects.filter(alive_until__gte=Now()).values_list("name", "report")
    return {name: msgspec.json.decode(text, type=Report) for name, text in rows}


def clogging_calls(live: dict[str, Report]) -> Counter[str]:
    """By tool, the overdue calls of the workers that report `is_clogged`."""
    return sum((Counter(each.calls_overdue) for each in live.values() if each.is_clogged), Counter())


def why_waiting(run_id: int) -> str:
    """Says why a run that has not stopped is waiting its turn. Empty if it is not."""
    live = reports().values()
    if not SqlStore().lease(run_id).is_due:  # The run is not waiting for a worker.
        return next((why for each in live if (why := _reason_for(each.waiting_to_call, run_id))), "")
    needed = {}
    with suppress(Refusal):  # The page of a damaged plan says so itself.
        needed = queues_for_run(frozen_facts(Run.objects.values_list("plan__digest", flat=True).get(pk=run_id)))
    # A worker that is full or stopping declines nothing, but its queues tell as much.
    reasons = {_reason_for(each.declined, run_id) or why_not_served(needed, each.queues) for each in live}
    if reasons and all(reasons):
        return f"No live worker can take this run. {' '.join(sorted(reasons))}"
    return "This run waits its turn for a worker."


def why_not_served(needed: dict[str, str], served: Collection[str] | None) -> str:
    """Names the queues that a run needs (see `queues_for_run`), unless a worker with these queues serves them all."""
    if served is None or needed.keys() <= set(served):
        return ""
    if len(needed) > 1:
        queues = joined([f"`{queue}` (for `{tool}`)" for queue, tool in sorted(needed.items())])
        return f"It needs one worker that serves the queues {queues}."
    ((queue, tool),) = needed.items()
    return f"{f'`{tool}`' if tool else 'It'} needs a worker that serves the queue `{queue}`."


def why_no_preview(preview_id: str, queues: set[str]) -> str:
    """Says what keeps a pending preview, which needs these queues, from being made. Empty if nothing does."""
    live = reports().values()
    if any(preview_id in each.failed_previews for each in live):
        return "A worker failed to look them up, and tries again each minute. An operator finds the cause in its log."
    if not live:
        return "No worker is running, so nothing is being looked up."
    if not any(each.queues is None or queues.issubset(each.queues) for each in live):
        needed = f"the queue{'s' * (len(queues) > 1)} {listed(sorted(queues))}"
        return f"No live worker can look them up. An operator must start one that serves {needed}."
    return ""


def _reason_for(runs: dict[str, list[int]], run_id: int) -> str:
    return next((why for why, ids in runs.items() if run_id in ids), "")
