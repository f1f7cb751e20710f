"""A worker's pool of database connections. All its runs and calls share a few, borrowing one for each commit.

Django's own pool serves only PostgreSQL, and would set a connection up again for every commit.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

from django import db
from django.db import DEFAULT_DB_ALIAS, connections

from plangate.runs.store.contract import Append, Conflict, RunStore
from plangate.runs.store.group_commit import GroupCommit
from plangate.runs.store.sql import SqlStore

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_POSTGRES_CONNECTIONS = 4
_RETRY_SECONDS = 0.2


class StorePool:
    """Lends out stores. A store reads and writes runs' logs over one connection.

    `lease_seconds` is how long a silent worker keeps its runs before another worker may take them.
    """

    def __init__(self, lease_seconds: float) -> None:
        default = connections[DEFAULT_DB_ALIAS]
        settings: dict[str, Any] = default.settings_dict | {"CONN_HEALTH_CHECKS": False}
        self._size = 1  # SQLite has one writer
        if default.vendor == "postgresql":
            self._size = _POSTGRES_CONNECTIONS
            settings |= _postgres_settings(settings["OPTIONS"], lease_seconds)
        self._closed = threading.Event()
        self._idle: list[SqlStore] = []
        """A stack, so that a lone run stays on one warm connection."""
        self._permits: SimpleQueue[None] = SimpleQueue()  # one per idle store; faster than a Semaphore
        for number in range(self._size):
            connection = type(default)(settings, alias=f"runs-{id(self)}-{number}")
            connection.inc_thread_sharing()
            self._give_back(SqlStore(connection))
        # Commits several runs' events in one transaction. With two writers, one stalled connection can't stop them all.
        self.group_commit = GroupCommit(self._append_all, writers=min(self._size, 2))

    def with_store(self, work: Callable[[RunStore], Result]) -> Result:
        """Runs `work` on a borrowed store. After a database error its connection is closed, to be opened afresh."""
        store = self._borrow()
        try:
            return work(store)
        except db.Error:
            store.db.close()
            raise
        finally:
            self._give_back(store)

    def with_orm(self, work: Callable[[], Result]) -> Result:
        """Like `with_store`, for work that uses the ORM. Its queries go through the borrowed connection."""

        def borrowing(store: RunStore) -> Result:
            with store.as_default_connection():
                return work()

        return self.with_store(borrowing)

    def retry_on_db_error(self, work: Callable[[RunStore], Result]) -> Result:
        """Repeats `work` until it meets no database error or the pool is closed, so `work` must be safe to repeat."""
        is_first_failure = True
        while True:
            try:
                return self.with_store(work)
            except db.Error as error:
                if is_first_failure:
                    logger.warning("Waiting for the database: %s", error)
                is_first_failure = False
                if self._closed.wait(_RETRY_SECONDS):
                    raise

    def _append_all(self, appends: Sequence[Append]) -> set[int]:
        """Appends to several runs' logs in one commit, and returns the ids of the runs for which that succeeded."""
        try:
            return self.with_store(lambda store: store.append_all(appends))
        except (db.Error, Conflict):
            return set()  # Each run then tries by itself, and reports the error if it lasts.

    def close(self) -> None:
        self._closed.set()
        for store in [self._borrow() for _ in range(self._size)]:
            store.db.close()
            self._give_back(store)

    def _borrow(self) -> SqlStore:
        self._permits.get()
        return self._idle.pop()

    def _give_back(self, store: SqlStore) -> None:
        self._idle.append(store)
        self._permits.put(None)


def _postgres_settings(options: dict[str, object], lease_seconds: float) -> dict[str, object]:
    return {
        "OPTIONS": options | {"tcp_user_timeout": max(int(lease_seconds * 1000), 5000)},
        # A worker that stalls inside a transaction must lose its locks by the time that it loses its lease.
        "IDLE_IN_TRANSACTION_SECONDS": lease_seconds,
    }
