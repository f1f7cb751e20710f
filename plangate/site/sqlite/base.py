"""A SQLite backend whose writers queue on a lock. Left to SQLite, they would poll, with ever longer sleeps."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

_WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE", "VACUUM", "PRAGMA wal_checkpoint")
_turns: dict[str, threading.Lock] = {}
"""One for each database file. It only saves waiting: SQLite's own lock is what keeps writers apart."""


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._turn: threading.Lock | None = None
        self.execute_wrappers.append(self._in_turn)

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        # SQLite would let everyone read a new file. Its other files get the mode of this one.
        if not self.is_in_memory_db() and not (file := Path(conn_params["database"])).exists():
            file.touch(0o600)
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        return connection

    def execute_directly(self, sql: str, parameters: Sequence[int | str]) -> int:
        """Runs a statement without Django's cursor, and gives its row count."""
        if not self.connection:
            self.ensure_connection()
        with self.wrap_database_errors:
            return int(self._in_turn(self.connection.execute, sql.replace("%s", "?"), parameters).rowcount)

    def _in_turn(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        if not self._turn and sql.startswith(_WRITES):
            turn = _turns.setdefault(str(self.settings_dict["NAME"]), threading.Lock())
            if not turn.acquire(timeout=self.settings_dict["OPTIONS"]["timeout"]):
                raise OperationalError("database is locked")
            self._turn = turn
        try:
            return execute(sql, *arguments)
        finally:
            self._pass_turn()

    def _pass_turn(self) -> None:
        if self._turn and not (self.connection and self.connection.in_transaction):
            turn, self._turn = self._turn, None
            turn.release()

    def commit(self) -> None:
        super().commit()
        self._pass_turn()

    def rollback(self) -> None:
        super().rollback()
        self._pass_turn()

    def close(self) -> None:
        if self._turn:
            self.connection.rollback()
            self._pass_turn()
        super().close()
