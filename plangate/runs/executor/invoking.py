"""Makes one attempt at a tool or a model, and says how it ended: `ok`, `failed` or `unknown` (may have happened).

A `Step` is a node of the approved plan. An `exchange` is what the log keeps of a model's or an MCP server's messages.
"""

import math
from typing import Literal

from plangate.catalog.calls import PROCESS_DIED, Call, Failure, call_tool
from plangate.catalog.entries import NothingSent, RelayedContext
from plangate.catalog.registry import catalog
from plangate.common.jsontext import JsonObject, decode, encode
from plangate.common.limits import INLINE_VALUE_BYTES
from plangate.plans.core.nodes import Reason
from plangate.runs import faults
from plangate.runs.core.events import ABSENT, Error
from plangate.runs.core.program import Step
from plangate.runs.core.scheduler import AttemptResult, Invocation
from plangate.runs.core.stops import RunBlocked
from plangate.runs.executor.results import ResultWriter
from plangate.toolkit import CallContext

_MAX_MESSAGE_CHARACTERS = 4000


def ensure_tool_unchanged(step: Step) -> None:
    """Raises `RunBlocked` if the step's tool has changed, as it can while a run is under way."""
    if step.tool:
        tool = catalog().tool(step.tool.name)
        if not tool or tool.facts_like(step.tool) != step.tool:
            raise RunBlocked("tool_changed", f"`{step.tool.name}` is gone, or is no longer the tool that was approved.")


def idempotency_hours(step: Step) -> float:
    """How long the tool's service remembers an idempotency key. Infinite if the tool is gone, as the run then stops."""
    tool = catalog().tool(step.tool.name) if step.tool else None
    return tool.idempotency_hours if tool else math.inf


def attempt(invocation: Invocation, ctx: CallContext) -> AttemptResult:
    """Calls the tool or the model, and blocks until the call ends, even after its timeout has passed."""
    writer = ResultWriter(catalog().mask, ctx.plan_id)
    faults.reach("before_call", ctx.plan_id, invocation)
    try:
        return _invoke(invocation, ctx, writer)
    except BaseException as error:
        return _result_of_failure(invocation, ctx, Failure.of(error), writer)
    finally:
        faults.reach("after_call", ctx.plan_id, invocation)


def timed_out(invocation: Invocation) -> AttemptResult:
    step = invocation.step
    error = Error("timeout", f"No answer came within {step.timeout:g} s.")
    return AttemptResult(invocation, "unknown" if step.has_effect else "failed", error=error, source="timeout")


def not_started(invocation: Invocation) -> AttemptResult:
    error = Error("not_started", "The worker had no thread for it, so nothing was sent.")
    return AttemptResult(invocation, "failed", error=error)


def _invoke(invocation: Invocation, ctx: CallContext, writer: ResultWriter) -> AttemptResult:
    step, arguments = invocation.step, invocation.arguments
    if step.tool and (tool := catalog().tool(step.tool.name)):
        # Check again: the call may have waited, and a restarted tool process may have loaded other code meanwhile.
        if tool.facts_like(step.tool) != step.tool:
            raise NothingSent(f"`{step.tool.name}` is no longer the tool that was approved.")
        handles = [handle.as_value() for handle in arguments.artifacts]
        if step.is_only_call and callable(tool.invoke):
            # The plan's only result may be passed on to an MCP client, so an MCP tool records its answer's parts.
            ctx = RelayedContext(ctx.plan_id, ctx.node, ctx.attempt, ctx.idempotency_key, ctx.timeout, ctx.cancelled)
        outcome = call_tool(tool, Call(ctx, arguments.json, handles, invocation.previous_error), writer)
        if isinstance(outcome, Failure):
            return _result_of_failure(
                invocation, ctx, outcome._replace(exchange=outcome.exchange or _mcp_layout(ctx)), writer
            )
        exchange = writer.masked_raw(layout) if (layout := _mcp_layout(ctx)) else ABSENT
        return AttemptResult(invocation, "ok", writer.payload_of_json(outcome), exchange=exchange)
    if step.model and isinstance(step.node, Reason) and (model := catalog().model(step.model.name)):
        answer = model.ask(ctx, step.node.prompt, decode(arguments.json), step.node.output)
        return AttemptResult(
            invocation, "ok", writer.payload(answer.value), exchange=writer.masked_raw(answer.exchange)
        )
    raise NothingSent(f"What `{step.id}` calls has left the catalog.")


def _mcp_layout(ctx: CallContext) -> JsonObject | None:
    """How an MCP server's answer was divided into parts, unless that is too large for the log."""
    layout = ctx.layout if isinstance(ctx, RelayedContext) else None
    return layout if layout and len(encode(layout)) <= INLINE_VALUE_BYTES else None


def _result_of_failure(
    invocation: Invocation, ctx: CallContext, failure: Failure, writer: ResultWriter
) -> AttemptResult:
    status, code = _status_and_code(failure, invocation.step, ctx)
    message = writer.masked_text(failure.message)
    if len(message) > _MAX_MESSAGE_CHARACTERS:
        message = f"{message[:_MAX_MESSAGE_CHARACTERS]}… ({len(message):,} characters in all)"
    return AttemptResult(
        invocation,
        status,
        error=Error(code, message),
        exchange=writer.masked_raw(failure.exchange) if failure.exchange else ABSENT,
        retry_after=failure.diagnosis.retry_after,
        is_final=failure.is_final,
    )


def _status_and_code(failure: Failure, step: Step, ctx: CallContext) -> tuple[Literal["failed", "unknown"], str]:
    """The first rule that fits decides whether the call failed or may have happened."""
    doubt = failure.diagnosis.doubt  # an error code if the request may have been carried out, or else None
    if failure.code in ("rate_limited", "tool_changed", "not_started"):
        return "failed", failure.code
    if doubt == PROCESS_DIED:
        return "unknown", doubt
    if ctx.cancelled.is_set():
        return "unknown", "cancelled"
    if failure.code:
        return "failed", failure.code
    if doubt and (step.has_effect or doubt == "outcome_unknown"):
        return "unknown", doubt
    if doubt == "timeout":
        return "failed", "timeout"
    # HTTP 429 refuses one request, but the tool may have sent others first, so trust it only if a retry is safe.
    # A tool that raises `TryLater` vouches for the whole call, and was handled by the first rule.
    if failure.diagnosis.is_rate_limited and step.on_indeterminate == "retry":
        return "failed", "rate_limited"
    return "failed", "tool_failed" if step.tool else "model_failed"
