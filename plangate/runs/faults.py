"""Named points around every commit and every call. Crash tests listen here; in production nobody does."""

from collections.abc import Callable
from typing import Literal, TypeAlias

Point: TypeAlias = Literal["before_take", "after_take", "before_commit", "after_commit", "before_call", "after_call"]

listeners: list[Callable[[Point, str, object], None]] = []


def reach(point: Point, plan_id: str, subject: object) -> None:
    """The subject is the batch's list of events, or the call's Invocation."""
    for listener in listeners:
        listener(point, plan_id, subject)
