"""What the catalog holds: tools, models and the sources that offer tools, and the errors that their calls raise."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, Protocol

from plangate.catalog.core.facts import ModelFacts, ToolFacts
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.toolkit import IDEMPOTENCY_HOURS, CallContext, CallError

if TYPE_CHECKING:
    from plangate.catalog.calls import OtherProcess


class CallFailed(CallError):
    """The call is known to have failed, so it is not in doubt, whatever error lay behind it."""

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
    """No call was made, because the tool has changed or can't be used here. The run halts until that is put right."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Nothing was sent.", "tool_changed")


@dataclass(slots=True)
class RelayedContext(CallContext):
    """For a call whose result may be passed on to an MCP client. An MCP tool fills in that result's `layout`."""

    layout: JsonObject | None = None


@dataclass(frozen=True, slots=True)
class Tool:
    facts: ToolFacts
    description: str
    invoke: "Callable[[CallContext, dict[str, Any]], object] | OtherProcess"
    """Blocks until the call ends. The arguments fit the schema, and are JSON with an `Artifact` for each handle.
    Call it through `calls.call_tool`, since the function may be in another process."""
    idempotency_hours: float = IDEMPOTENCY_HOURS
    """How long its service remembers a key. It is no part of the facts, so changing it voids no approval."""
    facts_in_format_1: ToolFacts | None = None
    """Its facts as release 0.1.0 froze them, so that plans from then still match it."""
    gated: bool = True
    """Whether a call needs an approval. It is no part of the facts, since it is read at the moment of use."""
    mcp_details: JsonObject = field(default_factory=dict)
    """The title, annotations and output schema that its MCP server lists. They are only passed on to MCP clients."""

    def facts_like(self, frozen: ToolFacts) -> ToolFacts:
        """Its facts in the format of the frozen ones, so that the two can be compared."""
        return (self.facts if frozen.format else self.facts_in_format_1 or self.facts).comparable_to(frozen)


@dataclass(frozen=True, eq=False)
class Listing:
    """What a source offers at one moment. A source replaces its listing when that changes."""

    tools: dict[str, Tool] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """Reasons, by the name of a tool, or by the prefix of a whole server's tools."""
    faulty: set[str] = field(default_factory=set)
    """The unavailable tools that the source does list."""


class ToolSource(Protocol):
    """Where tools come from. The default methods suit a source whose tools never change."""

    listing: Listing

    def find(self, name: str) -> Tool | None:
        """The tool as it was last listed, also during an outage. It never waits."""
        return self.listing.tools.get(name)

    def refresh_for(self, names: Collection[str]) -> Future[None] | None:
        """Starts to update the listing, if any of these tools may be its own."""
        return None

    def refresh_if_stale(self) -> None:
        """Starts to update a listing that is too old for a page or a freeze."""
        return

    def wait_briefly(self) -> None:
        """Waits for that update, for as long as a page can."""
        return

    def check(self) -> None:
        """For start-up: logs why any of its tools can't be used. It does not wait."""
        return

    def close(self) -> None:
        """Ends its connections and processes."""
        return


class FixedTools(ToolSource):
    def __init__(self, tools: list[Tool]) -> None:
        self.listing = Listing(by_name(tools))


def by_name(tools: list[Tool]) -> dict[str, Tool]:
    """Refuses two tools with one name."""
    found: dict[str, Tool] = {}
    for tool in tools:
        name, target = tool.facts.name, tool.facts.target
        if (first := found.setdefault(name, tool)) is not tool:
            message = f"The tool `{name}` is declared twice: by {first.facts.target} and by {target}."
            raise Refusal("invalid_setting", message, "Rename one of them.")
    return found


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
    gated: bool = True

    def facts_like(self, frozen: ModelFacts) -> ModelFacts:
        """Its facts in the format of the frozen ones, so that the two can be compared."""
        return self.facts if frozen.format else self.facts_in_format_1 or self.facts


class Resolver(Protocol):
    """Keeps the content of the artifacts that have its tag."""

    def open(self, locator: str) -> IO[bytes]: ...

    def save(self, content: IO[bytes]) -> str:
        """Reads the content to its end, keeps it, and gives its locator."""

    def erase(self, locator: str) -> None:
        """Removes the content for good, if it is still there. An operator's resolver may lack this method."""
