"""Reads from an exception whether a request may have been carried out.

No client is known by name. Libraries agree on what they call a timeout or a lost connection, and on where they keep a
status, so the rule reads the names of an exception's classes, its status and its message. It reads the exceptions
behind it too. Where it errs, it is toward doubt, which costs a question and never a second payment.
"""

import errno
import re
import traceback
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
_TIMED_OUT = re.compile(
    r"timed ?out|timeout ?(error|exception|expired|exceeded|was reached|after|of \d)|deadline exceeded|^timeout\W*$"
    r"|(due to|read|write|i/o|socket|request|operation|gateway) time-?out|\b(status|status.code|http|error)\W{1,3}408\b"
)
_DROPPED = re.compile(
    r"(connection|socket|channel|stream) (was |is |has been )?(closed|lost|reset|aborted|broken|terminated|dropped)"
    r"|(lost|closed|terminating) (the )?connection|disconnect|gone away|broken pipe|incomplete read|\b(ssl)?eof\b"
    r"|payload is not completed|ended prematurely|zero return|empty reply|link failure|unexpected close|bad status line"
    r"|read 0 bytes|bytes (missing|remaining)|econnreset|socket hang up"
)
_SERVER_FAILED = re.compile(
    r"internal server error|bad gateway|service unavailable|\b5\d\d (server )?error"
    r"|\b(status|status.code|http|error)\W{1,3}50[0234]\b|status code 5\d\d"
)
_NAMED_INTERRUPTED = re.compile(r"broken executor|worker lost|cancelled error")
_NETWORK_FAILED = re.compile(r"(connection|network|remote protocol) (error|exception|failure)")
_WRONG_LOOP = re.compile(r"Event loop is closed|to a different (event )?loop")
_NETWORK_ERRNOS = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN, errno.ENETRESET, errno.ENOTCONN)

# gRPC's codes, as the statuses that its own HTTP mapping gives them.
_RPC_STATUSES = {"RESOURCE_EXHAUSTED": 429, "CANCELLED": 499, "DEADLINE_EXCEEDED": 504}
_RPC_STATUSES |= dict.fromkeys(("INTERNAL", "UNKNOWN", "DATA_LOSS"), 500)
# Gateways and databases also answer 408 and 499 when they give up on work that goes on behind them.
_TIMEOUT_STATUSES = (408, 499, 504)
_EXIT_OF_TIMEOUT = 124
"""The exit status of a command that the `timeout` program has ended."""
_AFTER_COMMIT = "run_and_clear_commit_hooks"
"""The function in which Django calls what `transaction.on_commit` was given."""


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
    INTERRUPTED = auto()
    """A process was killed, a task cancelled or a function cut short, when its work may have been done."""


_DOUBTS = {
    _Symptom.UNKNOWN: "outcome_unknown",
    _Symptom.TIMED_OUT: "timeout",
    _Symptom.SERVER_FAILED: "server_error",
    _Symptom.DROPPED: "connection_dropped",
    _Symptom.INTERRUPTED: "interrupted",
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


def status_leaves_doubt(status: int, body: str) -> bool:
    """Whether a request that got this HTTP error may have been carried out."""
    return _symptom_of_status(status, body.lower()) in _DOUBTS


def text_leaves_doubt(text: str) -> bool:
    """Whether another program's error message tells of a timeout, a lost connection or a 5xx."""
    return bool(_symptom_of_phrases([text.lower()]) or _NETWORK_FAILED.search(text.lower()))


def _is_own(error: BaseException, tool_module: str) -> bool:
    """Whether it is of the tool's own class, or of a built-in one and not raised by another installed package."""
    if type(error).__module__ != "builtins":
        return type(error).__module__ == tool_module
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return "-packages/" not in frame.f_code.co_filename or package == tool_module.partition(".")[0]
    return True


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
    if symptom := _symptom_of_python(error):
        return symptom
    # With a status, the message is the server's, and says nothing of this connection.
    if (status := _status(error)) >= 400:
        return _symptom_of_status(status, message)
    names = [_WORD_BREAK.sub(" ", kind.__name__).lower() for kind in type(error).__mro__]
    # A message's later lines quote data and statements.
    phrases = [*names, message.partition("\n")[0], _last_stderr_line(error)]
    if _matches_any(_NAMED_NOT_CONNECTED, names):
        return _Symptom.NOT_CONNECTED
    if any(name.endswith("timeout") for name in names):
        return _Symptom.TIMED_OUT
    if _was_killed(error) or _matches_any(_NAMED_INTERRUPTED, names):
        return _Symptom.INTERRUPTED
    if symptom := _symptom_of_phrases(phrases):
        return symptom
    # After the symptoms of doubt, since these words may be part of a command or of data that the message quotes.
    if _NOT_CONNECTED.search(message):
        return _Symptom.NOT_CONNECTED
    if _rpc_code(error) == "UNAVAILABLE":
        return _Symptom.DROPPED
    is_unreachable = isinstance(error, OSError) and error.errno in _NETWORK_ERRNOS
    return _Symptom.NETWORK_FAILED if is_unreachable or _matches_any(_NETWORK_FAILED, phrases) else _Symptom.NONE


def _symptom_of_python(error: BaseException) -> _Symptom | None:
    """The errors that say nothing of a network, or that only seem to."""
    text = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    if type(error) is EOFError and text == "EOF when reading a line":  # from `input()`
        return _Symptom.NONE
    # An async client sends on a connection that another event loop made, and only then fails to read from it.
    if type(error) is RuntimeError and _WRONG_LOOP.search(text):
        return _Symptom.DROPPED
    # A command-line program's `main` exits with 0 when its work is done.
    has_succeeded = isinstance(error, SystemExit) and error.code in (0, None)
    has_committed = any(frame.f_code.co_name == _AFTER_COMMIT for frame, _ in traceback.walk_tb(error.__traceback__))
    return _Symptom.INTERRUPTED if has_succeeded or has_committed else None


def _symptom_of_phrases(phrases: list[str]) -> _Symptom | None:
    patterns = {_Symptom.TIMED_OUT: _TIMED_OUT, _Symptom.SERVER_FAILED: _SERVER_FAILED, _Symptom.DROPPED: _DROPPED}
    return next((symptom for symptom, pattern in patterns.items() if _matches_any(pattern, phrases)), None)


def _was_killed(error: BaseException) -> bool:
    """Whether a command ended by a signal, which a shell reports as 128 plus its number, or by ssh's lost line."""
    status = _part(error, "returncode") or _part(error, "exit_code")
    return isinstance(status, int) and (not 0 <= status <= 128 or status == _EXIT_OF_TIMEOUT)


def _last_stderr_line(error: BaseException) -> str:
    """Where a command such as curl says why it failed, if the tool captured that."""
    output = _part(error, "stderr")
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    return text.strip().rpartition("\n")[2][:_MESSAGE_CHARACTERS].lower() if isinstance(text, str) else ""


def _symptom_of_status(status: int, message: str) -> _Symptom:
    if status in _TIMEOUT_STATUSES:
        return _Symptom.TIMED_OUT
    if status >= 500:
        return _Symptom.SERVER_FAILED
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
