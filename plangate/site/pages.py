"""Runs Django for uvicorn, in a pool of threads, each of which keeps its database connection."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, cast

from a2wsgi.wsgi import build_environ
from django.core.handlers.wsgi import WSGIHandler
from starlette.types import Message, Receive, Scope, Send

THREADS = 12


class Pages:
    """A request crosses to its thread and back once, where a general adapter does so for every message.

    It goes behind `with_whole_bodies`, so the first message holds the whole body.
    """

    def __init__(self, django: WSGIHandler) -> None:
        self._django, self._threads = django, ThreadPoolExecutor(THREADS, "plangate-web")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, body = asyncio.get_running_loop(), io.BytesIO((await receive())["body"])
        unsent: list[Message] = []

        async def flush() -> None:
            while unsent:
                await send(unsent.pop(0))

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            encoded = [(name.lower().encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
            unsent.append({"type": "http.response.start", "status": int(status[:3]), "headers": encoded})

        def respond() -> None:
            environ = build_environ(cast(Any, scope), cast(Any, body))
            with closing(self._django(cast(Any, environ), cast(Any, start_response))) as response:
                if response.streaming:
                    for chunk in cast(Any, response):
                        unsent.append({"type": "http.response.body", "body": chunk, "more_body": True})
                        asyncio.run_coroutine_threadsafe(flush(), loop).result()
                unsent.append({"type": "http.response.body", "body": getattr(response, "content", b"")})

        await loop.run_in_executor(self._threads, respond)
        await flush()
