"""What uvicorn serves: static files, Django and MCP. A request that has to wait does so here, without a thread."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Any, cast

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.staticfiles import finders
from django.core.handlers.asgi import ASGIRequest
from django.db import Error, OperationalError
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from servestatic import ServeStaticASGI
from starlette.types import ASGIApp, Receive, Scope, Send

from plangate.accounts.tokens import account_for
from plangate.api.calls import Unfinished
from plangate.api.errors import refused
from plangate.common.errors import Refusal, database_is_down
from plangate.common.jsontext import enforce_containers
from plangate.common.limits import REQUEST
from plangate.console.errors import error_page
from plangate.site import heavy
from plangate.site.handler import THREADS, Handler, Result
from plangate.site.offloading import Offloader, replaying, semaphore_per_key

if TYPE_CHECKING:
    from plangate.agents.single_calls.http import ToolsRequest

# How much one sender can have under way. Its further requests wait, and those of others do not.
_THREADS_PER_CLIENT = THREADS * 2 // 3
_PLAN_CHECKS_PER_CLIENT = 2
_UPLOADS_PER_ACCOUNT = 16

_POLLS_AT_ONCE = 2
"""Of open run pages. The others wait in turn, so that together they take no more than a few requests would."""


def application() -> ASGIApp:
    """Static files are served from the packages that hold them, so that there is no `collectstatic` step."""
    static = ServeStaticASGI(Application(Offloader()), allow_all_origins=False)
    for finder in finders.get_finders():
        for storage in cast(Any, finder).storages.values():
            static.add_files(storage.location, settings.STATIC_URL)
    return cast(ASGIApp, static)


class Application:
    def __init__(self, offloader: Offloader | None) -> None:
        """With no `offloader` it answers heavy requests itself, as it does in the offloader's processes."""
        self._django, self._offloader = Handler(), offloader
        import_module(settings.ROOT_URLCONF)  # now, so that the first request does not wait for it
        self._threads_of = semaphore_per_key(_THREADS_PER_CLIENT)
        self._plan_checks_of = semaphore_per_key(_PLAN_CHECKS_PER_CLIENT)
        self._polls, self._polls_of = asyncio.Semaphore(_POLLS_AT_ONCE), semaphore_per_key(1)
        self._uploads_of = semaphore_per_key(_UPLOADS_PER_ACCOUNT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with AsyncExitStack() as held:
                if body := await self._admit(scope, receive, held):
                    await self._answer(_with_length_of(body, scope), body, receive, send)
        except Refusal as refusal:
            await self._django.deliver(_refused(scope, refusal), receive, send)

    async def _admit(self, scope: Scope, receive: Receive, held: AsyncExitStack) -> IO[bytes] | None:
        """Reads the body, but a large one only once its sender is known. None if the client hangs up."""
        headers = dict(scope["headers"])
        size = int(headers.get(b"content-length", 0))
        REQUEST.enforce(size, "The request")
        most, signed_out = REQUEST.most, False
        if size > heavy.SMALL_BODY or b"transfer-encoding" in headers:
            if account := await self._django.in_thread(_account_id, scope):
                if not 0 < size <= heavy.LARGE_BODY:
                    await held.enter_async_context(self._uploads_of(account))
            elif _is_from_a_program(scope):
                return BytesIO()  # The API refuses it, in its own words, before it looks for a body.
            else:
                # A form that was sent after its session ended goes on to the console, which keeps its text.
                most, signed_out = heavy.LARGE_BODY, True
        body = held.enter_context(SpooledTemporaryFile(heavy.LARGE_BODY))  # noqa: SIM115
        while max(size, body.tell()) <= most:
            if (message := await receive())["type"] != "http.request":
                return None
            body.write(message.get("body", b""))
            if body.tell() <= most and not message.get("more_body"):
                return body
        raise _signed_out() if signed_out else REQUEST.refusal("The request")

    async def _answer(self, scope: Scope, body: IO[bytes], receive: Receive, send: Send) -> None:
        if heavy.is_mcp_tools(scope):
            in_thread = partial(self._in_shared_thread, heavy.client_of(scope))
            request = await in_thread(_tools_request, scope)
            await request.answer(scope, body.read(), receive, send, in_thread)
            return
        if heavy.is_poll(scope):
            async with self._polls_of(heavy.client_of(scope)), self._polls:
                response = await self._django.in_thread(self._django.respond, scope, body)
            await self._django.deliver(response, receive, send)
            return
        share = self._plan_checks_of if scope["method"] != "GET" and heavy.checks_a_plan(scope) else self._threads_of
        async with share(heavy.client_of(scope)):
            outcome = await self._django.in_thread(self._route, scope, body)
        match outcome:
            case Unfinished():
                await outcome.finish(receive, partial(self._in_shared_thread, heavy.client_of(scope)))
                await self._django.deliver(outcome, receive, send)
            case HttpResponseBase():
                await self._django.deliver(outcome, receive, send)
            case int(account):
                assert self._offloader
                await self._offloader.answer(account, scope, body, receive, send)
            case mcp_app:
                content = body.read()
                enforce_containers(content.decode(errors="replace"))  # before the SDK parses it
                await mcp_app(self)(scope, replaying(content, receive), send)

    async def _in_shared_thread(self, client: bytes, function: Callable[..., Result], *args: Any) -> Result:
        """Calls a function for a request that holds no thread while it waits, within its client's share of them."""
        try:
            async with self._threads_of(client):
                return await self._django.in_thread(function, *args)
        except OperationalError:
            raise database_is_down() from None

    def _route(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase | int | Callable[[ASGIApp], ASGIApp]:
        """Gives Django's response, the account that a heavy request queues under, or the MCP server's factory."""
        # A stranger's request is refused before it costs anything.
        if self._offloader and heavy.is_heavy(scope, body) and (account := _account_id(scope)):
            return account
        if heavy.is_mcp(scope):
            # Slow to import and large, so only an install that is asked for it pays.
            from plangate.agents.http import mcp_app

            return mcp_app
        with heavy.measured(scope):
            return self._django.respond(scope, body)


def _tools_request(scope: Scope) -> "ToolsRequest":
    from plangate.agents.single_calls.http import ToolsRequest  # as slow to import as the other MCP server

    return ToolsRequest(scope)


def _with_length_of(body: IO[bytes], scope: Scope) -> Scope:
    """Rewinds the body. Django reads a form only if it is told the length, which a chunked request lacks."""
    headers = [header for header in scope["headers"] if header[0] not in (b"content-length", b"transfer-encoding")]
    headers.append((b"content-length", b"%d" % body.tell()))
    body.seek(0)
    return {**scope, "headers": headers}


def _is_from_a_program(scope: Scope) -> bool:
    return bool(scope["path"].startswith("/api/")) or heavy.is_mcp(scope) or heavy.is_mcp_tools(scope)


def _account_id(scope: Scope) -> int | None:
    """Who sent the request, going by its headers. This only decides how it waits: the views authenticate it again."""
    request = ASGIRequest({**scope, "query_string": b""}, BytesIO())
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    try:
        if scheme.lower() == "bearer" and _is_from_a_program(scope):
            return agent.pk if (agent := account_for(token)) else None
        request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
        return auth.get_user(request).pk
    except Error:
        raise database_is_down() from None


def _signed_out() -> Refusal:
    message = "You are not signed in, and the form is too large to be kept for you. Nothing was changed."
    return Refusal("unauthenticated", message, "Sign in from another tab. Then go back here, and send the form again.")


def _refused(scope: Scope, refusal: Refusal) -> HttpResponse:
    if _is_from_a_program(scope):
        return refused(refusal)
    return HttpResponse(error_page(refusal, refusal.status), status=refusal.status)
