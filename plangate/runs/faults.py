"""Hooks for fault injection, around each takeover, commit and call. Crash tests listen here, and nothing else does."""

from collections.abc import Callable
from typing import Literal, TypeAlias

Point: TypeAlias = Literal["before_take", "after_take", "before_commit", "after_commit", "before_call", "after_call"]

listeners: list[Callable[[Point, str, object], None]] = []


def reach(point: Point, plan_id: str, subject: object) -> None:
    """Tells each listener that this point is reached. `subject` is the events to commit, or the call to make."""
    for listener in listeners:
        listener(point, plan_id, subject)
