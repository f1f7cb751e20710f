"""Clears away what a call leaves behind in its process, so that it does not reach the calls after it."""

import gc
import os
import queue
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache

_COLLECTION_PAUSE_SECONDS = 0.2
_ending: queue.SimpleQueue[threading.Thread] = queue.SimpleQueue()


class Leftovers:
    def __init__(self, calls_in_flight: Collection[int]) -> None:
        self._calls_in_flight, self._folder = calls_in_flight, _working_directory()
        _start_collecting()

    def clear(self, has_failed: bool) -> None:
        """For the thread whose call has just ended. After a failure, that thread must end too."""
        if has_failed:
            _ending.put(threading.current_thread())
        # A call in flight may need the folder that it has changed to, and one may begin while the folder is read.
        if not self._calls_in_flight and _working_directory() != self._folder and not self._calls_in_flight:
            with suppress(OSError):
                os.chdir(self._folder)


@cache
def _start_collecting() -> None:
    threading.Thread(target=_collect, name="leftovers", daemon=True).start()


def _collect() -> None:
    """A thread's database session keeps its transaction and its locks until it is collected."""
    while True:
        _ending.get().join()
        if _ending.empty():
            gc.collect()
            time.sleep(_COLLECTION_PAUSE_SECONDS)


def _working_directory() -> str:
    try:
        return os.getcwd()  # noqa: PTH109  It is quicker than a Path.
    except OSError:  # it has been removed
        return ""
