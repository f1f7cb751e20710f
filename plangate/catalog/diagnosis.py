"""Reads from an exception whether a request may have been carried out.

No library is known by name. Libraries agree on what they call a timeout or a lost connection, and on where they keep a
status, so the rule reads the names of an exception's classes, its status and its message. It reads the exceptions
behind it too. Where it errs, it is toward doubt, which costs a question and never a second payment.
"""

import errno
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, NamedTuple

from plangate.catalog.retry_after import retry_after
from plangate.toolkit import OutcomeUnknown

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_MESSAGE_CHARACTERS = 2000

# These are searched for in lower case: in class names that are split into words, and in a library's message.
_NAMED_NOT_CONNECTED = re.compile(
    r"connection refused|connect(or)? error|new connection|server selection|gaierror|cert verification|^authentication"
)
_NOT_CONNECTED = re.compile(r"connection refused|(failed|unable) to resolve|could not translate host|dns resolution")
_TIMED_OUT = re.compile(r"timed out|timeout (error|exception|expired|exceeded)|deadline exceeded")
_DROPPED = re.compile(
    r"(connection|socket|channel|stream) (was |is |has been )?(closed|lost|reset|aborted|broken|terminated|dropped)"
    r"|(lost|closed|terminating) (the )?connection|disconnect|gone away|broken pipe|incomplete read|\b(ssl)?eof\b"
    r"|not completed|ended prematurely|zero return|empty reply|link failure"
)
_SERVER_FAILED = re.compile(r"internal server error|bad gateway|service unavailable|\b5\d\d (server )?error")
_NETWORK_FAILED = re.compile(r"(connection|network|remote protocol) (error|exception|failure)")
_NETWORK_ERRNOS = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN, errno.ENETRESET, errno.ENOTCONN)

# gRPC's codes, as the statuses that its own HTTP mapping gives them.
_RPC_STATUSES = {"RESOURCE_EXHAUSTED": 429, "INTERNAL": 500, "UNKNOWN": 500, "DATA_LOSS": 500, "DEADLINE_EXCEEDED": 504}


class _Symptom(Enum):
    NONE = auto()
    NOT_CONNECTED = auto()
    NETWORK_FAILED = auto()
    """It may have been before or after sending. The other exceptions of the chain decide."""
    RATE_LIMITED = auto()
    UNKNOWN = auto()
    TIMED_OUT = auto()
    SERVER_FAILED = auto()
    DROPPED = auto()


_DOUBTS = {
    _Symptom.UNKNOWN: "outcome_unknown",
    _Symptom.TIMED_OUT: "timeout",
    _Symptom.SERVER_FAILED: "server_error",
    _Symptom.DROPPED: "connection_dropped",
}


class Diagnosis(NamedTuple):
    doubt: str | None
    """The error's code, if the request may have been carried out."""
    is_rate_limited: bool
    retry_after: float


def diagnose(error: BaseException, tool_module: str) -> Diagnosis:
    chain = _chain(error, tool_module)
    symptoms = {_symptom(each, _message(each, tool_module)) for each in chain}
    if _Symptom.NETWORK_FAILED in symptoms and _Symptom.NOT_CONNECTED not in symptoms:
        symptoms.add(_Symptom.DROPPED)
    doubt = next((code for symptom, code in _DOUBTS.items() if symptom in symptoms), None)
    return Diagnosis(doubt, _Symptom.RATE_LIMITED in symptoms, max(map(_retry_after, chain)))


def _is_own(error: BaseException, tool_module: str) -> bool:
    return type(error).__module__ in ("builtins", tool_module)


def _chain(error: BaseException, tool_module: str) -> list[BaseException]:
    """The error and all that led to it. A tool's `from None` ends the chain, and a library's does not."""
    found, seen = [error], {id(error)}
    for each in found:
        context = None if each.__suppress_context__ and _is_own(each, tool_module) else each.__context__
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else each.args
        for inner in (each.__cause__, context, *members):
            if isinstance(inner, BaseException) and id(inner) not in seen:
                seen.add(id(inner))
                found.append(inner)
    return found


