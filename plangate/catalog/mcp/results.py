"""From an MCP tool's result to a node's value."""

import base64
from contextlib import suppress

from mcp import types
from pydantic import TypeAdapter, ValidationError

from plangate.catalog.mcp.failures import error_of_result
from plangate.common.jsontext import Json
from plangate.toolkit import Artifact
from plangate.toolkit.artifact import BINARY

_BLOCKS = TypeAdapter(list[types.ContentBlock])


def result_value(result: types.CallToolResult) -> object:
    parts, structured = [_part(block) for block in result.content], result.structured_content
    if result.is_error:
        raise error_of_result("\n".join(part for part in parts if isinstance(part, str)))
    files = [part for part in parts if isinstance(part, Artifact)]
    if structured is None or (files and _only_repeats(structured, result.content)):
        return parts[0] if len(parts) == 1 else parts or None
    if not files:
        return structured
    fields = structured if isinstance(structured, dict) and "$files" not in structured else {"result": structured}
    return fields | {"$files": files}


def _only_repeats(structured: Json, blocks: list[types.ContentBlock]) -> bool:
    """A tool with an output schema must give structured content, so some give their blocks again, often under a key."""
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    inner = next(iter(structured.values())) if is_wrapped else structured
    try:
        return _BLOCKS.validate_python(inner if isinstance(inner, list) else [inner], extra="forbid") == blocks
    except ValidationError:
        return False


def _part(block: types.ContentBlock) -> object:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, "", block.mime_type)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _file(blob.blob, blob.uri.rpartition("/")[2], blob.mime_type or BINARY)
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)


def _file(data: str, name: str, media_type: str) -> object:
    # The call succeeded, so what can't be decoded is kept as it came.
    with suppress(ValueError):
        return Artifact.from_bytes(
            base64.b64decode("".join(data.split()), validate=True), name=name, media_type=media_type
        )
    return data
