"""One call at a time, for agents that write no plans."""

import asyncio
from functools import partial
from typing import Any

import msgspec
from django.http import HttpResponse
from ninja import Router
from pydantic import Field
from starlette.types import Receive

from plangate.api.answers import console_url
from plangate.api.wire import Body, Request, answer
from plangate.calls.answers import Answer
from plangate.calls.core.standing import Status
from plangate.calls.models import SingleCall
from plangate.calls.placing import CALL, CallRequest, PendingLookup, place
from plangate.calls.waiting import MOST_WAIT_SECONDS, InThread, Waiter
from plangate.common.jsontext import encode
from plangate.runs.core.events import Error

router = Router(tags=["calls"])


class Call(Body):
    tool: str
    args: dict[str, Any] | None = None
    key: str | None = Field(None, description="The same key always finds the same plan, and a new key is a new call.")
    reason: str | None = Field(None, description="Why you make the call. The approver reads it.")
    wait_seconds: float | None = Field(None, ge=0, le=MOST_WAIT_SECONDS, description="Default: 0.")


class CallAnswer(msgspec.Struct):
    """`message` says what has happened and what to do. A look-up has no `plan` and no `url`."""

    status: Status
    value: Any
    error: Error | None
    message: str
    plan: str | None
    url: str | None


class Unfinished(HttpResponse):
    """A response that has no content yet. The web server waits for that, so that the view's thread need not."""

    def __init__(self, waiter: Waiter[bytes], placed: SingleCall | PendingLookup) -> None:
        super().__init__(content_type="application/json")
        self._waiter, self._placed = waiter, placed

    async def finish(self, receive: Receive, in_thread: InThread) -> None:
        """`receive` is past the body, so it tells only when the client has gone."""
        left = asyncio.ensure_future(receive())
        left.add_done_callback(lambda _: self._waiter.leave())
        try:
            self.content = await self._waiter.reply(self._placed, in_thread)
        finally:
            left.cancel()
        self["Content-Length"] = len(self.content)


@router.post("/calls", response=answer(CallAnswer))
def call_tool(request: Request, body: Call) -> HttpResponse:
    """Calls an ungated tool at once, uses a routine that fits, or else puts the call before a person.

    While the answer is `pending`, send the same request again. That does not make the call twice.
    """
    CALL.enforce(len(request.body), "The call")
    placed = place(CallRequest(request.auth, body.tool, body.args or {}, body.key, body.reason or ""))
    seconds = body.wait_seconds or 0
    waiter = Waiter(partial(_encoded, request), seconds, seconds)
    if isinstance(placed, SingleCall) and not seconds:
        return HttpResponse(waiter.reply_now(placed), content_type="application/json")
    return Unfinished(waiter, placed)


def _encoded(request: Request, told: Answer) -> bytes:
    stands, url = told.standing, told.path and console_url(request, told.path)
    return encode(CallAnswer(stands.status, told.value, stands.error, stands.message, told.plan, url))
