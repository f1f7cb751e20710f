"""The reasons for which a run stops, the outcome of each, and the limits on retries that lead to a stop."""

from typing import Literal, TypeAlias

Outcome: TypeAlias = Literal["running", "completed", "halted", "aborted"]
"""A run is `aborted` by a request or by a node's failure, and `halted` by any other obstacle. Either may be final."""
StopKind: TypeAlias = Literal[
    "turn_abort",  # someone asked it to stop, and it can be resumed
    "process_death",  # its worker died, and another takes over
    "indeterminate_call",  # nobody knows whether a call happened
    "tool_changed",  # a tool is no longer the one that was approved
    "artifact_unavailable",  # a value or file kept outside the run's log can't be read or stored
    "crash_loop",  # its workers keep dying
    "node_failed",  # a node failed, and has no `error` edge
    "budget_exhausted",  # it would go past the plan's `max_steps`
    "join_unsatisfiable",  # a join node waits for a parallel branch that will never arrive
    "cancelled",  # it was asked to stop for good
]

OUTCOME: dict[StopKind, Outcome] = {
    "process_death": "running",
    "turn_abort": "aborted",
    "node_failed": "aborted",
    "cancelled": "aborted",
    "indeterminate_call": "halted",
    "tool_changed": "halted",
    "artifact_unavailable": "halted",
    "crash_loop": "halted",
    "budget_exhausted": "halted",
    "join_unsatisfiable": "halted",
}

FINAL_STOPS: frozenset[StopKind] = frozenset({"node_failed", "budget_exhausted", "join_unsatisfiable", "cancelled"})
"""After these a run never goes on. To finish its work, clone the plan."""

MAX_UNKNOWN_ATTEMPTS = 5
"""After this many attempts whose effect is unknown, a person is asked instead of trying again."""
MAX_FREE_RETRIES = 6
"""How many times a rate-limited call is retried without using up its node's `retries`."""
LONGEST_RETRY_AFTER_SECONDS = 3600
"""If a service asks for a longer wait than this, the call is not retried automatically."""
MAX_TAKEOVERS_WITHOUT_PROGRESS = 5
"""A run stops as a `crash_loop` once this many workers in a row have died with no node finished."""


def stop_class(kind: StopKind) -> Literal["halting", "resumable"]:
    """The API's word for whether a stop is final. It is unrelated to the outcome `halted`."""
    return "halting" if kind in FINAL_STOPS else "resumable"


class RunBlocked(Exception):
    """Something outside the plan keeps the next node from starting. The run halts until that is fixed."""

    def __init__(self, kind: Literal["tool_changed", "artifact_unavailable"], message: str) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message
