"""What a tool is told about its call, and how it says that it does not know what happened."""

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


class OutcomeUnknown(Exception):
    """Raise this where the effect may or may not have happened, such as a line that dropped after sending."""