def _message(error: BaseException, tool_module: str) -> str:
    """A library's message, which is all that a driver written in C gives. A tool's own message is ignored."""
    with suppress(Exception):
        return "" if _is_own(error, tool_module) else str(error)[:_MESSAGE_CHARACTERS].lower()
    return ""


def _symptom(error: BaseException, message: str) -> _Symptom:
    if isinstance(error, OutcomeUnknown):
        return _Symptom.UNKNOWN
    # With a status, the message is the server's, and says nothing of this connection.
    if (status := _status(error)) >= 400:
        return _symptom_of_status(status, message)
    names = [_WORD_BREAK.sub(" ", kind.__name__).lower() for kind in type(error).__mro__]
    # A message's later lines quote data and statements.
    phrases = [*names, message.partition("\n")[0]]
    if _matches_any(_NAMED_NOT_CONNECTED, names):
        return _Symptom.NOT_CONNECTED
    if _matches_any(_TIMED_OUT, phrases) or any(name.endswith("timeout") for name in names):
        return _Symptom.TIMED_OUT
    if _matches_any(_SERVER_FAILED, phrases):
        return _Symptom.SERVER_FAILED
    if _matches_any(_DROPPED, phrases):
        return _Symptom.DROPPED
    # After the symptoms of doubt, since these words may be part of a command or of data that the message quotes.
    if _NOT_CONNECTED.search(message):
        return _Symptom.NOT_CONNECTED
    if _rpc_code(error) == "UNAVAILABLE":
        return _Symptom.DROPPED
    is_network = _matches_any(_NETWORK_FAILED, names) or (isinstance(error, OSError) and error.errno in _NETWORK_ERRNOS)
    return _Symptom.NETWORK_FAILED if is_network else _Symptom.NONE


def _symptom_of_status(status: int, message: str) -> _Symptom:
    if status >= 500:
        return _Symptom.TIMED_OUT if status == 504 else _Symptom.SERVER_FAILED
    # A client that retries by itself has met its own first request, which is still running.
    if status == 409 and "idempoten" in message:
        return _Symptom.UNKNOWN
    return _Symptom.RATE_LIMITED if status == 429 else _Symptom.NONE


def _matches_any(pattern: re.Pattern[str], phrases: list[str]) -> bool:
    return any(map(pattern.search, phrases))


def _status(error: BaseException) -> int:
    """The HTTP status that it carries, or 0."""
    for holder in _holders(error):
        names = ["status_code", "status", "http_status", "HTTPStatusCode"]
        # Mail servers and databases have numeric codes too.
        if _part(holder, "headers") is not None or isinstance(_part(holder, "code"), HTTPStatus):
            names += ["code", "errcode"]
        for name in names:
            if isinstance(status := _part(holder, name), int) and 100 <= status <= 599:
                return status
    return _RPC_STATUSES.get(_rpc_code(error), 0)


def _rpc_code(error: BaseException) -> str:
    with suppress(Exception):
        code = _part(error, "code") or _part(error, "status")
        return str((code() if callable(code) else code).name)
    return ""


def _retry_after(error: BaseException) -> float:
    """The pause that the error asks for. A tool's `retry_after` is parsed like the header, so it is always finite."""
    places = [_part(holder, name) for holder in _holders(error) for name in ("headers", "HTTPHeaders")]
    for headers in ({"Retry-After": _part(error, "retry_after")}, *places):
        with suppress(Exception):
            if seconds := retry_after(headers):
                return seconds
    return 0


def _holders(error: BaseException) -> list[object]:
    """Where an answer's status and headers are kept: on the error, on its response, or in that response's metadata."""
    response = _part(error, "response")
    return [error, response, _part(response, "ResponseMetadata")]


def _part(holder: object, name: str) -> Any:
    with suppress(Exception):  # a property may raise anything
        return holder[name] if isinstance(holder, Mapping) and name in holder else getattr(holder, name)
    return None
