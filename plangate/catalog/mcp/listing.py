"""Reads a server's list of tools one tool at a time, so that a faulty one costs only itself."""

import logging
from contextlib import suppress
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types.methods import serialize_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from plangate.catalog.mcp.offers import Offer
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject

logger = logging.getLogger(__name__)

_USED_FIELDS = ("name", "description", "annotations", "execution")
_BLANKS: tuple[tuple[str, Json], ...] = (("properties", None), ("properties", []), ("required", None))


class ToolLister:
    """The session's middleware. It reads each page before the SDK does, which refuses a whole page for one tool."""

    def __init__(self) -> None:
        self._page: list[Offer] = []

    async def __call__(self, message: Any, call_next: Any) -> JsonObject:
        result: JsonObject = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        self._page = [offer for tool in result["tools"] if (offer := _offer(tool))]
        return result | {"tools": [_for_the_sdk(offer) for offer in self._page]}

    async def offers(self, session: ClientSession) -> list[Offer]:
        """Lists the tools of all pages. A cursor that comes a second time ends the list."""
        found: dict[str, Offer] = {}
        cursor: str | None = None
        followed = set()
        while cursor not in followed:
            followed.add(cursor)
            try:
                page = await session.list_tools(
                    params=None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
                )
            except MCPError as error:
                # An empty cursor is valid, but some servers write it for "no more pages" and refuse it when it is sent.
                if cursor == "" and not isinstance(error, ConnectionClosedError):
                    break
                raise
            accepted = {tool.name for tool in page.tools}
            for offer in self._page:
                if offer.name not in accepted:
                    offer = Offer(offer.name, problem="its `x-mcp-header` annotations are not valid")
                if not jsontext.same(found.setdefault(offer.name, offer), offer):
                    found[offer.name] = Offer(offer.name, problem="its server lists different tools of this name")
            cursor = page.next_cursor
        return list(found.values())


def _offer(listed: Json) -> Offer | None:
    if not (isinstance(listed, dict) and isinstance(name := listed.get("name"), str) and name):
        logger.debug("An MCP server lists a tool that has no name.")
        return None
    # PHP writes an empty object as `[]`.
    schema = {} if listed.get("inputSchema") in (None, True, []) else listed["inputSchema"]
    try:
        used = {field: listed[field] for field in _USED_FIELDS if field in listed}
        tool = types.Tool.model_validate(used | {"inputSchema": schema})
    except ValidationError as error:
        first = error.errors()[0]
        return Offer(name, problem=f"its {jsontext.place(first['loc'])} is not valid: {first['msg']}")
    # Go writes an empty list or map as null.
    schema = {key: part for key, part in schema.items() if (key, part) not in _BLANKS}
    kinds = schema.get("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        return Offer(name, problem="its argument schema does not describe an object")
    if tool.execution and tool.execution.task_support == "required":
        return Offer(name, problem="it runs only as an MCP task, and Plangate does not support tasks")
    hints = tool.annotations or types.ToolAnnotations()
    return Offer(
        name,
        tool.description or "",
        schema | {"type": "object"},
        "read" if hints.read_only_hint else "write" if hints.destructive_hint is False else "destructive",
        bool(hints.idempotent_hint),
        details=_details(listed),
    )


def _details(listed: JsonObject) -> JsonObject:
    """What is passed on to MCP clients. A faulty part is left out, since a client would refuse its whole list."""
    details: JsonObject = {}
    for field in ("title", "annotations", "outputSchema"):
        with suppress(KeyError, ValidationError):
            tool = {"name": "tool", "inputSchema": {"type": "object"}, field: listed[field]}
            serialize_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [tool]})
            details[field] = listed[field]
    return details


def _for_the_sdk(offer: Offer) -> JsonObject:
    """The tool as the SDK gets it: with only its properties, which say what arguments to repeat in headers."""
    properties = offer.args_schema.get("properties")
    named = properties.items() if isinstance(properties, dict) else ()
    schemas = {name: schema for name, schema in named if isinstance(schema, dict)}
    return {"name": offer.name, "inputSchema": {"type": "object", "properties": schemas}}
