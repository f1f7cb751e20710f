"""Keeps the results that arrive for a run which this worker no longer drives."""

from plangate.runs.core.doubt import after_late_result
from plangate.runs.core.scheduler import Ending
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal, amending
from plangate.runs.store.contract import RunStore


class LateResults:
    def __init__(self, run_id: int) -> None:
        self._run_id = run_id
        self._journal: Journal[RunState] | None = None

    def record(self, endings: list[Ending], store: RunStore) -> None:
        # After a failure the fold may hold events that did not commit, so it is kept only after a success.
        journal, self._journal = self._journal or Journal(self._run_id, RunState), None
        with amending(store, journal) as amendment:
            for ending in endings:
                amendment.add(late := ending.as_late())
                if question := after_late_result(amendment.state, late):
                    amendment.add(question)
        self._journal = journal
