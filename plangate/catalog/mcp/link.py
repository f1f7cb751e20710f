"""The requests that Plangate makes of one MCP server, over a connection that is opened again when it breaks."""

import asyncio
from collections.abc import Callable
from typing import cast

import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import SessionNotFoundError

from plangate.catalog.entries import CallFailed, NothingSent
from plangate.catalog.mcp.connection import Connection
from plangate.catalog.mcp.offers import Offer
from plangate.catalog.mcp.results import result_value
from plangate.catalog.remote import NoAnswer
from plangate.catalog.settings import McpSettings
from plangate.common.jsontext import JsonObject

_REFUSED_UNREAD = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class Down(Exception):
    """Why the server can't be used."""


class Link:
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
        """Connects if need be. Only one of these runs at a time."""
        was_connected = self.connected
        connection = self._connection = self._connection or Connection(self._name, self._settings, self._mask)
        try:
            return await asyncio.wait_for(_all_pages(connection), self._settings.start_seconds)
        except Exception as error:
            # A server may be slow only because it is working on a call, which must not be cut off.
            if not self.busy:
                await self.close()
                if was_connected and not isinstance(error, TimeoutError):
                    return await self.offers()
            silent = isinstance(error, TimeoutError)
            cause = f"it gave no answer within {self._settings.start_seconds:g} s" if silent else _cause(error)
            raise Down(f"{cause} ({connection.last_words})" if connection.last_words else cause) from None

    async def call(self, tool: str, args: JsonObject, idempotency_key: str) -> object:
        if (connection := self._connection) is None:
            raise NothingSent(f"The connection to the MCP server `{self._name}` is closed.")
        meta = cast(types.RequestParamsMeta, {"plangate/idempotency-key": idempotency_key})
        connection.calls_in_flight += 1
        try:
            # The session's own method, because the client's sends a call again in some cases.
            result = await (await connection.session()).call_tool(tool, args, meta=meta, allow_input_required=True)
        except Exception as error:
            message = f"The call to the MCP server `{self._name}` ended with: {_cause(error)}."
            raise (CallFailed if _never_began(error) else NoAnswer)(message) from None
        finally:
            connection.calls_in_flight -= 1
        if not isinstance(result, types.CallToolResult):
            raise CallFailed("The tool asked for more input, and a run can give only the approved arguments.")
        return result_value(result)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()


async def _all_pages(connection: Connection) -> list[Offer]:
    session = await connection.session()
    page = await session.list_tools()
    tools, cursors = list(page.tools), set()
    while page.next_cursor is not None:
        if page.next_cursor in cursors:
            raise ValueError("its list of tools goes round in a circle")
        cursors.add(page.next_cursor)
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=page.next_cursor))
        tools += page.tools
    return [_offer(tool) for tool in tools]


def _offer(tool: types.Tool) -> Offer:
    hints = tool.annotations or types.ToolAnnotations()
    return Offer(
        tool.name,
        tool.description or "",
        tool.input_schema,
        "read" if hints.read_only_hint else "write" if hints.destructive_hint is False else "destructive",
        bool(hints.idempotent_hint),
    )


def _never_began(error: Exception) -> bool:
    return (
        isinstance(error, SessionNotFoundError)
        or isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        or (isinstance(error, MCPError) and error.code in _REFUSED_UNREAD)
    )


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
