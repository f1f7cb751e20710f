"""What a tool is told about its call, and how it says what became of an attempt that did not succeed."""

import threading
from dataclasses import dataclass, field


@dataclass(slots=True)
class CallContext:
    plan_id: str
    node: str
    attempt: int
    """Counts from 1."""
    idempotency_key: str
    """The same on every attempt of one call, and different for every other call."""
    timeout: float = 300
    """Seconds until the run stops waiting for this attempt."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set when the run is aborted or stops waiting. A long tool should watch it."""


class CallError(Exception):
    """An attempt that did not succeed, with the pause that the service asked for."""

    retry_after: float | None = None
    """Seconds that must pass before the next attempt, if there is one."""

    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class OutcomeUnknown(CallError):
    """Raise this where the effect may or may not have happened, such as a line that dropped after sending."""


class TryLater(CallError):
    """Raise this where nothing happened and a later attempt may succeed, such as after a 429. Any tool is retried."""
