"""Keeps the results that arrive for a run which this worker no longer drives."""

from plangate.runs.core.doubt import after_late_result
from plangate.runs.core.scheduler import AttemptResult
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal, append_transaction
from plangate.runs.store.contract import RunStore


class LateResults:
    def __init__(self, run_id: int) -> None:
        self._run_id = run_id
        self._journal: Journal[RunState] | None = None

    def record(self, endings: list[AttemptResult], store: RunStore) -> None:
        # After a failure the fold may hold events that did not commit, so it is kept only after a success.
        journal, self._journal = self._journal or Journal(self._run_id, RunState), None
        with append_transaction(store, journal) as pending:
            for ending in endings:
                pending.add(late := ending.as_late())
                if question := after_late_result(pending.state, late):
                    pending.add(question)
        self._journal = journal
