"""Reads a request's body before any thread is given to it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.limits import REQUEST
from plangate.console.errors import error_page


def with_whole_bodies(inner: ASGIApp) -> ASGIApp:
    """A slow sender holds no thread, too large a body is refused at once, and WSGI gets a chunked body's length."""

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await _read(scope, receive)
        except Refusal as refusal:
            return await _answer(refusal, scope, send)
        if body is None:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        headers = [*filter(_passes, scope["headers"]), (b"content-length", b"%d" % len(body))]
        return await inner({**scope, "headers": headers}, replay, send)

    return application


async def _read(scope: Scope, receive: Receive) -> bytes | None:
    """None if the sender hangs up, so that half a form is never acted on."""
    REQUEST.enforce(int(dict(scope["headers"]).get(b"content-length", 0)), "The request")
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        REQUEST.enforce(len(body), "The request")
        if not message.get("more_body"):
            return bytes(body)
    return None


def _passes(header: tuple[bytes, bytes]) -> bool:
    # In WSGI, X_Forwarded_For would pass for the header that the proxy sets.
    return header[0] not in (b"content-length", b"transfer-encoding") and b"_" not in header[0]


async def _answer(refusal: Refusal, scope: Scope, send: Send) -> None:
    body, media_type = jsontext.encode(refusal.body()), b"application/json"
    if not scope["path"].startswith(("/api/", "/mcp")):
        body, media_type = error_page(refusal, refusal.status).encode(), b"text/html; charset=utf-8"
    headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
