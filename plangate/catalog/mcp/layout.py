"""The layout of an MCP result: what its value leaves out, so that an MCP client can be given the result itself.

It is the result as JSON, less what the value has. A file's content is `{"$file": N}`, for the call's Nth artifact, and
structured content that is the whole value is `{"$value": true}`.
"""

from collections.abc import Callable
from itertools import count

from mcp import types

from plangate.catalog.mcp.results import part_of
from plangate.common.jsontext import Json, JsonObject
from plangate.toolkit import Artifact

_THE_VALUE = {"$value": True}
_LONG_ERROR = 1000
"""The message of a failure may be shortened past this many characters."""


def layout_of(result: types.CallToolResult) -> JsonObject | None:
    """The result's layout, or None for the usual result, which is one plain text."""
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    structured = result.structured_content
    is_text = [block.keys() for block in blocks] == [{"type", "text"}] and structured is None
    if is_text and not (result.is_error and len(blocks[0]["text"]) > _LONG_ERROR):
        return None
    if not result.is_error:  # A failure has no value, and stores no artifact.
        files = count()
        for block, dumped in zip(result.content, blocks, strict=True):
            if isinstance(part_of(block), Artifact):
                holder, field = _place_of_content(dumped)
                holder[field] = {"$file": next(files)}
        if structured is not None and not next(files):
            structured = _THE_VALUE
    return {"content": blocks, "structuredContent": structured}


def laid_out(layout: JsonObject, value: Json, base64_of_file: Callable[[int], str]) -> types.CallToolResult:
    """Rebuilds the result from its layout and its value. It changes `layout`."""
    for block in layout["content"]:
        holder, field = _place_of_content(block)
        if isinstance(holder.get(field), dict):
            holder[field] = base64_of_file(holder[field]["$file"])
    if layout["structuredContent"] == _THE_VALUE and value is not None:
        layout["structuredContent"] = value
    return types.CallToolResult.model_validate(layout)


def _place_of_content(block: JsonObject) -> tuple[JsonObject, str]:
    return (block["resource"], "blob") if block["type"] == "resource" else (block, "data")
