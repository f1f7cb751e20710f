"""Makes one attempt at a tool or a model, and says how it ended."""

import math
from collections.abc import Iterator
from typing import Literal

from plangate.catalog.diagnosis import Diagnosis, diagnose
from plangate.catalog.entries import CallFailed, NothingSent
from plangate.catalog.registry import catalog
from plangate.common.jsontext import decode
from plangate.plans.core.nodes import Reason
from plangate.runs import faults
from plangate.runs.artifacts.storage import as_artifact
from plangate.runs.core.events import ABSENT, Error
from plangate.runs.core.handles import replace_handles
from plangate.runs.core.program import Step
from plangate.runs.core.scheduler import AttemptResult, Invocation
from plangate.runs.core.stops import RunBlocked
from plangate.runs.executor.results import ResultWriter
from plangate.toolkit import CallContext, TryLater
from plangate.toolkit.calls import Setback

_MESSAGE_CHARACTERS = 4000


def check_facts(step: Step) -> None:
    """A server can change a tool while a run is under way."""
    if step.tool:
        tool = catalog().tool(step.tool.name)
        if not tool or tool.facts_like(step.tool) != step.tool:
            raise RunBlocked("tool_changed", f"`{step.tool.name}` is gone, or is no longer the tool that was approved.")


def idempotency_hours(step: Step) -> float:
    """A tool that has left the catalog stops the run in any case."""
    tool = catalog().tool(step.tool.name) if step.tool else None
    return tool.idempotency_hours if tool else math.inf


def attempt(invocation: Invocation, ctx: CallContext) -> AttemptResult:
    writer = ResultWriter(catalog().mask)
    faults.reach("before_call", ctx.plan_id, invocation)
    try:
        return _invoke(invocation, ctx, writer)
    except BaseException as error:  # a tool that calls sys.exit() has failed too
        return _unsuccessful(invocation, ctx, error, writer)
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
    step, args = invocation.step, decode(invocation.arguments.json)
    if step.tool and (tool := catalog().tool(step.tool.name)):
        if allowed := invocation.arguments.artifacts:
            args = replace_handles(args, lambda handle, spelled: as_artifact(handle) if handle in allowed else spelled)
        result = tool.invoke(ctx, args)
        # A generator's body runs only now, and what it raises is the tool's error.
        return AttemptResult(invocation, "ok", writer.payload(list(result) if isinstance(result, Iterator) else result))
    if step.model and isinstance(step.node, Reason) and (model := catalog().model(step.model.name)):
        answer = model.ask(ctx, step.node.prompt, args, step.node.output)
        return AttemptResult(invocation, "ok", writer.payload(answer.value), exchange=writer.raw(answer.exchange))
    raise NothingSent(f"What `{step.id}` calls has left the catalog.")


def _unsuccessful(
    invocation: Invocation, ctx: CallContext, error: BaseException, writer: ResultWriter
) -> AttemptResult:
    step = invocation.step
    diagnosis = diagnose(error, tool_module=step.tool.target.partition(":")[0] if step.tool else "")
    status, code = _judged(error, diagnosis, step, ctx)
    message = ("" if isinstance(error, Setback) else f"{type(error).__name__}: ") + writer.error(error)
    if len(message) > _MESSAGE_CHARACTERS:
        message = f"{message[:_MESSAGE_CHARACTERS]}… ({len(message):,} characters in all)"
    ending = AttemptResult(invocation, status, error=Error(code, message), retry_after=diagnosis.retry_after)
    if isinstance(error, CallFailed):
        return ending._replace(exchange=writer.raw(error.exchange) if error.exchange else ABSENT, is_final=error.final)
    return ending


def _judged(
    error: BaseException, diagnosis: Diagnosis, step: Step, ctx: CallContext
) -> tuple[Literal["failed", "unknown"], str]:
    if isinstance(error, TryLater):
        return "failed", "rate_limited"
    if ctx.cancelled.is_set() and not isinstance(error, NothingSent):
        return "unknown", "cancelled"
    if isinstance(error, CallFailed):
        return "failed", error.code
    if diagnosis.doubt and (step.has_effect or diagnosis.doubt == "outcome_unknown"):
        return "unknown", diagnosis.doubt
    if diagnosis.doubt == "timeout":
        return "failed", "timeout"
    # A 429 covers one request, and the function may have made others before it. `TryLater` covers the whole call.
    if diagnosis.is_rate_limited and step.on_indeterminate == "retry":
        return "failed", "rate_limited"
    return "failed", "tool_failed" if step.tool else "model_failed"
