"""Slows down a server that writes without end, since reading it at full speed would slow every run of the worker.

Nothing is cut off. The server waits on its full pipe or socket, which delays only its own tools.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

MESSAGES_A_SECOND = 500
STDERR_LINES_A_SECOND = 10_000
BURST_SECONDS = 20
"""This many seconds' worth may come at once."""
MOST_OPEN_REQUESTS = 1000
_LONGEST_LINE = 1000  # A longer one counts as several.
_SHORTEST_PAUSE_SECONDS = 0.02

_ANSWERS = (types.JSONRPCResponse, types.JSONRPCError)

# The SDK logs a traceback for each line that it can't parse. `_Incoming` warns once instead.
logging.getLogger("mcp.client.stdio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], ValueError))
)


class Pace:
    """Works out the pauses that keep a reader to a number of lines a second."""

    def __init__(self, lines_a_second: int, warn: Callable[[str], None]) -> None:
        self._lines_a_second, self._warn = lines_a_second, warn
        self._paid_until = float("-inf")

    def pause_after(self, line: str) -> float:
        now, lines = time.monotonic(), max(len(line) / _LONGEST_LINE, 1)
        self._paid_until = max(self._paid_until, now - BURST_SECONDS) + lines / self._lines_a_second
        if (pause := self._paid_until - now) < _SHORTEST_PAUSE_SECONDS:
            return 0
        self._warn("writes so much that it is read slowly, which may delay its answers")
        return pause


def paced(incoming: Any, outgoing: Any, warn: Callable[[str], None]) -> tuple[Any, Any]:
    """Wraps the two streams of a transport. `warn` is told, again and again, what is wrong with the server."""
    counted = _Outgoing(outgoing)
    return _Incoming(incoming, counted, warn), counted


class _Outgoing(ObjectSendStream[SessionMessage]):
    """Counts the open requests of both sides."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.our_requests = self.its_requests = 0

    async def send(self, item: SessionMessage) -> None:
        self.our_requests += isinstance(item.message, types.JSONRPCRequest)
        try:
            await self._stream.send(item)
        finally:
            self.its_requests -= isinstance(item.message, _ANSWERS)

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Incoming(ObjectReceiveStream[SessionMessage]):
    """Passes on awaited answers at once, and paces all else. It drops notifications, since Plangate uses none."""

    def __init__(self, stream: Any, outgoing: _Outgoing, warn: Callable[[str], None]) -> None:
        self._stream, self._outgoing, self._warn = stream, outgoing, warn
        self._pace = Pace(MESSAGES_A_SECOND, warn)

    @property
    def last_context(self) -> Any:
        """The SDK handles a server's request in this context."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> SessionMessage:
        while True:
            item: SessionMessage | Exception = await self._stream.receive()
            if isinstance(item, Exception):
                self._warn("writes lines that are no MCP messages, and they are ignored")
                await self._pause_after("")
                continue
            is_answer = isinstance(item.message, _ANSWERS)
            if is_answer and self._outgoing.our_requests:
                self._outgoing.our_requests -= 1
                return item
            await self._pause_after(item.message.model_dump_json())
            if is_answer:  # It may be awaited after all, if the server answered another request twice.
                return item
            # Each request holds a task until the server has read its answer.
            if isinstance(item.message, types.JSONRPCRequest) and self._outgoing.its_requests < MOST_OPEN_REQUESTS:
                self._outgoing.its_requests += 1
                return item

    async def _pause_after(self, line: str) -> None:
        if pause := self._pace.pause_after(line):
            await asyncio.sleep(pause)

    async def aclose(self) -> None:
        await self._stream.aclose()
