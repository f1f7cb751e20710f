"""Takes a run's *lease*: the sole right to execute it, for a limited time. A run is *due* while nobody holds that.

A *journal* is a run's log with the state that it leads to. A lease's *holder* is a random name for one taking of it.
"""

from typing import NamedTuple

from django.utils import timezone

from plangate.runs import faults
from plangate.runs.core.events import Event, FrontierSnapshot, RunInterrupted
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal
from plangate.runs.store.contract import Conflict, RunStore


class Takeover(NamedTuple):
    """A due run's journal, and the `opening` event that commits together with its new lease.

    Whatever the last holder still tries to append then conflicts. It commits before any step runs, so a run that
    keeps crashing its workers has each crash counted.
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
        """Takes the lease for this many seconds. False if another worker was quicker, or the log has grown since."""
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
