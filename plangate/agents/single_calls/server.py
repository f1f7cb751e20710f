"""The handlers of `/mcp/tools`. One server object answers every request, whose scope says who sent it."""

import asyncio
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
from django.utils import timezone
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from plangate.accounts.models import Account
from plangate.agents.single_calls import INSTRUCTIONS
from plangate.agents.single_calls.results import result_of
from plangate.calls.answers import Answer, answer_for
from plangate.calls.models import SingleCall
from plangate.calls.offered import mcp_name, name_in_catalog, tools_of
from plangate.calls.placing import CallRequest, PendingLookup, place
from plangate.calls.waiting import InThread, Waiter
from plangate.catalog.entries import Tool
from plangate.common.errors import Refusal

WAIT_SECONDS = 45.0
"""The TypeScript SDK, and the many clients built on it, give up after 60."""
SILENT_WAIT_SECONDS = 3.0
"""For a person, where the client takes no progress, and so has no link to show yet. OpenAI's SDK gives up after 5."""
_PROGRESS_SECONDS = 2.0
_LINK = "approval"
_waiters: dict[Waiter[Any], tuple[int, object]] = {}
"""Each with its caller and its request's id."""


@dataclass
class Exchange:
    """What a handler knows of its HTTP request."""

    caller: Account
    base_url: str
    in_thread: InThread
    wait_seconds: float | None
    """As the address gives it."""
    left: asyncio.Future[Any]
    """Done once the client has gone."""


class _Meta(msgspec.Struct, rename={"key": "plangate/idempotency-key", "reason": "plangate/reason"}):
    key: str | None = None
    reason: str = ""


def _exchange(ctx: ServerRequestContext[Any]) -> Exchange:
    exchange: Exchange = ctx.request.scope["plangate.exchange"]  # type: ignore[union-attr]
    return exchange


async def _list_tools(ctx: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
    exchange = _exchange(ctx)
    return types.ListToolsResult(tools=list(map(_definition, await exchange.in_thread(tools_of, exchange.caller))))


def _definition(tool: Tool) -> types.Tool:
    facts = tool.facts
    hints = {"readOnlyHint": facts.effect == "read", "destructiveHint": facts.effect == "destructive"}
    own = {"name": mcp_name(facts.name), "description": tool.description, "inputSchema": facts.args_schema}
    return types.Tool.model_validate({"annotations": hints} | tool.mcp_details | own)


async def _call_tool(
    ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    exchange, began = _exchange(ctx), timezone.now()
    try:
        placed = await exchange.in_thread(_place, exchange.caller, params)
        if isinstance(placed, SingleCall) and placed.made_at >= began and _opens_links(ctx):
            answer = await exchange.in_thread(answer_for, placed.plan_id)
            if answer.standing.status == "pending" and not answer.standing.is_under_way:
                return _link_to(answer, exchange.base_url, params.name)
        return await _wait(ctx, params, placed)
    except Refusal as refusal:
        if refusal.code == "not_found":
            raise MCPError(types.INVALID_PARAMS, refusal.message) from None
        text = f"Plangate: {refusal.code}. {refusal.message} {refusal.fix}"
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _place(caller: Account, params: types.CallToolRequestParams) -> SingleCall | PendingLookup:
    try:
        meta = msgspec.convert(params.meta or {}, _Meta)
    except msgspec.ValidationError as error:
        raise Refusal("invalid_request", f"In `_meta`: {error}.", "Send text.") from None
    tool = name_in_catalog(caller, params.name)
    return place(CallRequest(caller, tool, params.arguments or {}, meta.key, meta.reason))


def _opens_links(ctx: ServerRequestContext[Any]) -> bool:
    """Whether the client takes a URL elicitation. Only the newest protocol says so in each request."""
    able = ctx.session.client_capabilities
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS and bool(able and able.elicitation and able.elicitation.url)


def _link_to(answer: Answer, base_url: str, tool: str) -> types.InputRequiredResult:
    """The client shows the link, and sends the call again. Its user's answer decides only how long that waits."""
    message = f"A person must approve the call to {tool} in Plangate."
    link = types.ElicitRequestURLParams(message=message, url=f"{base_url}{answer.path}")
    return types.InputRequiredResult(input_requests={_LINK: types.ElicitRequest(params=link)})


async def _wait(
    ctx: ServerRequestContext[Any], params: types.CallToolRequestParams, placed: SingleCall | PendingLookup
) -> types.CallToolResult:
    exchange = _exchange(ctx)
    takes_progress = "progress_token" in (params.meta or {})
    opened_link = getattr((params.input_responses or {}).get(_LINK), "action", None) == "accept"
    seconds = for_a_person = WAIT_SECONDS if exchange.wait_seconds is None else exchange.wait_seconds
    if exchange.wait_seconds is None and not (takes_progress or opened_link):
        for_a_person = SILENT_WAIT_SECONDS
    waiter = Waiter(partial(result_of, base_url=exchange.base_url), seconds, for_a_person)
    exchange.left.add_done_callback(lambda _: waiter.leave())
    _waiters[waiter] = exchange.caller.pk, ctx.request_id
    progress = asyncio.create_task(_report_progress(ctx, waiter)) if takes_progress else None
    try:
        return await waiter.reply(placed, exchange.in_thread)
    finally:
        del _waiters[waiter]
        waiter.leave()
        if progress:
            progress.cancel()


def cancel(caller: Account, request_id: object) -> None:
    """Ends a wait whose client has given up but kept its connection, so that the answer is kept for its next request.

    With no sessions, two clients of one agent may use the same id. The other is then only told to ask again.
    """
    for waiter, request in _waiters.items():
        if request == (caller.pk, request_id):
            waiter.leave()


async def _report_progress(ctx: ServerRequestContext[Any], waiter: Waiter[Any]) -> None:
    seconds = _PROGRESS_SECONDS / 10
    await asyncio.sleep(seconds)
    while True:
        answer, message = waiter.latest, "The call is under way."
        if answer and not answer.standing.is_under_way:
            message = f"Waiting for a person: {_exchange(ctx).base_url}{answer.path}"
        await ctx.session.report_progress(seconds, message=message)
        await asyncio.sleep(_PROGRESS_SECONDS)
        seconds += _PROGRESS_SECONDS


server = Server(
    "plangate-tools",
    version=version("plangate"),
    instructions=INSTRUCTIONS,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    # Nothing here routes by `Mcp-Param-*` headers. Without this, the SDK would list the tools for each call.
    get_tool_input_schema=lambda _: None,
)
