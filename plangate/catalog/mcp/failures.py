"""Decides whether an MCP call that did not succeed has failed, or may have had its effect.

The protocol has no code for "the tool ran, and its result was bad". The SDKs report that as they report bad arguments
or a tool's own error, so only their wording tells these apart.
"""

import re

import httpx2
from mcp import MCPError, types

from plangate.catalog.entries import CallFailed
from plangate.catalog.remote import NoAnswer, http_error
from plangate.toolkit.calls import CallError

_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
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
    # The tool's own request got no answer.
    | timed\ out | ETIMEDOUT | TimeoutError | due\ to\ timeout | timeout\ of\ \d | ECONNRESET | socket\ hang\ up
    | \Afetch\ failed | connection\ (reset|closed|lost|aborted) | server\ disconnected
    | internal\ server\ error | bad\ gateway | service\ unavailable | gateway\ time-?out | status\ code\ 5\d\d
    """,
    re.IGNORECASE | re.VERBOSE,
)


def error_of_result(text: str) -> CallError:
    """For a result with `isError`."""
    if _may_have_acted(text):
        return NoAnswer(f"The tool was run, and gave no valid result: {text}")
    return CallFailed(text or "The tool reported an error.")


def error_of_request(error: Exception, response: httpx2.Response | None, message: str) -> CallError:
    """`response` answered the POST that carried the call. There is none on stdio, or if the POST got no answer."""
    code = error.code if isinstance(error, MCPError) else None
    if code == types.INVALID_PARAMS and _may_have_acted(str(error)):
        return NoAnswer(message)
    if response is not None and not response.is_success:
        return http_error(response.status_code, response.headers, message)
    never_began = (
        # After a response, a failure to connect is that of an attempt to resume its stream.
        (response is None and isinstance(error.__cause__, _NEVER_CONNECTED))
        or code == types.METHOD_NOT_FOUND
        or (code == types.INVALID_PARAMS and _ABOUT_THE_REQUEST.search(str(error)))
    )
    return CallFailed(message) if never_began else NoAnswer(message)


def _may_have_acted(text: str) -> bool:
    return bool(_MAY_HAVE_ACTED.search(text) and not _BAD_INPUT.match(text))
