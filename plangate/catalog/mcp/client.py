"""The requests that Plangate makes of one MCP server, over a connection that is opened again when it breaks."""

import asyncio
from collections.abc import Callable
from typing import cast

import httpx2
from mcp import types

from plangate.catalog.entries import CallFailed, NothingSent, RelayedContext
from plangate.catalog.mcp.connection import Connection, watch_posts
from plangate.catalog.mcp.layout import layout_of
from plangate.catalog.mcp.offers import Offer
from plangate.catalog.mcp.results import error_of_request, result_value
from plangate.catalog.retry_after import retry_after
from plangate.catalog.settings import McpSettings
from plangate.common.jsontext import JsonObject
from plangate.toolkit import CallContext, TryLater

_NEEDS_OAUTH = (
    "it asks for OAuth ({}), and Plangate does not sign in to servers. "
    'Give it a valid access token, as `headers.Authorization = "Bearer ${{NAME}}"`'
)


class ServerUnavailable(Exception):
    """The server can't be used. The message says why."""


class ServerClient:
    def __init__(self, name: str, settings: McpSettings, mask: Callable[[str], str]) -> None:
        self._name, self._settings, self._mask = name, settings, mask
        self._connection: Connection | None = None

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def busy(self) -> bool:
        return self._connection is not None and self._connection.calls_in_flight > 0

    async def offers(self) -> list[Offer]:
        """Lists the tools, connecting if need be. Raises `ServerUnavailable`, or `TryLater` after a 429."""
        was_connected, posts = self.connected, watch_posts()
        connection = self._connection = self._connection or Connection(self._name, self._settings, self._mask)
        try:
            async with asyncio.timeout(self._settings.start_seconds):
                return await connection.lister.offers(await connection.session())
        except Exception as error:
            if posts.last is not None and posts.last.status_code == 429:
                if not was_connected:
                    await self.close()
                raise TryLater(_described(error, posts.last), retry_after=retry_after(posts.last.headers)) from None
            silent = isinstance(error, TimeoutError)
            cause = (
                f"it gave no answer within {self._settings.start_seconds:g} s"
                if silent
                else connection.cut_off or _described(error, posts.last)
            )
            # A server may be slow only because it is working on a call, which must not be cut off.
            if not self.busy:
                await self.close()
                if was_connected and not silent:
                    return await self.offers()
            raise ServerUnavailable(
                f"{cause} ({connection.last_stderr_line})" if connection.last_stderr_line else cause
            ) from None

    async def call(self, tool: str, args: JsonObject, ctx: CallContext) -> object:
        if (connection := self._connection) is None:
            raise NothingSent(f"The connection to the MCP server `{self._name}` is closed.")
        meta = cast(types.RequestParamsMeta, {"plangate/idempotency-key": ctx.idempotency_key})
        posts = watch_posts()
        connection.calls_in_flight += 1
        try:
            # The session's own method, because the client's sends a call again in some cases.
            result = await (await connection.session()).call_tool(tool, args, meta=meta, allow_input_required=True)
        except Exception as error:
            cause = connection.cut_off or _described(error, posts.first)
            message = f"The call to the MCP server `{self._name}` did not succeed: {cause}."
            raise error_of_request(error, posts.first, message) from None
        finally:
            connection.calls_in_flight -= 1
        if not isinstance(result, types.CallToolResult):
            raise CallFailed("The tool asked for more input, and a run can give only the approved arguments.")
        if isinstance(ctx, RelayedContext):
            ctx.layout = layout_of(result)
        return result_value(result)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()


def _described(error: BaseException, response: httpx2.Response | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.SSEError):  # The SDK gives only its type.
        error = error.__cause__
    cause = str(error).partition("\n")[0].rstrip(".:[ ") or type(error).__name__
    if response is None or not response.is_error:
        return cause
    status = f"HTTP {response.status_code} {response.reason_phrase}"
    return _NEEDS_OAUTH.format(status) if _asks_for_oauth(response) else f"{cause} ({status})"


def _asks_for_oauth(response: httpx2.Response) -> bool:
    challenge = response.headers.get("WWW-Authenticate", "").lower()
    return response.status_code == 401 and (challenge.startswith("bearer") or "resource_metadata" in challenge)
