"""From an MCP tool's result to a node's value."""

import base64
from contextlib import suppress

from mcp import types

from plangate.catalog.entries import CallFailed
from plangate.toolkit import Artifact
from plangate.toolkit.artifact import BINARY


def result_value(result: types.CallToolResult) -> object:
    parts = [_part(block) for block in result.content]
    if result.is_error:
        raise CallFailed("\n".join(part for part in parts if isinstance(part, str)) or "The tool reported an error.")
    # Where there are files, structured content only repeats them in base64.
    if result.structured_content is not None and not any(isinstance(part, Artifact) for part in parts):
        return result.structured_content
    return parts[0] if len(parts) == 1 else parts or None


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
        return Artifact.from_bytes(base64.b64decode(data), name=name, media_type=media_type)
    return data
