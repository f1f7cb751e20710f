"""An unbounded pool of daemon threads. Whoever submits work must limit how much."""

import logging
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from django.db import connections

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 60


class Threads:
    """Unlike ThreadPoolExecutor, it never makes work wait, shrinks when idle, and lets the process exit."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = 0
        self._alive = 0
        self._changed = threading.Condition()

    def submit(self, work: Callable[[], None]) -> None:
        """Raises RuntimeError if the system gives no more threads."""
        with self._changed:
            if self._idle:
                self._idle -= 1
                self._work.put(work)
            else:
                threading.Thread(target=self._serve, args=[work], name=self._name, daemon=True).start()
                self._alive += 1

    def wait_until_idle(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._idle == self._alive, seconds)

    def _serve(self, work: Callable[[], None] | None) -> None:
        while work:
            try:
                work()
            except Exception:
                logger.exception("A run's thread failed")
            del work
            work = self._wait_for_work()
        connections.close_all()

    def _wait_for_work(self) -> Callable[[], None] | None:
        with self._changed:
            self._idle += 1
            if self._idle == self._alive:
                self._changed.notify_all()
        while True:
            try:
                return self._work.get(timeout=_IDLE_SECONDS)
            except Empty:
                # `submit` lowers `_idle` for each piece of work, so at zero some work is on its way to this thread.
                with self._changed:
                    if self._idle:
                        self._idle, self._alive = self._idle - 1, self._alive - 1
                        return None
