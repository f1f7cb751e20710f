"""`/mcp/tools` over streamable HTTP. It keeps no session, so any web process can answer any request."""

import asyncio
from contextlib import suppress
from io import BytesIO

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope, Send

from plangate.accounts.models import Account
from plangate.accounts.tokens import account_for
from plangate.agents.single_calls.server import Exchange, cancel, server
from plangate.calls.placing import CALL
from plangate.calls.waiting import MOST_WAIT_SECONDS, InThread
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.jsontext import enforce_containers

_managers: dict[tuple[asyncio.AbstractEventLoop, bool], asyncio.Future[StreamableHTTPSessionManager]] = {}
_running: set[asyncio.Task[None]] = set()


class ToolsRequest:
    """A request whose sender is known. Making one uses the database, and refuses what the API would."""

    def __init__(self, scope: Scope) -> None:
        request = ASGIRequest(scope, BytesIO())
        self._base_url = environment().public_url or f"{request.scheme}://{_host(request)}"
        _ensure_safe(request)
        self._caller, self._wait_seconds = _caller(request), _wait_seconds(request)

    async def answer(self, scope: Scope, body: bytes, receive: Receive, send: Send, in_thread: InThread) -> None:
        """`receive` is past the body, so it tells only when the client has gone."""
        CALL.enforce(len(body), "The call")
        enforce_containers(body.decode(errors="replace"))  # before the SDK parses it
        if b"cancelled" in body:
            with suppress(ValidationError):
                cancel(self._caller, types.CancelledNotification.model_validate_json(body).params.request_id)
        left = asyncio.ensure_future(receive())
        unread: list[Message] = [{"type": "http.request", "body": body}]
        exchange = Exchange(self._caller, self._base_url, in_thread, self._wait_seconds, left)

        async def receive_again() -> Message:
            return unread.pop() if unread else await asyncio.shield(left)

        manager = await _manager(is_streaming=b'"progressToken"' in body)
        try:
            await manager.handle_request({**scope, "plangate.exchange": exchange}, receive_again, send)
        finally:
            left.cancel()


def _host(request: ASGIRequest) -> str:
    try:
        return request.get_host()
    except DisallowedHost:
        raise Refusal("forbidden", "Plangate is not served under this host name.", "Use its public URL.") from None


def _ensure_safe(request: ASGIRequest) -> None:
    if request.headers.get("Origin", f"://{(host := _host(request))}").partition("://")[2] != host:
        raise Refusal("forbidden", "A page on another site can't use this endpoint.", "Connect from an MCP client.")
    if settings.SECURE_SSL_REDIRECT and not request.is_secure():
        raise Refusal("forbidden", "This install is served only over HTTPS.", f"Use {environment().public_url}.")


def _caller(request: ASGIRequest) -> Account:
    """No cookie is read, so a request here never acts as a person."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (agent := account_for(token)):
        return agent
    message = "The request has no token, or one that is unknown or revoked, or whose agent or owner was deactivated."
    raise Refusal("unauthenticated", message, "Send `Authorization: Bearer TOKEN`, or ask an admin for a new token.")


def _wait_seconds(request: ASGIRequest) -> float | None:
    if "wait_seconds" not in request.GET:
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(request.GET["wait_seconds"])) <= MOST_WAIT_SECONDS:
            return seconds
    message = f"In the address, `wait_seconds` is no number from 0 to {MOST_WAIT_SECONDS}."
    raise Refusal("invalid_request", message, "Correct it, or leave it out.")


def _manager(is_streaming: bool) -> asyncio.Future[StreamableHTTPSessionManager]:
    """One that lasts as long as this event loop. Progress needs a stream of events, and all else is plain JSON."""
    loop = asyncio.get_running_loop()

    async def run(ready: asyncio.Future[StreamableHTTPSessionManager]) -> None:
        manager = StreamableHTTPSessionManager(
            server, stateless=True, json_response=not is_streaming, max_request_body_size=CALL.most
        )
        try:
            async with manager.run():
                ready.set_result(manager)
                await loop.create_future()
        finally:
            del _managers[loop, is_streaming]

    if (loop, is_streaming) not in _managers:
        _managers[loop, is_streaming] = ready = loop.create_future()
        _running.add(task := loop.create_task(run(ready)))
        task.add_done_callback(_running.discard)
    return asyncio.shield(_managers[loop, is_streaming])
