"""Turns the answer to a single call into an MCP result. What a tool gave comes through as it gave it."""

import base64
from collections.abc import Collection

from mcp import types

from plangate.calls.answers import Answer, result_unavailable
from plangate.catalog.mcp.layout import laid_out
from plangate.common.jsontext import Json, encode
from plangate.common.limits import MIB
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.handles import Handle, as_handle
from plangate.runs.core.stops import RunBlocked

_LARGEST_FILE = 32 * MIB
"""A larger file is given as its handle."""


def result_of(answer: Answer, base_url: str) -> types.CallToolResult:
    stands, url = answer.standing, answer.path and base_url + answer.path
    if stands.result:
        files = stands.result.artifacts
        try:
            if stands.layout and _has_its_files(stands.layout, files):
                return laid_out(stands.layout, answer.value, lambda number: _base64(files[number]))
            return _done(answer.value, files)
        except RunBlocked as missing:
            raise result_unavailable(missing) from None
    note = f"Plangate: {stands.status}. {stands.message}"
    if stands.status == "failed" and stands.error:
        # The tool's own words stay as they are, and first.
        result = laid_out(stands.layout, None, str) if stands.layout else _text(stands.error.message)
        result.content += [types.TextContent(text=f"{note}\n{url}")] if url else []
    else:
        result = _text("\n".join(filter(None, [note, stands.error.message if stands.error else "", url])))
    result.is_error = True
    result.meta = {"plangate/status": stands.status, "plangate/plan": answer.plan, "plangate/url": url}
    return result


def _text(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)])


def _has_its_files(layout: Json, files: Collection[Handle]) -> bool:
    """A file that could not be stored has no artifact."""
    return encode(layout["content"]).count(b'{"$file":') == len(files) and all(f.size <= _LARGEST_FILE for f in files)


def _base64(handle: Handle) -> str:
    return base64.b64encode(ARTIFACT_STORE.read_masked(handle)).decode()


def _done(value: Json, files: Collection[Handle]) -> types.CallToolResult:
    """A result that is made from the value alone: text as text, files as files, and anything else as JSON."""
    if value is None:
        return types.CallToolResult(content=[])
    is_parts = isinstance(value, list) and files and all(isinstance(part, str) or as_handle(part) for part in value)
    parts = value if is_parts else [value]
    blocks = [_block(part, files) for part in parts]
    blocks += [_file(file) for file in files if file not in map(as_handle, parts)]
    is_structured = isinstance(value, dict) and as_handle(value) not in files
    return types.CallToolResult(content=blocks, structured_content=value if is_structured else None)


def _block(part: Json, files: Collection[Handle]) -> types.ContentBlock:
    # Any tool can write a handle, so only those that were stored for this result are opened.
    if (handle := as_handle(part)) and handle in files:
        return _file(handle)
    return types.TextContent(text=part if isinstance(part, str) else encode(part).decode())


def _file(handle: Handle) -> types.ContentBlock:
    if handle.size > _LARGEST_FILE:
        return types.TextContent(text=encode(handle.as_value()).decode())
    data, media_type = _base64(handle), handle.media_type
    if media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media_type)
    blob = types.BlobResourceContents(uri=f"plangate://artifacts/{handle.sha256}", mime_type=media_type, blob=data)
    return types.EmbeddedResource(resource=blob)
