"""The ways in which a run is interrupted."""

from typing import Literal, TypeAlias

Outcome: TypeAlias = Literal["running", "completed", "halted", "aborted"]
Kind: TypeAlias = Literal[
    "turn_abort",
    "process_death",
    "indeterminate_call",
    "tool_changed",
    "artifact_unavailable",
    "crash_loop",
    "node_failed",
    "budget_exhausted",
    "join_unsatisfiable",
    "cancelled",
]

OUTCOME: dict[Kind, Outcome] = {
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

HALTING: frozenset[Kind] = frozenset({"node_failed", "budget_exhausted", "join_unsatisfiable", "cancelled"})
"""After these a run never goes on. Recovery is a clone."""

MOST_UNKNOWN_ATTEMPTS = 5
MOST_FREE_RETRIES = 6
"""After answers that say "try later". More of them count as failures."""
LONGEST_RETRY_AFTER_SECONDS = 3600
"""A call that is told to wait longer is not tried again by itself."""
MOST_TAKEOVERS_WITHOUT_PROGRESS = 5


def class_of(kind: Kind) -> Literal["halting", "resumable"]:
    return "halting" if kind in HALTING else "resumable"


class RunBlocked(Exception):
    """Something outside the plan keeps the next frame from being entered. The run halts until it is gone."""

    def __init__(self, kind: Literal["tool_changed", "artifact_unavailable"], message: str) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message
