"""Makes one attempt at a tool or a model, and says how it ended."""

import math
import sys
from collections.abc import Iterator
from typing import Literal

from plangate.catalog.entries import CallFailed, NothingSent
from plangate.catalog.registry import catalog
from plangate.common.jsontext import decode
from plangate.plans.core.nodes import Reason
from plangate.runs import faults
from plangate.runs.artifacts.shelf import as_artifact
from plangate.runs.core.events import ABSENT, Error
from plangate.runs.core.handles import replace_handles
from plangate.runs.core.program import Step
from plangate.runs.core.scheduler import Ending, Invocation
from plangate.runs.core.stops import Obstacle
from plangate.runs.executor.results import ResultWriter
from plangate.toolkit import CallContext, OutcomeUnknown, TryLater
from plangate.toolkit.calls import Setback

_MESSAGE_CHARACTERS = 4000

# By name, since a library that nothing has imported can't have raised.
_TIMEOUTS = {
    "builtins": ["TimeoutError"],
    "httpx": ["TimeoutException"],
    "httpx2": ["TimeoutException"],
    "requests.exceptions": ["Timeout"],
}
_DROPPED_LINES = {
    "builtins": ["ConnectionError"],
    "http.client": ["IncompleteRead"],
    "ssl": ["SSLEOFError"],
    "httpx": ["NetworkError", "RemoteProtocolError"],
    "httpx2": ["NetworkError", "RemoteProtocolError"],
    "requests.exceptions": ["ConnectionError", "ChunkedEncodingError"],
}
_NEVER_CONNECTED = {"builtins": ["ConnectionRefusedError"], "httpx": ["ConnectError"], "httpx2": ["ConnectError"]}


def check_facts(step: Step) -> None:
    """A server can change a tool while a run is under way."""
    if step.tool:
        tool = catalog().tool(step.tool.name)
        if not tool or tool.facts_like(step.tool) != step.tool:
            raise Obstacle("tool_changed", f"`{step.tool.name}` is gone, or is no longer the tool that was approved.")


def idempotency_hours(step: Step) -> float:
    """A tool that has left the catalog stops the run in any case."""
    tool = catalog().tool(step.tool.name) if step.tool else None
    return tool.idempotency_hours if tool else math.inf


def attempt(invocation: Invocation, ctx: CallContext) -> Ending:
    writer = ResultWriter(catalog().mask)
    faults.reach("before_call", ctx.plan_id, invocation)
    try:
        return _invoke(invocation, ctx, writer)
    except BaseException as error:  # a tool that calls sys.exit() has failed too
        status, code = _judged(error, invocation.step, ctx)
        name = "" if isinstance(error, Setback) else f"{type(error).__name__}: "
        message = name + writer.error(error)
        if len(message) > _MESSAGE_CHARACTERS:
            message = f"{message[:_MESSAGE_CHARACTERS]}… ({len(message):,} characters in all)"
        exchange = error.exchange if isinstance(error, CallFailed) else None
        return Ending(
            invocation,
            status,
            error=Error(code, message),
            exchange=writer.raw(exchange) if exchange else ABSENT,
            retry_after=(error.retry_after or 0) if isinstance(error, Setback) else 0,
            is_final=isinstance(error, CallFailed) and error.final,
        )
    finally:
        faults.reach("after_call", ctx.plan_id, invocation)


def timed_out(invocation: Invocation) -> Ending:
    step = invocation.step
    error = Error("timeout", f"No answer came within {step.timeout:g} s.")
    return Ending(invocation, "unknown" if _may_have_effect(step) else "failed", error=error, source="timeout")


def not_started(invocation: Invocation) -> Ending:
    return Ending(
        invocation, "failed", error=Error("not_started", "The worker had no thread for it. Nothing was sent.")
    )


def _invoke(invocation: Invocation, ctx: CallContext, writer: ResultWriter) -> Ending:
    step, args = invocation.step, decode(invocation.arguments.json)
    if step.tool and (tool := catalog().tool(step.tool.name)):
        if allowed := invocation.arguments.artifacts:
            args = replace_handles(args, lambda handle, spelled: as_artifact(handle) if handle in allowed else spelled)
        result = tool.invoke(ctx, args)
        # A generator's body runs only now, and what it raises is the tool's error.
        return Ending(invocation, "ok", writer.payload(list(result) if isinstance(result, Iterator) else result))
    if step.model and isinstance(step.node, Reason) and (model := catalog().model(step.model.name)):
        answer = model.ask(ctx, step.node.prompt, args, step.node.output)
        return Ending(invocation, "ok", writer.payload(answer.value), exchange=writer.raw(answer.exchange))
    raise NothingSent(f"What `{step.id}` calls has left the catalog.")


def _judged(error: BaseException, step: Step, ctx: CallContext) -> tuple[Literal["failed", "unknown"], str]:
    if isinstance(error, TryLater):
        return "failed", "rate_limited"
    if ctx.cancelled.is_set() and not isinstance(error, NothingSent):
        return "unknown", "cancelled"
    if isinstance(error, CallFailed):
        return "failed", error.code
    causes = _causes(error)
    if any(isinstance(cause, OutcomeUnknown) for cause in causes):
        return "unknown", "outcome_unknown"
    if any(_is_among(cause, _TIMEOUTS) for cause in causes):
        return "unknown" if _may_have_effect(step) else "failed", "timeout"
    is_dropped = any(_is_among(cause, _DROPPED_LINES) and not _is_among(cause, _NEVER_CONNECTED) for cause in causes)
    if is_dropped and _may_have_effect(step):
        return "unknown", "connection_dropped"
    return "failed", "tool_failed" if step.tool else "model_failed"


def _may_have_effect(step: Step) -> bool:
    return bool(step.tool and step.tool.effect != "read")


def _causes(error: BaseException) -> list[BaseException]:
    """An SDK wraps a timeout in an error of its own, and a task group in a group. It is a timeout all the same."""
    found = [error]
    for each in found:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        found += [inner for inner in (cause, *members) if inner and inner not in found]
    return found


def _is_among(error: BaseException, kinds: dict[str, list[str]]) -> bool:
    return any(
        isinstance(error, getattr(sys.modules.get(module), name, ())) for module in kinds for name in kinds[module]
    )
