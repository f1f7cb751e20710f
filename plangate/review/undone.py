"""Short notes on what a run left undone, such as "3 failed items", to show beside its outcome."""

from typing import TypeAlias

from plangate.common.wording import counted
from plangate.runs.core.state import RunState
from plangate.runs.models import Run

RunCounts: TypeAlias = Run | RunState
"""A run's database row or its in-memory state. Both count handled failures, skipped calls and unfinished items."""


def item_notes(run: RunCounts) -> list[str]:
    """What the run's `for_each` nodes left undone, such as "3 failed items" and "20 items not attempted"."""
    failed, left = counted(run.failed_items, "failed item"), f"{counted(run.unattempted_items, 'item')} not attempted"
    return [note for note, number in ((failed, run.failed_items), (left, run.unattempted_items)) if number]


def completion_notes(run: RunCounts) -> list[str]:
    """All that went wrong in a completed run. A "handled failure" is one that the plan had an `error` edge for."""
    counts = {"handled failure": run.handled_failures, "skipped call": run.skipped}
    return [*item_notes(run), *(counted(number, noun) for noun, number in counts.items() if number)]
