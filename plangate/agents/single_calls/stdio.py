"""`plangate mcp --tools`: passes each request on stdio to the server's `/mcp/tools`, and its answer back."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, ClientSession, MCPError, stdio_server, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server, ServerRequestContext
from mcp_types.version import LATEST_MODERN_VERSION, MODERN_PROTOCOL_VERSIONS

from plangate.agents.single_calls import INSTRUCTIONS
from plangate.client.connection import checked_settings, http_client

_SILENT_SECONDS = 330
"""Longer than a look-up may take."""


async def serve_stdio() -> None:
    async with http_client(*checked_settings(None, None)) as http, stdio_server() as (incoming, outgoing):
        http.timeout = httpx2.Timeout(_SILENT_SECONDS, connect=10)
        server = Server(
            "plangate-tools",
            version=version("plangate"),
            instructions=INSTRUCTIONS,
            on_list_tools=partial(_list_tools, http),
            on_call_tool=partial(_call_tool, http),
        )
        await server.run(incoming, outgoing, server.create_initialization_options())


@asynccontextmanager
async def _upstream(http: httpx2.AsyncClient, takes_links: bool = False) -> AsyncIterator[ClientSession]:
    """A session for one request. It costs no round trip, and a restart of the server breaks no later one."""
    transport = streamable_http_client(str(http.base_url).rstrip("/") + "/mcp/tools", http_client=http)
    # The SDK declares that it takes links if it has a callback, which the session's own `call_tool` never uses.
    options: dict[str, Any] = {"elicitation_callback": _never_asked} if takes_links else {}
    try:
        async with Client(transport, mode=LATEST_MODERN_VERSION, validate_tool_results=False, **options) as client:
            yield client.session
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, MCPError) and cause.code == types.INVALID_PARAMS:
            raise cause from None
        message = f"Plangate gave no answer ({cause}). Check PLANGATE_URL and PLANGATE_TOKEN, and ask again."
        raise MCPError(types.INTERNAL_ERROR, message) from None


async def _never_asked(*_: object) -> types.ElicitResult:
    return types.ElicitResult(action="cancel")


async def _list_tools(http: httpx2.AsyncClient, *_: object) -> types.ListToolsResult:
    async with _upstream(http) as session:
        return types.ListToolsResult(tools=(await session.list_tools()).tools)


async def _call_tool(
    http: httpx2.AsyncClient, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> Any:
    meta, able = params.meta or {}, ctx.session.client_capabilities
    async with _upstream(http, bool(able and able.elicitation and able.elicitation.url)) as session:
        call = partial(
            session.call_tool,
            params.name,
            params.arguments,
            progress_callback=ctx.session.report_progress if "progress_token" in meta else None,
            meta={name: value for name, value in meta.items() if name.startswith("plangate/")},
            allow_input_required=True,
        )
        result = await call(input_responses=params.input_responses)
        if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS or not isinstance(result, types.InputRequiredResult):
            return result
        [(name, request)] = (result.input_requests or {}).items()
        assert isinstance(request.params, types.ElicitRequestURLParams)
        async with _showing(ctx, request.params):
            return await call(input_responses={name: types.ElicitResult(action="accept")})


@asynccontextmanager
async def _showing(ctx: ServerRequestContext[Any], link: types.ElicitRequestURLParams) -> AsyncIterator[None]:
    """Hands the link to a client of the older protocol. The call does not wait for its user's answer."""
    elicitation = uuid.uuid4().hex

    async def show() -> None:
        with suppress(MCPError):
            await ctx.session.elicit_url(link.message, link.url, elicitation, ctx.request_id)

    shown = asyncio.create_task(show())
    try:
        yield
    finally:
        shown.cancel()
    await ctx.session.send_elicit_complete(elicitation, ctx.request_id)
