"""What every adapter gives the executor: something with facts that can be invoked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plangate.catalog.core.facts import ModelFacts, ToolFacts
from plangate.common.jsontext import Json, JsonObject
from plangate.toolkit import CallContext
from plangate.toolkit.calls import Setback
from plangate.toolkit.declaration import IDEMPOTENCY_HOURS


class CallFailed(Setback):
    """An adapter's word that the call is over and did not succeed, whatever error lay behind it."""

    def __init__(
        self,
        message: str,
        code: str = "tool_failed",
        exchange: JsonObject | None = None,
        *,
        retry_after: float | None = None,
        final: bool = False,
    ) -> None:
        """With `final`, another attempt would fail in the same way, so the node's `retries` are not used."""
        super().__init__(message, retry_after=retry_after)
        self.code, self.exchange, self.final = code, exchange, final


class NothingSent(CallFailed):
    """The tool is not as it was approved, or can't be used from here. The run halts until that is put right."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Nothing was sent.", "tool_changed")


@dataclass(frozen=True, slots=True)
class Tool:
    facts: ToolFacts
    description: str
    invoke: Callable[[CallContext, dict[str, Any]], object]
    """Blocks until the call ends. The arguments fit the schema, and are JSON with an `Artifact` for each handle."""
    idempotency_hours: float = IDEMPOTENCY_HOURS
    """How long its service remembers a key. It is no part of the facts, so changing it voids no approval."""
    facts_in_format_1: ToolFacts | None = None

    def facts_like(self, frozen: ToolFacts) -> ToolFacts:
        """Its facts in the format of the frozen ones, so that the two can be compared."""
        return self.facts if frozen.format else self.facts_in_format_1 or self.facts


@dataclass(frozen=True, slots=True)
class Answer:
    value: Json
    """Valid against the schema that was asked for."""
    exchange: JsonObject
    """For the history: the model, the messages sent, the raw answers and the token counts."""


@dataclass(frozen=True, slots=True)
class Model:
    facts: ModelFacts
    ask: Callable[[CallContext, str, JsonObject, Json], Answer]
    """Takes the prompt, the arguments and the output schema."""
    facts_in_format_1: ModelFacts | None = None

    def facts_like(self, frozen: ModelFacts) -> ModelFacts:
        """Its facts in the format of the frozen ones, so that the two can be compared."""
        return self.facts if frozen.format else self.facts_in_format_1 or self.facts
