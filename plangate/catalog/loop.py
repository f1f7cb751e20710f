"""An event loop on a thread of its own, so that the executor's threads can wait for coroutines."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


class BackgroundLoop:
    """Starts at its first use, and lasts as long as the process."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run, args=[self._loop], name=self._name, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio stops its loop when a task calls sys.exit(), which would strand every other call.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
