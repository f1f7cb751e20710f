"""The HTTP requests of tools and models: each is sent once, with no redirect followed and no cookie kept."""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from functools import cache
from typing import NamedTuple, Self

import httpx2

from plangate.catalog.entries import CallFailed
from plangate.catalog.remote import NoAnswer, filled_url
from plangate.catalog.secrets import filled
from plangate.common import jsontext
from plangate.common.jsontext import JsonObject
from plangate.common.limits import MIB

_CONNECT_SECONDS = 10
_EXCERPT_CHARACTERS = 500
MOST_ANSWER_BYTES = 256 * MIB
"""Counted after decompression. An answer is held in the worker's own memory."""
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class Body(NamedTuple):
    media_type: str
    content: bytes

    @classmethod
    def of_json(cls, value: JsonObject) -> Self:
        return cls("application/json", jsontext.encode(value))


@cache
def _client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32))


async def send(method: str, url: str, headers: Mapping[str, str], body: Body | None, timeout: float) -> httpx2.Response:
    """Sends it with secrets filled in. Raises `CallFailed` if nothing was sent, `NoAnswer` if it may have been."""
    sent = httpx2.Headers({"User-Agent": "plangate"} | ({"Content-Type": body.media_type} if body else {}))
    # Connecting gives up well before the call does, so that a host that is down is not left in doubt.
    connecting = httpx2.Timeout(None, connect=min(_CONNECT_SECONDS, timeout / 2))
    try:
        sent.update({name: filled(value) for name, value in headers.items()})
        content = body.content if body else None
        # Made by hand, since a request that the client builds would carry the cookies of earlier answers.
        request = httpx2.Request(
            method, filled_url(url), headers=sent, content=content, extensions={"timeout": connecting.as_dict()}
        )
        return await _read(await _client().send(request, stream=True))
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeEncodeError) as error:
        raise CallFailed(f"The request is not valid HTTP, so nothing was sent: {error}") from None
    except NEVER_SENT as error:
        raise CallFailed(f"Could not connect to {request.url.host}, so nothing was sent: {error!r}") from None
    except httpx2.RequestError as error:
        raise NoAnswer(f"The connection to {request.url.host} broke before the whole answer came: {error!r}") from None


async def _read(response: httpx2.Response) -> httpx2.Response:
    """The response with its whole body. Raises `NoAnswer` if that is too large."""
    chunks, size = [], 0
    async with aclosing(response):
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > MOST_ANSWER_BYTES:
                raise NoAnswer(f"{_status(response)} with over {MOST_ANSWER_BYTES // MIB} MiB, too much to read.")
            chunks.append(chunk)
    whole = httpx2.Response(
        response.status_code, content=b"".join(chunks), request=response.request, extensions=response.extensions
    )
    whole.headers = response.headers  # Only now, or their `Content-Encoding` would be undone a second time.
    return whole


def _status(response: httpx2.Response) -> str:
    return f"{response.url.host} answered {response.status_code} {response.reason_phrase}"


def error_message(response: httpx2.Response, mask: Callable[[str], str]) -> str:
    status = _status(response)
    if response.has_redirect_location:
        return f"{status}, and redirects are not followed."
    # Masked before it is cut, since half a secret would no longer be recognized.
    excerpt = mask(response.text).strip()[:_EXCERPT_CHARACTERS]
    return f"{status}: {excerpt}" if excerpt else f"{status}."
