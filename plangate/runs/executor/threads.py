"""An unbounded pool of daemon threads. Whoever submits work must limit how much."""

import logging
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from django.db import connections

logger = logging.getLogger(__name__)

_EXIT_AFTER_IDLE_SECONDS = 60


class Threads:
    """Unlike ThreadPoolExecutor, it never makes work wait, shrinks when idle, and lets the process exit."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle_count = 0
        self._thread_count = 0
        self._counts_changed = threading.Condition()

    def submit(self, work: Callable[[], None]) -> None:
        """Runs `work` on an idle thread or a new one. Raises RuntimeError if the system gives no more threads."""
        with self._counts_changed:
            if self._idle_count:
                self._idle_count -= 1
                self._work.put(work)
            else:
                threading.Thread(target=self._serve, args=[work], name=self._name, daemon=True).start()
                self._thread_count += 1

    def wait_until_idle(self, seconds: float) -> None:
        """Blocks until no thread has work, or for at most `seconds`."""
        with self._counts_changed:
            self._counts_changed.wait_for(lambda: self._idle_count == self._thread_count, seconds)

    def _serve(self, work: Callable[[], None] | None) -> None:
        while work:
            try:
                work()
            except Exception:
                logger.exception("A run's thread failed")
            del work  # so that an idle thread keeps nothing alive
            work = self._wait_for_work()
        connections.close_all()

    def _wait_for_work(self) -> Callable[[], None] | None:
        """The next piece of work, or None once this thread has been idle for so long that it should exit."""
        with self._counts_changed:
            self._idle_count += 1
            if self._idle_count == self._thread_count:
                self._counts_changed.notify_all()
        while True:
            try:
                return self._work.get(timeout=_EXIT_AFTER_IDLE_SECONDS)
            except Empty:
                # `submit` lowers `_idle_count` for each piece of work, so at zero this thread is about to get some.
                with self._counts_changed:
                    if self._idle_count:
                        self._idle_count, self._thread_count = self._idle_count - 1, self._thread_count - 1
                        return None
