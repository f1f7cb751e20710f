"""What calls to other programs share: their URLs, how long they are waited for, and what an error means."""

import asyncio
import os
import re
from collections.abc import Coroutine, Mapping
from concurrent import futures
from typing import Any, TypeVar
from urllib.parse import quote

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.diagnosis import status_leaves_doubt
from plangate.catalog.entries import CallFailed
from plangate.catalog.loop import BackgroundLoop
from plangate.catalog.retry_after import retry_after
from plangate.catalog.secrets import REFERENCE, filled
from plangate.toolkit import CallContext, CallError, OutcomeUnknown, TryLater

Result = TypeVar("Result")

_ABORT_POLL_SECONDS = 0.05
# These two are how a server usually says "done, and the result is over there".
_REDIRECTS_AFTER_ACTING = (302, 303)
_FIT_FOR_A_PATH = re.compile(r"[\w.~/:@!$&'()*+,=-]*", re.ASCII)

# Apart from the loop of `async def` tools, where one blocking line would stall every connection.
loop = BackgroundLoop("remote-calls")


class NoAnswer(CallError):
    """The request may have arrived, and nothing says whether it was carried out."""


def http_error(status: int, headers: Mapping[str, str], message: str) -> CallError:
    """What an HTTP answer other than a success says about the attempt."""
    if status == 429:
        return TryLater(message, retry_after=retry_after(headers))
    in_doubt = status_leaves_doubt(status, message) or status in _REDIRECTS_AFTER_ACTING
    return (NoAnswer if in_doubt else CallFailed)(message, retry_after=retry_after(headers))


def filled_url(template: str) -> str:
    """The URL with each secret filled in and escaped. One in the path keeps its slashes, as a webhook's must."""
    path, mark, query = template.partition("?")

    def in_path(reference: re.Match[str]) -> str:
        secret = filled(reference[0])
        return secret if _FIT_FOR_A_PATH.fullmatch(secret) else quote(os.fsencode(secret))

    def in_query(reference: re.Match[str]) -> str:
        return quote(os.fsencode(filled(reference[0])), safe="")

    return REFERENCE.sub(in_path, path) + mark + REFERENCE.sub(in_query, query)


def wait(request: Coroutine[Any, Any, Result], ctx: CallContext, *, harmless: bool) -> Result:
    """Waits for a request, and raises `TimeoutError` after `ctx.timeout`. An abort cancels it only if `harmless`."""
    answer = loop.submit(asyncio.wait_for(request, ctx.timeout))
    while harmless and not futures.wait([answer], _ABORT_POLL_SECONDS).done:
        if ctx.cancelled.is_set() and answer.cancel():
            raise OutcomeUnknown("The run stopped before the answer came.")
    return answer.result()


def call(request: Coroutine[Any, Any, Result], ctx: CallContext, facts: ToolFacts) -> Result:
    """Waits for a tool's request. With no answer, a read has failed and a write is in doubt."""
    reads = facts.effect == "read"
    try:
        return wait(request, ctx, harmless=reads and facts.replay_safe)
    except TimeoutError:
        message, code, pause = f"`{facts.name}` gave no answer within {ctx.timeout:g} s.", "timeout", None
    except NoAnswer as error:
        message, code, pause = str(error), "tool_failed", error.retry_after
    raise CallFailed(message, code, retry_after=pause) if reads else OutcomeUnknown(message, retry_after=pause)
