"""What calls to other programs share: how long they are waited for, and what a missing answer means."""

import asyncio
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, TypeVar

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.entries import CallFailed
from plangate.catalog.loop import BackgroundLoop
from plangate.toolkit import Artifact, CallContext, OutcomeUnknown

Result = TypeVar("Result")

_ABORT_POLL_SECONDS = 0.05

# Apart from the loop of `async def` tools, where one blocking line would stall every connection.
loop = BackgroundLoop("remote-calls")


class NoAnswer(Exception):
    """The request may have arrived, and nothing says whether it was carried out."""


def wait(request: Coroutine[Any, Any, Result], ctx: CallContext, *, harmless: bool) -> Result:
    """Raises `TimeoutError` after `ctx.timeout`. An abort ends only a harmless request; any other's result matters."""
    answer = loop.submit(asyncio.wait_for(request, ctx.timeout))
    while harmless and not futures.wait([answer], _ABORT_POLL_SECONDS).done:
        if ctx.cancelled.is_set() and answer.cancel():
            raise OutcomeUnknown("The run stopped before the answer came.")
    return answer.result()


def call(request: Coroutine[Any, Any, Result], ctx: CallContext, facts: ToolFacts) -> Result:
    reads = facts.effect == "read"
    try:
        return wait(request, ctx, harmless=reads and facts.replay_safe)
    except TimeoutError:
        message, code = f"`{facts.name}` gave no answer within {ctx.timeout:g} s.", "timeout"
    except NoAnswer as error:
        message, code = str(error), "tool_failed"
    raise CallFailed(message, code) if reads else OutcomeUnknown(message)


def with_handles(value: Any) -> Any:
    """Arguments as plain JSON. Only a Python tool can open an artifact, so any other gets its handle."""
    if isinstance(value, dict):
        return {key: with_handles(part) for key, part in value.items()}
    if isinstance(value, list):
        return [with_handles(part) for part in value]
    return value.handle if isinstance(value, Artifact) else value
