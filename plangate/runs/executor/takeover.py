"""Takes the lease of a run that is due."""

from typing import NamedTuple

from django.utils import timezone

from plangate.runs import faults
from plangate.runs.core.events import Event, FrontierSnapshot, RunInterrupted
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal
from plangate.runs.store.contract import Conflict, RunStore


class Takeover(NamedTuple):
    """A run's folded log, and the event that would open a new epoch in it.

    The lease commits with that event. From then on, whatever the last holder tries to append hits the log's key. The
    batch does no other work, so even a run that kills its worker at once is counted.
    """

    journal: Journal[RunState]
    opening: Event

    @classmethod
    def prepare(cls, store: RunStore, run_id: int, journal: Journal[RunState] | None = None) -> "Takeover | None":
        """Reads the log, or what `journal` lacks of it, and writes nothing. None if the run is not due."""
        lease = store.lease(run_id)
        if not lease.is_due:
            return None
        journal = (journal or Journal(run_id, RunState)).catch_up(store)
        state = journal.state
        if state.outcome != "running":
            return None
        opening: Event = FrontierSnapshot(state.frontier.ranges())
        if lease.holder or state.in_flight:
            opening = RunInterrupted("process_death", "Its worker stopped answering, and another took the run over.")
        state.now = timezone.now()
        state.apply(opening)
        return cls(journal, opening)

    def commit(self, store: RunStore, holder: str, seconds: float) -> bool:
        """False if another worker was quicker, or the log has grown since it was read."""
        journal, events = self.journal, [self.opening]
        batch, plan_id = journal.prepare(events, new_epoch=True), journal.state.program.frozen.plan
        faults.reach("before_take", plan_id, events)
        try:
            store.take(journal.run_id, batch.append.row, holder, seconds)
        except Conflict:
            return False
        faults.reach("after_take", plan_id, events)
        journal.committed(batch.head)
        return True
