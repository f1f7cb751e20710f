"""Django's ASGI handler, with its synchronous work in a fixed pool of threads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar, cast

from django.core.handlers.asgi import ASGIHandler
from django.core.signals import request_started
from django.http import FileResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from starlette.types import Receive, Scope, Send

from plangate.common.limits import MIB

THREADS = 12
_DOWNLOAD_THREADS = 2
"""How many of the threads may be making the content of exports at one time."""

Result = TypeVar("Result")


class Handler(ASGIHandler):
    """Left to itself, Django gives each request a new thread, and so a new database connection."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self._threads = ThreadPoolExecutor(THREADS, "plangate-web")
        self._download_slots = asyncio.Semaphore(_DOWNLOAD_THREADS)

    async def in_thread(self, function: Callable[..., Result], *args: Any) -> Result:
        """Calls a function that may use the database."""

        def call() -> Result:
            request_started.send(type(self))  # drops the thread's connection if it has failed
            return function(*args)

        return await asyncio.get_running_loop().run_in_executor(self._threads, call)

    def respond(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        """Runs the middleware and the view. Call it through `in_thread`."""
        request, bad_request = self.create_request(scope, body)
        response = self.get_response(request) if request else bad_request
        assert response is not None
        if not response.streaming:
            response.close()
        return response

    async def deliver(self, response: HttpResponseBase, receive: Receive, send: Send) -> None:
        """Sends the response. A download has a thread only while its next chunk is made."""
        if not isinstance(response, StreamingHttpResponse):
            return await self.send_response(response, cast(Any, send))
        disconnect = asyncio.ensure_future(receive())

        async def chunks(source: Iterator[bytes]) -> AsyncIterator[bytes]:
            # A file's reader may be waiting for a remote store, which must not hold up other downloads.
            slot = nullcontext() if isinstance(response, FileResponse) else self._download_slots
            while not disconnect.done():
                async with slot:
                    part = await self.in_thread(_next_part, source)
                if not part:
                    return
                with part:
                    while chunk := part.read(self.chunk_size):
                        yield chunk

        response.streaming_content = chunks(iter(response))
        try:
            return await self.send_response(response, cast(Any, send))
        finally:
            disconnect.cancel()
            await self.in_thread(response.close)


def _next_part(source: Iterator[bytes]) -> IO[bytes] | None:
    """The next chunk, or None at the end.

    A generator that gave a huge chunk still holds what it made it from. So we read on past such chunks, into a file,
    and a client that stalls there holds no memory.
    """
    part = None
    for chunk in source:
        part = part or SpooledTemporaryFile(MIB)  # noqa: SIM115
        part.write(chunk)
        if len(chunk) <= MIB:
            break
    if part:
        part.seek(0)
    return part
