"""One session with an MCP server, over stdio or HTTP. Everything here runs on `remote.loop`."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from plangate.catalog.mcp import pacing
from plangate.catalog.mcp.listing import ToolLister
from plangate.catalog.mcp.size_limit import bound_body, bounded_encoding
from plangate.catalog.remote import filled_url
from plangate.catalog.secrets import filled
from plangate.catalog.settings import McpSettings
from plangate.common.environment import home
from plangate.common.limits import MIB

logger = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 10_000


@dataclass
class Posts:
    """The HTTP responses behind a request, whose statuses and headers the SDK does not pass on."""

    first: httpx2.Response | None = None
    """The response to the request itself. Later ones answer the client's replies to the server, or further requests."""
    last: httpx2.Response | None = None


_posts: ContextVar[Posts] = ContextVar("posts")


def watch_posts() -> Posts:
    """Starts to record the responses to this task's requests. The SDK sends each one in its caller's context."""
    _posts.set(posts := Posts())
    return posts


async def _record_response(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (posts := _posts.get(None)):
        if posts.first is None or posts.first.status_code in (307, 308):  # The SDK follows these.
            posts.first = response
        posts.last = response


class Connection:
    def __init__(self, name: str, settings: McpSettings, mask: Callable[[str], str]) -> None:
        self._name, self._settings, self._mask = name, settings, mask
        self.last_stderr_line = ""
        """If the server is down, this is usually the reason."""
        self.cut_off = ""
        """Why Plangate stopped reading from the server, if it did."""
        self.lister = ToolLister()
        self.calls_in_flight = 0
        self._warned: set[str] = set()
        self._session: asyncio.Future[ClientSession] = asyncio.Future()
        self._closing = asyncio.Event()
        # The SDK's client must be entered and left by one task.
        self._task = asyncio.create_task(self._hold_open())

    async def session(self) -> ClientSession:
        return await asyncio.shield(self._session)

    async def close(self) -> None:
        if not self._session.done():
            self._task.cancel()
        self._closing.set()
        await asyncio.wait([self._task])

    async def _hold_open(self) -> None:
        transport = self._over_http() if self._settings.url else self._over_stdio()
        try:
            # A call that returned has had its effect, whether or not its result fits the output schema.
            async with Client(transport, cache=None, validate_tool_results=False, middleware=[self.lister]) as client:
                self._session.set_result(client.session)
                await self._closing.wait()
        except Exception as error:
            if not self._session.done():
                self._session.set_exception(error)

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        headers = {name: filled(value) for name, value in self._settings.headers.items()}
        timeout = httpx2.Timeout(self._settings.start_seconds, read=None)
        hooks = [_record_response, bound_body]
        async with (
            httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": hooks}) as http,
            streamable_http_client(
                filled_url(self._settings.url),
                http_client=http,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield pacing.paced(*streams, warn=self._warn_once)

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        program, *arguments = map(filled, self._settings.command)
        # The SDK adds PATH, HOME and a few like them, and nothing else of this process's environment.
        env = {name: filled(value) for name, value in self._settings.env.items()}
        # From the home, so that a relative path means the same to the web process and to every worker.
        cwd = home() / Path(self._settings.cwd or "").expanduser()
        reading, writing = os.pipe()
        relay = threading.Thread(target=self._relay_stderr, args=[reading], name=f"mcp-{self._name}", daemon=True)
        relay.start()
        try:
            with os.fdopen(writing, "w") as stderr:
                encoding = bounded_encoding(self._stop_reading)
                server = StdioServerParameters(command=program, args=arguments, env=env, cwd=cwd, encoding=encoding)
                async with stdio_client(server, errlog=stderr) as streams:
                    yield pacing.paced(*streams, warn=self._warn_once)
        finally:
            relay.join(0.1)

    def _stop_reading(self, reason: str) -> None:
        self.cut_off = reason
        self._closing.set()

    def _warn_once(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            logger.warning("The MCP server `%s` %s.", self._name, problem)

    def _relay_stderr(self, descriptor: int) -> None:
        pace, begins_line = pacing.Pace(pacing.STDERR_LINES_A_SECOND, self._warn_once), True
        with os.fdopen(descriptor, errors="replace") as lines:
            while part := lines.readline(MIB):
                # Masked before it is cut, since half a secret would no longer be recognized.
                if begins_line and (words := self._mask(part)[:_LOGGED_CHARACTERS].strip()):
                    self.last_stderr_line = words[:300]
                    logger.debug("MCP server %s: %s", self._name, words)
                begins_line = part.endswith("\n")
                if pause := pace.pause_after(part):
                    time.sleep(pause)
