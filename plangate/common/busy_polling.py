"""Waits for a quick message on a socket without going to sleep.

Waking a thread on an idle core takes about 25 µs, which is a large part of a step that waits for a local commit and for
a quick tool. Polling saves that, and wastes a core wherever messages are slow, so it backs off after every miss.
"""

import os
import select
import threading
import time

_MOST_SKIPPED = 255


class BusyPoller:
    """Polls for one kind of message, for at most `seconds`, and in one thread at a time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._backoff = self._to_skip = 0

    def wait(self, descriptor: int) -> None:
        """Returns once there is something to read, or polling does not pay. The caller then reads as usual."""
        if self._to_skip > 0:
            self._to_skip -= 1
        elif self._lock.acquire(blocking=False):
            try:
                self._backoff = 0 if self._poll(descriptor) else min(self._backoff * 2 + 1, _MOST_SKIPPED)
                self._to_skip = self._backoff
            finally:
                self._lock.release()

    def _poll(self, descriptor: int) -> bool:
        """Whether the message came in time. Between looks it gives way to other threads and processes."""
        readable, deadline = select.poll(), time.monotonic() + self._seconds
        readable.register(descriptor, select.POLLIN)
        while time.monotonic() < deadline:
            if readable.poll(0):
                return time.monotonic() < deadline
            os.sched_yield()
        return False
