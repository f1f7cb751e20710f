"""Plangate as an MCP server. It holds only a client of the API, so it can do nothing that the agent's token can't."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, stdio_server, types
from mcp.server import Server

from plangate.agents import mcp_tools, summaries
from plangate.catalog.entries import CallFailed
from plangate.catalog.python.hints import Parameters
from plangate.client import AsyncClient
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.wording import quoted

_INSTRUCTIONS = """Plangate carries out actions that need a person's approval. You write down every step as a plan, a \
person approves exactly that plan in a browser, and it then runs once. The order is: list_tools, submit_plan, \
edit_plan until no issue is blocking, freeze_plan (check the preview that it gives), wait_for_decision, start_run, \
get_run. You can't approve a plan or confirm a call."""
_VERSION = version("plangate")


class _Tool:
    """One function of `mcp_tools`, with its MCP definition."""

    def __init__(self, function: Callable[..., Awaitable[JsonObject]]) -> None:
        self._function, self._parameters = function, Parameters(partial(function, None))
        runs = function in mcp_tools.RUNNING
        hints = types.ToolAnnotations(
            read_only_hint=function in mcp_tools.READING, destructive_hint=runs, open_world_hint=runs
        )
        self.definition = types.Tool(
            name=function.__name__,
            description=inspect.getdoc(function),
            input_schema=self._parameters.schema,
            annotations=hints,
        )

    async def call(self, client: AsyncClient, arguments: JsonObject) -> JsonObject:
        # The SDK lets NaN through, and encoding would quietly make it null. The API has the last word on nesting.
        jsontext.ensure_json(arguments, "invalid_request", depth=-8)
        try:
            converted = self._parameters.convert(
                {name: value for name, value in arguments.items() if value is not None}
            )
        except CallFailed as fault:
            raise Refusal("invalid_request", str(fault), "Follow this tool's input schema.") from None
        return await self._function(client, **converted)


_TOOLS = {each.__name__: _Tool(each) for each in (*mcp_tools.READING, *mcp_tools.DRAFTING, *mcp_tools.RUNNING)}


def mcp_server(client: AsyncClient) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.definition for tool in _TOOLS.values()])

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        if request.name not in _TOOLS:
            message = f"There is no tool {quoted(request.name)}. The tools that list_tools gives are called by plans."
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            return _result(await _TOOLS[request.name].call(client, request.arguments or {}))
        except Refusal as refusal:
            error = refusal.body()["error"]
            return _result({"error": summaries.with_issues(error) if "issues" in error else error}, is_error=True)

    return Server(
        "plangate", version=_VERSION, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _result(answer: JsonObject, is_error: bool = False) -> types.CallToolResult:
    # As text only: a client that parsed structured content in JavaScript would round large integers.
    return types.CallToolResult(content=[types.TextContent(text=jsontext.encode(answer).decode())], is_error=is_error)


async def serve_stdio() -> None:
    async with AsyncClient() as client, stdio_server() as (incoming, outgoing):
        server = mcp_server(client)
        await server.run(incoming, outgoing, server.create_initialization_options())
