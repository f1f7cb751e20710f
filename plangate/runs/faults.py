"""Hooks at which crash tests inject faults. Outside tests there are no listeners."""

from collections.abc import Callable
from typing import Literal, TypeAlias

Point: TypeAlias = Literal["before_take", "after_take", "before_commit", "after_commit", "before_call", "after_call"]
"""Around a worker's taking charge of a run (`take`), its commit of events, and its call to a tool or model."""

listeners: list[Callable[[Point, str, object], None]] = []


def reach(point: Point, plan_id: str, subject: object) -> None:
    """Tells each listener that this point is reached. `subject` is the events to commit, or the call to make."""
    for listener in listeners:
        listener(point, plan_id, subject)
