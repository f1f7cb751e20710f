"""What `run_plan` gives back."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from plangate.common.jsontext import Json, JsonObject


class Call(NamedTuple):
    node: str
    tool: str
    args: JsonObject


class Shown(NamedTuple):
    """A call as the approver was shown it."""

    node: str
    tool: str
    args: JsonObject
    """Those that were known before the run."""
    says: str | None
    """The call in its tool's own sentence, if it has one."""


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
    shown: list[Shown]
    """The gated calls that the approver was told of."""
    calls: list[Call]
    """Every invocation of a tool in the run, retries and polls included."""
    questions: list[Question]
    failed_items: int
    unattempted_items: int
    duration: timedelta
    """How long the run took, as if its waits had not been skipped."""
