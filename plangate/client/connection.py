"""How the client talks to a server: requests, pages, downloads and polling.

The server's refusals are raised as they came. A server that can't be reached is the refusal `unavailable`.
"""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, TypeVar

import anyio
import httpx2

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted

Answer = TypeVar("Answer")

DEFAULT_URL = "http://127.0.0.1:8000"
_RESTART_SECONDS = 60
"""How long polling keeps trying a server that does not answer."""
_LONGEST_PAUSE_SECONDS = 1
_LARGEST_PAGE = 1000
_TIMEOUT = httpx2.Timeout(120, connect=10)
_HELD_TIMEOUT = httpx2.Timeout(330, connect=10)
"""For a request whose answer the server may hold back, which it does for five minutes at most."""

_tls_context = cache(httpx2.create_ssl_context)  # Making one takes longer than most requests.


def checked_settings(url: str | None, token: str | None) -> tuple[str, str]:
    """The server's address and the token. One that is not given comes from the environment."""
    url_name, url = ("PLANGATE_URL", os.getenv("PLANGATE_URL") or DEFAULT_URL) if url is None else ("`url`", url)
    token_name, token = ("PLANGATE_TOKEN", os.getenv("PLANGATE_TOKEN", "")) if token is None else ("`token`", token)
    if not ((token := token.strip()) and token.isascii() and token.isprintable()):
        fix = "Set it to the last line that `plangate agent add NAME --owner PERSON` prints."
        raise Refusal("invalid_setting", f"{token_name} holds no token.", fix)
    with suppress(httpx2.InvalidURL):
        if (base := httpx2.URL(url)).scheme in ("http", "https") and base.host:
            return url, token
    raise Refusal("invalid_setting", f"{url_name} is not a URL: {quoted(url)}.", f"Write it like {DEFAULT_URL}.")


def http_client(url: str, token: str) -> httpx2.AsyncClient:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=_TIMEOUT, verify=_tls_context())


class Connection:
    """Sends requests to paths under /api. A field of a query or a body that is None is left out."""

    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http, self._answered_at = http, float("-inf")
        self._server = f"{http.base_url.scheme}://{http.base_url.netloc.decode()}"

    async def close(self) -> None:
        await self._http.aclose()

    async def get(self, path: str, /, **query: Json) -> Json:
        return await self._answer_to("GET", path, params=_sendable(query))

    async def send(self, method: str, path: str, /, *, may_be_held: bool = False, **body: Json) -> Json:
        content, headers = jsontext.encode(_sendable(body)), {"Content-Type": "application/json"}
        timeout = _HELD_TIMEOUT if may_be_held else self._http.timeout
        return await self._answer_to(method, path, content=content, headers=headers, timeout=timeout)

    async def pages(self, path: str, offset: int, limit: int | None, /, **query: Json) -> list[Any]:
        """Up to `limit` items of a list, from as many pages as that takes."""
        items: list[Any] = []
        while len(items) != limit:
            size = _LARGEST_PAGE if limit is None else min(limit - len(items), _LARGEST_PAGE)
            page = await self.get(path, offset=offset, limit=size, **query)
            items += page["items"]
            if (offset := page["next_offset"]) is None:
                break
        return items

    async def download(self, path: str, media_type: str, file: IO[bytes]) -> None:
        with self._reaching("gave no whole answer"):
            async with self._http.stream("GET", f"/api{path}") as response:
                if not (response.is_success and response.headers.get("Content-Type") == media_type):
                    await response.aread()
                    raise self._refusal_in(response)
                async for chunk in response.aiter_bytes():
                    file.write(chunk)

    async def polling(self, fetch: Callable[[], Awaitable[Answer]], seconds: float) -> AsyncIterator[Answer]:
        """Yields what `fetch` returns: at once, then less and less often, and a last time after `seconds`."""
        give_up, pause = time.monotonic() + seconds, 0.05
        while True:
            is_last = time.monotonic() >= give_up
            try:
                yield await fetch()
            except Refusal as refusal:
                if is_last or refusal.code != "unavailable" or time.monotonic() - self._answered_at > _RESTART_SECONDS:
                    raise
            if is_last:
                return
            await anyio.sleep(max(min(pause, give_up - time.monotonic()), 0))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    async def _answer_to(self, method: str, path: str, **request: Any) -> Json:
        with self._reaching("gave no answer"):
            response = await self._http.request(method, f"/api{path}", **request)
        if response.is_success:
            with suppress(ValueError):
                answer, self._answered_at = jsontext.decode(response.content), time.monotonic()
                return answer
        raise self._refusal_in(response)

    @contextmanager
    def _reaching(self, failure: str) -> Iterator[None]:
        try:
            yield
        except httpx2.InvalidURL as error:
            raise Refusal("invalid_request", f"It can't be sent: {error}.", "Shorten the id or the search.") from None
        except httpx2.RequestError as error:
            message = f"{self._server} {failure}: {str(error) or type(error).__name__}."
            raise Refusal("unavailable", message, "Check PLANGATE_URL, and that `plangate serve` is running.") from None

    def _refusal_in(self, response: httpx2.Response) -> Refusal:
        try:
            refusal = Refusal(**jsontext.decode(response.content)["error"])
        except (ValueError, TypeError, KeyError):
            status = f"{response.status_code} {response.reason_phrase}"
            fix = "Check that PLANGATE_URL is the console's address, with its https://."
            refusal = Refusal("unavailable", f"{self._server} answered {status}, and not as Plangate's API does.", fix)
        refusal.add_note(f"{refusal.code}: {refusal.fix}")  # A traceback would show only the message.
        return refusal


def _sendable(fields: JsonObject) -> JsonObject:
    given = {name: value for name, value in fields.items() if value is not None}
    # Encoding would quietly make NaN null. The server has the last word on nesting.
    jsontext.ensure_json(given, "invalid_request", depth=-8)
    return given
