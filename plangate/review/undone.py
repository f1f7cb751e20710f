"""What a run left undone, in a few words, for whatever gives its outcome."""

from typing import TypeAlias

from plangate.common.wording import counted
from plangate.runs.core.state import RunState
from plangate.runs.models import Run

RunCounts: TypeAlias = Run | RunState
"""Each has the run's numbers of handled failures, skipped calls, and failed and unattempted items."""


def item_notes(run: RunCounts) -> list[str]:
    """What its lists left undone, such as "3 failed items" and "20 items not attempted"."""
    failed, left = counted(run.failed_items, "failed item"), f"{counted(run.unattempted_items, 'item')} not attempted"
    return [note for note, number in ((failed, run.failed_items), (left, run.unattempted_items)) if number]


def completion_notes(run: RunCounts) -> list[str]:
    """All that went wrong in a completed run, such as "2 handled failures"."""
    counts = {"handled failure": run.handled_failures, "skipped call": run.skipped}
    return [*item_notes(run), *(counted(number, noun) for noun, number in counts.items() if number)]
