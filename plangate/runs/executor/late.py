"""Keeps the result of an attempt that its run had stopped waiting for."""

from plangate.runs.core.events import LateResult
from plangate.runs.core.history import History
from plangate.runs.core.payloads import Payload
from plangate.runs.core.scheduler import Ending
from plangate.runs.journal import amending
from plangate.runs.store.contract import RunStore


def record_late(store: RunStore, run_id: int, ending: Ending) -> None:
    """Safe to repeat."""
    call = ending.invocation
    result = Payload.of_error(ending.error) if ending.error else ending.result
    with amending(store, run_id, History) as amendment:
        if not amendment.state.frames[call.frame].attempts[call.attempt - 1].late:
            amendment.add(LateResult(call.frame, call.step.id, call.attempt, ending.status, *result))
