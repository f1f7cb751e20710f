"""Applies the settings that Plangate relies on, over any from the URL, PGOPTIONS, the role or the database.

A direct connection gets them once. A pooler such as PgBouncer may give each transaction another server connection,
so there each transaction gets them, and nothing is left behind on the server: no setting, statement or cursor.
"""

import select
import time
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import psycopg
from django.db import DatabaseError
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper
from psycopg import generators
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus

from plangate.common.busy_polling import BusyPoller

_ABOUT_THE_SERVER = """SELECT pg_backend_pid(), current_setting('synchronous_commit'), 'lz4' = ANY(enumvals)
    FROM pg_settings WHERE name = 'default_toast_compression'"""
_NO_SUCH_STATEMENT = b"26000"
_quick_commits = BusyPoller(400e-6)


class DatabaseWrapper(base.DatabaseWrapper):
    is_pooled = False
    _checked_at = 0.0

    def get_new_connection(self, conn_params: dict[str, Any]) -> psycopg.Connection[Any]:
        connection: psycopg.Connection[Any] = super().get_new_connection(conn_params)
        connection.autocommit = True
        self._statement_names: dict[str, bytes] = {}
        ((server_pid, synchronous_commit, has_lz4),) = connection.execute(_ABOUT_THE_SERVER, prepare=False).fetchall()
        # A pooler has no one server process to name when a client connects, so it makes a number up.
        self.is_pooled = server_pid != connection.info.backend_pid
        # psycopg reads a time with a zone in no other style. PgBouncer keeps this one for each of its clients.
        if not (connection.info.parameter_status("DateStyle") or "").startswith("ISO"):
            connection.execute("SET DateStyle = ISO")
        settings = {
            "synchronous_commit": "remote_apply" if synchronous_commit == "remote_apply" else "on",  # on, or stricter
            "lock_timeout": "30s",
            "jit": "off",  # Compiling a list's query takes longer than running it.
            "default_toast_compression": "lz4" if has_lz4 else "pglz",  # lz4 is several times quicker.
            "idle_in_transaction_session_timeout": f"{self.settings_dict['IDLE_IN_TRANSACTION_SECONDS']}s",
        }
        # A change locks its row and then reads, which shows what the last holder wrote only at this isolation level.
        if self.is_pooled:
            preamble = _set("LOCAL", settings | {"transaction_isolation": "read committed"})
            connection.cursor_factory = partial(_PooledCursor, preamble=preamble)  # type: ignore[assignment]
            connection.prepare_threshold = None
        else:
            connection.prepare_threshold = 1  # Django's own cursors fill in their values, and are never prepared.
            connection.execute(_set("SESSION", settings | {"default_transaction_isolation": "read committed"}).encode())
        return connection

    def prepared_cursor(self) -> CursorWrapper:
        """See `common.rows`. Behind a pooler it is an ordinary cursor."""
        self.close_if_health_check_failed()
        self.ensure_connection()
        if self.is_pooled:
            return self.cursor()
        with self.wrap_database_errors:
            cursor: Any = psycopg.Cursor(self.connection)
        return self.make_debug_cursor(cursor) if self.queries_logged else self.make_cursor(cursor)

    def execute_directly(self, sql: str, parameters: Sequence[int | str]) -> int:
        """Runs a statement straight through libpq, and gives its row count. A cursor adds a quarter to a commit."""
        if not self.connection or self.is_pooled or self.in_atomic_block:
            with self.prepared_cursor() as cursor:
                cursor.execute(sql, parameters)
                return int(cursor.rowcount)
        pgconn = self.connection.pgconn
        with self.wrap_database_errors:
            name = self._statement_names.get(sql) or self._prepare(sql, len(parameters))
            pgconn.send_query_prepared(name, [str(value).encode() for value in parameters])
            _quick_commits.wait(pgconn.socket)
            result = self.connection.wait(generators.execute(pgconn))[-1]  # A failed commit adds a second result.
        if result.status == ExecStatus.COMMAND_OK:
            return int(result.command_tuples)
        if result.error_field(DiagnosticField.SQLSTATE) == _NO_SUCH_STATEMENT:
            del self._statement_names[sql]  # psycopg drops all prepared statements after a rollback.
            return self.execute_directly(sql, parameters)
        raise DatabaseError(result.get_error_message())

    def _prepare(self, sql: str, parameter_count: int) -> bytes:
        name = b"plangate_%x" % zlib.crc32(sql.encode())
        numbered = sql % tuple(f"${number + 1}" for number in range(parameter_count))
        result = self.connection.pgconn.prepare(name, numbered.encode())
        if result.status != ExecStatus.COMMAND_OK:
            raise DatabaseError(result.get_error_message())
        self._statement_names[sql] = name
        return name

    def is_usable(self) -> bool:
        """Each request asks. A connection that was just in use, and that the server has not closed, saves the trip."""
        now, checked_at = time.monotonic(), self._checked_at
        if self.connection and not self.connection.closed and now < checked_at + 1 and not self.errors_occurred:
            has_news = select.poll()
            has_news.register(self.connection.fileno(), select.POLLIN)
            if not has_news.poll(0):
                return True
        self._checked_at = now
        return super().is_usable()

    def chunked_cursor(self) -> CursorWrapper:
        self.ensure_connection()
        return self.cursor() if self.is_pooled and _is_idle(self.connection) else super().chunked_cursor()


class _PooledCursor(psycopg.ClientCursor[Any]):
    """Sends the settings in one message with a transaction's first statement, which costs no round trip."""

    def __init__(self, *args: Any, preamble: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._preamble = preamble

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        if not _is_idle(self.connection):
            return super().execute(query, params, **options)
        super().execute(self._preamble + query, params, **options)
        while self.nextset():  # past the results of the settings
            pass
        return self

    def executemany(self, query: Any, params_seq: Iterable[Any], **options: Any) -> None:
        if _is_idle(self.connection):
            raise psycopg.NotSupportedError("Behind a pooler, executemany can't be a transaction's first statement.")
        super().executemany(query, params_seq, **options)


def _set(scope: str, settings: dict[str, str]) -> str:
    return "".join(f"SET {scope} {name} = '{value}'; " for name, value in settings.items())


def _is_idle(connection: psycopg.Connection[Any]) -> bool:
    return connection.info.transaction_status == TransactionStatus.IDLE
