"""One call of a tool, from JSON arguments to a JSON result or a failure."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NamedTuple, Protocol, Self

from msgspec import Struct

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.diagnosis import Diagnosis, diagnose
from plangate.catalog.entries import CallFailed, Tool
from plangate.catalog.results import ResultEncoder, message_of
from plangate.common.jsontext import Json, JsonObject, decode
from plangate.toolkit import Artifact, CallContext, CallError, TryLater

PROCESS_DIED = "tool_process_died"


class ArtifactAccess(Protocol):
    """Artifact storage, as a call sees it. A handle is given as it appears among a plan's values."""

    def open(self, handle: JsonObject) -> IO[bytes]: ...

    def keep(self, artifact: Artifact) -> JsonObject:
        """Stores an artifact that the tool returned, and gives its handle."""


class Call(Struct, frozen=True):
    ctx: CallContext
    args: bytes
    handles: list[JsonObject]
    """The handles among the arguments that the tool may open."""
    previous_error: str = ""
    """The code of the error that ended the attempt before this one."""


class Failure(NamedTuple):
    """What the executor needs to know of an exception. Unlike an exception, it can be sent to another process."""

    message: str
    """Secrets are not yet masked in it."""
    diagnosis: Diagnosis
    code: str | None = None
    """Given where the error itself says that the call failed, so that nothing is left to diagnose."""
    exchange: JsonObject | None = None
    """What a model was asked, and what it answered."""
    is_final: bool = False
    """Another attempt would fail in the same way."""

    @classmethod
    def of(cls, error: BaseException, target: str = "") -> Self:
        """Describes an exception. The tool's `target` tells its own exceptions from those of a library."""
        message = ("" if isinstance(error, CallError) else f"{type(error).__name__}: ") + message_of(error)
        diagnosis = diagnose(error, tool_module=target.partition(":")[0])
        if isinstance(error, CallFailed):
            return cls(message, diagnosis, error.code, error.exchange, error.final)
        return cls(message, diagnosis, "rate_limited" if isinstance(error, TryLater) else None)


class OtherProcess(Protocol):
    """Stands for a tool's function where that runs in another process."""

    def call(self, facts: ToolFacts, call: Call, artifacts: ArtifactAccess) -> bytes | Failure: ...


def call_tool(tool: Tool, call: Call, artifacts: ArtifactAccess) -> bytes | Failure:
    """Gives the result as JSON, in which secrets are not yet masked."""
    try:
        if not callable(tool.invoke):
            return tool.invoke.call(tool.facts, call, artifacts)
        args = decode(call.args)
        if call.handles:
            args = _with_artifacts(args, {_handle_key(handle): handle for handle in call.handles}, artifacts)
        result = tool.invoke(call.ctx, args)
        # A generator's body runs only now, and what it raises is the tool's error.
        return ResultEncoder(artifacts.keep).encode(list(result) if isinstance(result, Iterator) else result)
    except BaseException as error:  # a tool that calls sys.exit() has failed too
        return Failure.of(error, tool.facts.target)


def _handle_key(value: JsonObject) -> str | None:
    fields = value.get("$artifact")
    return repr(sorted(fields.items())) if len(value) == 1 and isinstance(fields, dict) else None


def _with_artifacts(value: Json, allowed: dict[str | None, JsonObject], artifacts: ArtifactAccess) -> Json:
    """The value with an `Artifact` in place of each allowed handle."""
    if isinstance(value, list):
        return [_with_artifacts(part, allowed, artifacts) for part in value]
    if not isinstance(value, dict):
        return value
    if handle := allowed.get(_handle_key(value)):
        return Artifact(partial(artifacts.open, handle), **handle["$artifact"])
    return {key: _with_artifacts(part, allowed, artifacts) for key, part in value.items()}


def with_handles(value: Any) -> Any:
    """Arguments as plain JSON, with its handle in place of each artifact."""
    if isinstance(value, dict):
        return {key: with_handles(part) for key, part in value.items()}
    if isinstance(value, list):
        return [with_handles(part) for part in value]
    return value.handle if isinstance(value, Artifact) else value
