"""Repeats a worker's periodic duties, such as renewing its claims on runs, and outlasts a database outage."""

import logging
import threading
from collections.abc import Callable

from django import db

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25


class Duties:
    """Each duty has its own thread, so that a duty which waits for the database delays no other."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []

    def every(self, seconds: float, duty: Callable[[], object], after_failure: float = _RETRY_SECONDS) -> None:
        """Repeats `duty` with pauses of `seconds`. After an error, it reconnects and waits `after_failure` seconds."""

        def repeat() -> None:
            pause, was_failing = 0.0, False
            while not self._stopped.wait(pause):
                try:
                    if was_failing:
                        db.connection.ensure_connection()
                        was_failing, pause = False, after_failure
                        continue
                    duty()
                    pause = seconds
                except Exception as error:
                    if not was_failing:
                        logger.warning("A worker's duty failed: %s", error, exc_info=not isinstance(error, db.Error))
                    db.connections.close_all()
                    was_failing, pause = True, _RETRY_SECONDS
            db.connections.close_all()

        self._threads.append(threading.Thread(target=repeat, name="plangate-duty", daemon=True))
        self._threads[-1].start()

    def stop(self, wake: threading.Event) -> None:
        """Ends the duties, and waits up to a second for each. It sets `wake`, on which a duty may be blocked."""
        self._stopped.set()
        wake.set()
        for thread in self._threads:
            thread.join(1)
