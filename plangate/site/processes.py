"""A long-lived process: it checks its configuration, starts its parts, and stops them when it is told to."""

import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

from django.db import connection

from plangate.accounts.single_sign_on import identity_provider
from plangate.audit.erasure.upkeep import Upkeep
from plangate.calls.offered import check_names
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import save_fingerprints
from plangate.common.environment import environment
from plangate.notices import sending as notices
from plangate.plans.applying_rules import apply_to_stored_plans
from plangate.plans.startup_checks import check_approvals_by_tool, check_rules, check_tool_facts
from plangate.routines.ending import end_outdated_routines
from plangate.runs.artifacts.resolvers import check_resolvers
from plangate.site.allocator import return_freed_buffers
from plangate.site.logs import start_logging

logger = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Part(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


def prepare() -> None:
    """Reads everything that the operator configures, so that a mistake stops the start and not a later run."""
    identity_provider()
    check_tool_facts()
    check_names()
    notices.check_settings()
    check_resolvers()
    start_logging(catalog().mask)
    save_fingerprints(catalog().mask)
    catalog().check_servers()


def prepare_for_requests() -> None:
    """Checks the policy and the stored plans against the catalog. A worker skips this, as it may lack some tools."""
    check_approvals_by_tool()
    check_rules()
    apply_to_stored_plans()
    end_outdated_routines()


@contextmanager
def running(*parts: Part) -> Iterator[None]:
    """Starts the parts, runs the block, and then waits for SIGTERM or Ctrl-C."""
    return_freed_buffers()
    parts = (Upkeep(), *parts)
    request, started = _StopRequest(), []
    try:
        for part in parts:
            part.start()
            started.append(part)
        # What is loaded by now stays for good. Without this, each full collection walks it, and stalls every thread.
        gc.freeze()
        yield
        connection.close()
        request.wait()
        logger.info("Stopping. Calls in flight get %g s to finish.", environment().grace_seconds)
    finally:
        # Side by side: the worker must enter nothing more while the web server finishes its answers.
        with ThreadPoolExecutor() as stopping:
            list(stopping.map(lambda part: part.stop(), started))
        catalog().close()


class _StopRequest:
    """Waits for SIGTERM or Ctrl-C. A second Ctrl-C exits at once.

    Wrappers such as `uv run` pass on a signal that this process also got, so an immediate repeat does not count.
    """

    def __init__(self) -> None:
        self._first_at: float | None = None
        # Whichever thread the system gives the signal to, its number is written here.
        self._numbers, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno())
        for number in _STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, number: int, frame: object) -> None:
        self._first_at = self._first_at or time.monotonic()
        if number == signal.SIGINT and time.monotonic() - self._first_at > 0.5:
            os._exit(128 + number)

    def wait(self) -> None:
        while self._numbers.recv(1)[0] not in _STOP_SIGNALS:
            pass
