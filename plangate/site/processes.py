"""A long-lived process: it checks its configuration, starts its parts, and stops them when it is told to."""

import logging
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

from django.db import connection

from plangate.accounts.single_sign_on import identity_provider
from plangate.catalog.registry import catalog
from plangate.common.environment import environment
from plangate.plans.policy import policy
from plangate.review import notices
from plangate.runs.artifacts.resolvers import resolvers
from plangate.site.logs import start_logging

logger = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Part(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


def prepare() -> None:
    """Reads everything that the operator configures, so that a mistake stops the start and not a later run."""
    identity_provider()
    policy()
    notices.check_settings()
    resolvers()
    start_logging(catalog().mask)


@contextmanager
def running(*parts: Part) -> Iterator[None]:
    """Starts the parts, runs the block, and then waits for SIGTERM or Ctrl-C. A second signal ends it at once."""
    signalled, wake = socket.socketpair()

    def on_signal(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        wake.send(b".")

    for number in _STOP_SIGNALS:
        signal.signal(number, on_signal)
    started = []
    try:
        for part in parts:
            part.start()
            started.append(part)
        yield
        connection.close()
        signalled.recv(1)
        logger.info("Stopping. Calls in flight get %g s to finish.", environment().grace_seconds)
    finally:
        # Side by side: the worker must enter nothing more while the web server finishes its answers.
        with ThreadPoolExecutor() as stopping:
            list(stopping.map(lambda part: part.stop(), started))
        catalog().close()
