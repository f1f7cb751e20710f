"""Takes the lease of a run that is due."""

from datetime import UTC, datetime

from plangate.runs import faults
from plangate.runs.core.events import Event, FrontierSnapshot, RunInterrupted
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal
from plangate.runs.store.contract import Conflict, RunStore


def take_lease(store: RunStore, run_id: int, holder: str, seconds: float) -> Journal[RunState] | None:
    """None if the run is not due, or if another worker is quicker.

    The lease commits with a batch that opens a new epoch. From then on, whatever the last holder tries to append
    hits the log's key. That batch does no other work, so even a run that kills its worker at once is counted.
    """
    lease = store.lease(run_id)
    if not lease.is_due:
        return None
    journal = Journal(run_id, RunState).catch_up(store)
    state = journal.state
    if state.outcome != "running":
        return None
    opening: Event = FrontierSnapshot(state.frontier.ranges())
    if lease.holder or state.in_flight:
        opening = RunInterrupted("process_death", "Its worker stopped answering, and another took the run over.")
    state.now = datetime.now(UTC)
    state.apply(opening)
    entry = journal.entry([opening], new_epoch=True)
    faults.reach("before_take", state.program.frozen.plan, [opening])
    try:
        store.take(run_id, entry.row, holder, seconds)
    except Conflict:
        return None
    faults.reach("after_take", state.program.frozen.plan, [opening])
    journal.head = entry.head
    return journal
