"""The in-process broker: Kombu's `memory://`, but a message wakes its consumer, which would otherwise poll."""

import threading
from typing import Any

from kombu.transport import memory

_arrived = threading.Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        while True:
            _arrived.clear()
            try:
                super().drain_events(connection, timeout=0)
            except TimeoutError:
                if not _arrived.wait(timeout):
                    raise
            else:
                return
