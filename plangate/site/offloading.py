"""Answers heavy requests in child processes, so that they never hold the GIL of the process that renews leases.

A child runs the same application on the same database, but it has no tools and no worker. With each request it gets
a snapshot of the catalog, and it leaves tasks to its parent, through `offload.in_parent`.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Hashable
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple
from weakref import WeakValueDictionary

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plangate.catalog.registry import catalog, using
from plangate.catalog.snapshot import CatalogSnapshot
from plangate.common.caches import clear_content_caches
from plangate.common.errors import Refusal
from plangate.common.limits import MIB
from plangate.common.offload import OffloadProcess, ProcessDied
from plangate.site.allocator import return_freed_buffers
from plangate.site.heavy import LARGE_BODY
from plangate.site.logs import start_logging
from plangate.site.metrics import REQUEST_SECONDS
from plangate.site.startup import load_django

logger = logging.getLogger(__name__)

PROCESSES = 2
_IDLE_SECONDS = 3600
_MOST_MEMORY = 300 * MIB
"""A child that keeps more than this after an answer is ended, which gives that memory back."""
_HUGE_TEXT = 8 * MIB
"""After a request or an answer of this size, a child empties its caches. A parsed plan is many times its text."""


class _Answer(NamedTuple):
    start: Message
    """The status and the headers."""
    content: bytes
    memory: int


class Offloader:
    def __init__(self) -> None:
        # With at most one request each in the queue, accounts take turns, and none occupies every process.
        self._turn_of = semaphore_per_key(1)
        self._queue = asyncio.Semaphore(PROCESSES)
        # A stack: the process that was used last has the warm caches, and another starts only when both are needed.
        self._idle = [OffloadProcess(_IDLE_SECONDS, load_django) for _ in range(PROCESSES)]

    async def answer(self, account: int, scope: Scope, body: IO[bytes], receive: Receive, send: Send) -> None:
        """Waits for the account's turn. A request whose client has left by then is not carried out."""
        began, disconnect = time.perf_counter(), asyncio.ensure_future(receive())
        try:
            async with self._turn_of(account), self._queue:
                if disconnect.done():
                    return
                start, content = await self._in_idle_process(scope, body)
        finally:
            disconnect.cancel()
        REQUEST_SECONDS.labels("heavy", f"{start['status'] // 100}xx").observe(time.perf_counter() - began)
        with content:
            await send(start)
            while chunk := content.read(LARGE_BODY):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})

    async def _in_idle_process(self, scope: Scope, body: IO[bytes]) -> tuple[Message, IO[bytes]]:
        process = self._idle.pop()
        try:
            return await asyncio.to_thread(_ask, process, scope, body)
        except ProcessDied as error:
            logger.error("The process that was answering %s %s died: %s", scope["method"], scope["path"], error)
            message = "The process that was answering this request ended. It may have run out of memory."
            raise Refusal("unavailable", message, "Check whether the request took effect, and try again.") from None
        except asyncio.CancelledError:  # The server is stopping, and would otherwise wait for the answer.
            process.close()
            raise
        finally:
            self._idle.append(process)


def _ask(process: OffloadProcess, scope: Scope, body: IO[bytes]) -> tuple[Message, IO[bytes]]:
    """A large answer goes to a file, so that a client that reads slowly holds no memory."""
    answer = process.call(_answer_in_child, CatalogSnapshot(catalog()), scope, body.read())
    if answer.memory > _MOST_MEMORY:
        process.close()
    content = SpooledTemporaryFile(LARGE_BODY)  # noqa: SIM115
    content.write(answer.content)
    content.seek(0)
    return answer.start, content


def _answer_in_child(snapshot: CatalogSnapshot, scope: Scope, body: bytes) -> _Answer:
    import psutil

    messages: list[Message] = []

    async def send(message: Message) -> None:
        messages.append(message)

    async def serve() -> None:
        await _application()(scope, replaying(body, asyncio.get_running_loop().create_future), send)

    start_logging(snapshot.mask)
    with using(snapshot):
        asyncio.run(serve())
    content = b"".join(message.get("body", b"") for message in messages[1:])
    if max(len(body), len(content)) > _HUGE_TEXT:
        clear_content_caches()
        gc.collect()
    return _Answer(messages[0], content, psutil.Process().memory_info().rss)


@cache
def _application() -> ASGIApp:
    from plangate.site.asgi import Application

    application = Application(None)
    # As in the parent: full collections would otherwise take a third of a large plan's time.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    gc.freeze()
    return_freed_buffers()
    return application


def replaying(body: bytes, then: Receive) -> Receive:
    """A `receive` that gives a body which was already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await then()

    return receive


def semaphore_per_key(size: int) -> Callable[[Hashable], asyncio.Semaphore]:
    """A key's semaphore is kept only while something holds it or waits for it."""
    in_use: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
    return lambda key: in_use.setdefault(key, asyncio.Semaphore(size))
