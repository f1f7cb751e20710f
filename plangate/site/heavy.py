"""Which requests are heavy: those that would parse, check or draw a large plan. `offloading` answers them."""

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from threading import Lock
from time import thread_time
from typing import IO

from cachetools import TTLCache
from django.core.exceptions import BadRequest, SuspiciousOperation
from django.core.handlers.asgi import ASGIRequest
from django.db import Error, connection
from django.http.multipartparser import MultiPartParserError
from starlette.types import Scope

from plangate.common.errors import Refusal
from plangate.plans.access import PLAN_ID
from plangate.plans.core.reading import decoded

SMALL_BODY = 32 * 1024
"""Up to this many bytes, a body is not heavy for its size."""
LARGE_BODY = 256 * 1024
"""Past this many bytes, a body is heavy whatever it asks for, and only someone who is signed in may send it."""
SMALL_PLAN = 128 * 1024
"""Up to this many stored bytes, a plan is not heavy."""
COSTLY_SECONDS = 0.5
"""Of processor time. A small plan can take this long too, for example with hundreds of intricate patterns."""

# Each address under a plan reads its content, except those that clients poll and those of its run. An erasure
# needs the operator's resolvers, which a child process lacks.
_READS_A_PLAN = re.compile(r"(?:/api)?/plans/([^/]+)(?:$|/(?!status|pulse|run|evidence|erase))")
_TAKES_A_DOCUMENT = re.compile(r"/api/plans|/api/plans/[^/]+/document|/new/|/check/|/plans/[^/]+/edit/")
_MCP_CONTENT_TOOLS = ("submit_plan", "edit_plan", "freeze_plan", "clone_plan", "get_plan", "read_in_full")
_ANCHOR, _ALIAS = re.compile(r"&([\w-]+)", re.ASCII), re.compile(r"\*([\w-]+)", re.ASCII)


_costly_clients: TTLCache[bytes, bool] = TTLCache(10_000, ttl=600)
_lock = Lock()


def client_of(scope: Scope) -> bytes:
    """Tells clients apart without asking the database. Those that send no credentials count as one."""
    headers: dict[bytes, bytes] = dict(scope["headers"])
    return headers.get(b"authorization") or headers.get(b"cookie", b"")


def checks_a_plan(scope: Scope) -> bool:
    """Whether the request's address is one that reads a stored plan or takes a plan's text."""
    return bool(_READS_A_PLAN.match(scope["path"]) or _TAKES_A_DOCUMENT.fullmatch(scope["path"]))


@contextmanager
def measured(scope: Scope) -> Iterator[None]:
    """Wraps a request that seemed light. If it was not, its client's next checks count as heavy for a while."""
    began, collections = thread_time(), _full_collections()
    yield
    # A full garbage collection can take that long by itself, in whichever thread it falls.
    if thread_time() - began > COSTLY_SECONDS and _full_collections() == collections and checks_a_plan(scope):
        with _lock:
            _costly_clients[client_of(scope)] = True


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


def is_mcp(scope: Scope) -> bool:
    path: str = scope["path"]
    return path.rstrip("/") == "/mcp"


def is_mcp_tools(scope: Scope) -> bool:
    path: str = scope["path"]
    return path.rstrip("/") == "/mcp/tools"


def is_poll(scope: Scope) -> bool:
    """Whether an open run page asks for its news."""
    return scope["method"] == "GET" and scope["path"].endswith("/run/") and b"seen=" in scope["query_string"]


def is_heavy(scope: Scope, body: IO[bytes]) -> bool:
    """Whether the request brings a large document, or reads a large plan. It may query the database."""
    if scope["path"] == "/api/calls":  # A child process can call no tool, and should not be kept waiting.
        return False
    content = body.read(LARGE_BODY + 1)
    body.seek(0)
    if is_mcp(scope):
        return len(content) > LARGE_BODY or _is_heavy_mcp_call(content)
    if len(content) > SMALL_BODY:
        return True
    if not checks_a_plan(scope):
        return False
    with _lock:
        if client_of(scope) in _costly_clients:
            return True
    if (address := _READS_A_PLAN.match(scope["path"])) and _is_large_plan(address[1]):
        return True
    return bool(_TAKES_A_DOCUMENT.fullmatch(scope["path"])) and any(map(_has_aliases, _texts_in(scope, content)))


def _is_heavy_mcp_call(content: bytes) -> bool:
    """The other tools mostly wait, and should not occupy a process for that."""
    match _json_or_none(content):
        case {"params": {"name": name, "arguments": dict(arguments)}} if name in _MCP_CONTENT_TOOLS:
            document, plan_id = arguments.get("document"), arguments.get("plan_id")
            return len(content) > SMALL_BODY or _has_aliases(document) or _is_large_plan(plan_id)
    return False


def _is_large_plan(plan_id: object) -> bool:
    if isinstance(plan_id, str) and PLAN_ID.fullmatch(plan_id):
        # In SQL, since building the query would cost more than running it. The view reports a database that is down.
        with suppress(Error), connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM plans_plan WHERE id = %s AND stored_bytes > %s", [plan_id, SMALL_PLAN])
            return cursor.fetchone() is not None
    return False


def _has_aliases(document: object) -> bool:
    """YAML's aliases can make a short text stand for a huge plan."""
    return isinstance(document, str) and not set(_ANCHOR.findall(document)).isdisjoint(_ALIAS.findall(document))


def _texts_in(scope: Scope, content: bytes) -> Iterator[object]:
    """What may be a plan's text. A request that can't be read has none, and its view says why."""
    if scope["path"].startswith("/api/"):
        if isinstance(fields := _json_or_none(content), dict):
            yield fields.get("document")
        return
    with suppress(BadRequest, MultiPartParserError, Refusal, SuspiciousOperation, UnicodeError):
        form = ASGIRequest(scope, BytesIO(content))
        yield form.POST.get("source")
        yield from (decoded(file.read()) for file in form.FILES.getlist("file"))


def _json_or_none(content: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(content)
    return None
