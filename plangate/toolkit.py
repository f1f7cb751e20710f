"""What the author of a tool works with: `@tool`, the context and errors of a call, and artifacts.

It imports only the standard library, because every command and every tools module loads it.
"""

import io
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "__plangate_tool__"
MARKED_IN: dict[str, str] = {}
"""By a tool's name, the module that marked it. It lets the catalog name a tool that it can't find there."""
IDEMPOTENCY_HOURS = 24.0
"""How long a service is taken to remember an idempotency key, unless the operator says otherwise."""


@dataclass(frozen=True, slots=True)
class Declaration:
    """What `@tool` attaches to a function. The catalog looks for it in the operator's modules."""

    name: str
    effect: Literal["read", "write", "destructive"]
    replay_safe: bool
    version: str
    idempotency_hours: float
    gated: bool
    says: str | None
    amount: str | None
    unit: str | None


def tool(
    *,
    name: str,
    effect: Literal["read", "write", "destructive"],
    replay_safe: bool | None = None,
    version: str = "1",
    idempotency_hours: float = IDEMPOTENCY_HOURS,
    gated: bool = True,
    says: str | None = None,
    amount: str | None = None,
    unit: str | None = None,
) -> Callable[[Function], Function]:
    """Offer a function to plans. Its type hints are its argument schema, and its docstring its description.

    With `gated=False`, authors can have a `read` tool called with no approval. `says` words a call for the approver, as
    the body of an f-string over its arguments. `amount` is an expression over them, and `unit` is what it counts.
    """

    def mark(function: Function) -> Function:
        safe = effect == "read" if replay_safe is None else replay_safe
        setattr(function, MARK, Declaration(name, effect, safe, version, idempotency_hours, gated, says, amount, unit))
        MARKED_IN[str(name)] = sys._getframe(1).f_globals.get("__name__", "")
        return function

    return mark


@dataclass(slots=True)
class CallContext:
    """What a tool is told about its call."""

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
    """The base of the errors that say how an attempt ended. It carries the pause that the service asked for."""

    retry_after: float | None = None
    """Seconds that must pass before the next attempt, if there is one."""

    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class OutcomeUnknown(CallError):
    """Raise this where the effect may or may not have happened, such as a line that dropped after sending."""


class TryLater(CallError):
    """Raise this where nothing happened and a later attempt may succeed, such as after a 429. Any tool is retried."""


BINARY = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Artifact:
    """Return one from a tool to store it outside the log. Annotate a parameter with it to receive one."""

    open: Callable[[], IO[bytes]]
    """Gives a new binary reader. Close it when done."""
    name: str = ""
    media_type: str = BINARY
    tag: str = "file"
    """Which resolver keeps it."""
    locator: str | None = None
    """Where that resolver finds it, once it is stored."""
    size: int | None = None
    sha256: str | None = None

    @classmethod
    def from_bytes(cls, data: bytes, *, name: str = "", media_type: str = BINARY, tag: str = "file") -> Self:
        return cls(lambda: io.BytesIO(data), name, media_type, tag)

    @classmethod
    def from_text(cls, text: str, *, name: str = "", media_type: str = "text/plain", tag: str = "file") -> Self:
        return cls.from_bytes(text.encode(), name=name, media_type=media_type, tag=tag)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], *, media_type: str = BINARY, tag: str = "file") -> Self:
        """The file is streamed into storage when the tool returns, so it must still exist then."""
        file = Path(path)
        return cls(lambda: file.open("rb"), file.name, media_type, tag)

    @classmethod
    def at(cls, tag: str, locator: str, *, name: str = "", media_type: str = BINARY) -> Self:
        """Content that stays where it is, such as a URL under the `fetch` tag. Only its size and hash are taken."""

        def unresolved() -> IO[bytes]:
            raise ValueError("An artifact made with Artifact.at() can be read once a tool has returned it.")

        return cls(unresolved, name, media_type, tag, locator)

    def read_bytes(self) -> bytes:
        with self.open() as reader:
            return reader.read()

    def read_text(self) -> str:
        return self.read_bytes().decode()

    @property
    def handle(self) -> dict[str, Any]:
        """How a stored artifact appears among a plan's values."""
        fields = ("tag", "locator", "size", "sha256", "name", "media_type")
        return {"$artifact": {name: getattr(self, name) for name in fields}}
