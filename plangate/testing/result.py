"""What `run_plan` gives back."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from plangate.common.jsontext import Json, JsonObject


class Call(NamedTuple):
    node: str
    tool: str
    args: JsonObject


class Question(NamedTuple):
    """What a person was asked to confirm."""

    node: str
    reason: str
    """`confirm`, or `changed` if the preview showed other calls."""
    calls: list[JsonObject]
    """The arguments of each call that was held."""


@dataclass(frozen=True)
class Result:
    outcome: str
    """`completed`, `halted` or `aborted`."""
    stop: str | None
    """Why it did not complete, such as `node_failed` or `indeterminate_call`."""
    message: str | None
    values: dict[str, Json]
    """The last value of each node that settled. A failed node's is `{"error": {"code", "message"}}`."""
    calls: list[Call]
    """Every invocation of a tool, retries and polls included."""
    questions: list[Question]
    failed_items: int
    unattempted_items: int
    duration: timedelta
    """How long the run took, as if its waits had not been skipped."""
