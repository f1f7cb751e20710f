"""Reads the outcome of an MCP call: its value, or whether it failed or may have had its effect.

The protocol has no code for "the tool ran, and its result was bad". The SDKs report that as they report bad arguments
or a tool's own error, so only their wording tells these apart.
"""

import base64
import re
from contextlib import suppress

import httpx2
from mcp import MCPError, types
from pydantic import TypeAdapter, ValidationError

from plangate.catalog.diagnosis import text_leaves_doubt
from plangate.catalog.entries import CallFailed
from plangate.catalog.http_client import NEVER_SENT
from plangate.catalog.remote import NoAnswer, http_error
from plangate.common.jsontext import Json, encode
from plangate.toolkit import BINARY, Artifact, CallError

_BLOCKS = TypeAdapter(list[types.ContentBlock])
_BAD_INPUT = re.compile(
    r"(MCP error -32602: )?(Input validation error|Invalid arguments)|Error executing tool \S+: .* for \w+Arguments\b"
)
_ABOUT_THE_REQUEST = re.compile(
    r"\b(arguments?|params|parameters?|input|request)\b|unknown tool|\btool\b.{0,200}(not found|disabled)",
    re.IGNORECASE,
)
_MAY_HAVE_ACTED = re.compile(
    r"""
    output\ ?(validation|schema) | structured\ ?content | (invalid|tools/call)\ result | unexpected\ return\ type
    # The TypeScript SDK trips over a result that is no object.
    | \ACannot\ (read\ properties\ of|use\ 'in'\ operator)
    # Version 1 of the Python SDK names the model that refused a result. Version 2 says nothing, as about any crash.
    | \AError\ executing\ tool\ \S+(:\ \d+\ validation\ errors?\ for\ |:?\ ?\Z)
    # Node's words for any request that got no answer, and for an answer that broke off.
    | \Afetch\ failed | \Aterminated\Z
    # A command that the tool ran was killed.
    | \bSIG(KILL|TERM|SEGV|ABRT)\b | signal:\ (killed|terminated)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def result_value(result: types.CallToolResult) -> object:
    parts, structured = [part_of(block) for block in result.content], result.structured_content
    if result.is_error:
        text = "\n".join(part for part in parts if isinstance(part, str))
        raise error_of_result(text or (encode(structured).decode() if structured else ""))
    files = [part for part in parts if isinstance(part, Artifact)]
    if structured is None or (files and _only_repeats(structured, result.content)):
        return parts[0] if len(parts) == 1 else parts or None
    if not files:
        return structured
    fields = structured if isinstance(structured, dict) and "$files" not in structured else {"result": structured}
    return fields | {"$files": files}


def _only_repeats(structured: Json, blocks: list[types.ContentBlock]) -> bool:
    """Whether the structured content is only the blocks again, as some tools give it to fit an output schema."""
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    inner = next(iter(structured.values())) if is_wrapped else structured
    try:
        return _BLOCKS.validate_python(inner if isinstance(inner, list) else [inner], extra="forbid") == blocks
    except ValidationError:
        return False


def part_of(block: types.ContentBlock) -> object:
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


def error_of_result(text: str) -> CallError:
    """The error for a result with `isError`."""
    if _may_have_acted(text):
        return NoAnswer(f"The tool was run, and gave no valid result: {text}")
    return CallFailed(text or "The tool reported an error.")


def error_of_request(error: Exception, response: httpx2.Response | None, message: str) -> CallError:
    """The error for a request that raised. `response` is None on stdio, and if the POST got no answer."""
    code = error.code if isinstance(error, MCPError) else None
    if code == types.INVALID_PARAMS and _may_have_acted(str(error)):
        return NoAnswer(message)
    if response is not None and not response.is_success:
        return http_error(response.status_code, response.headers, message)
    never_began = (
        # After a response, a failure to connect is that of an attempt to resume its stream.
        (response is None and isinstance(error.__cause__, NEVER_SENT))
        or code == types.METHOD_NOT_FOUND
        or (code == types.INVALID_PARAMS and _ABOUT_THE_REQUEST.search(str(error)))
    )
    return CallFailed(message) if never_began else NoAnswer(message)


def _may_have_acted(text: str) -> bool:
    return bool(_MAY_HAVE_ACTED.search(text) or text_leaves_doubt(text)) and not _BAD_INPUT.match(text)
