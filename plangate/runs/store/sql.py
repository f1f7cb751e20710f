"""Stores runs' logs and leases on SQLite and PostgreSQL. It uses raw SQL, as the ORM would cost more than the commit.

A log is a list of *batches*, each a `Row` of events that committed together; `seq` is the number of its first event.
A *lease* is a worker's expiring right to execute a run: `holder` names it, and from `due_at` on the run is *due*, so
any worker may `take` it. A `Summary` is the run's current state, copied to columns of its row. `also` are further
writes for the same transaction. `RunStore`, in contract.py, specifies each public method.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, cast

from django.db import DEFAULT_DB_ALIAS, IntegrityError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from plangate.common.rows import DirectSql, prepared_cursor
from plangate.runs.core.batches import Row
from plangate.runs.store.contract import Append, Conflict, DueRun, Lease, NewLease, Summary

_ROWS_PER_READ = 250
_LARGE_ROW_BYTES = 32 * 1024
"""A row with a longer text is fetched by itself, so that a read never holds much of a log."""


class _Dialect(NamedTuple):
    """The pieces of SQL that differ between the two databases."""

    now: str  # the database's clock, in Unix seconds
    text_bytes: str  # the size of a batch's text
    insert: str  # inserts one batch, waiting while its log is locked
    lock_statement: str | None  # locks one run's log until the transaction ends
    log_is_unlocked: str  # a condition for `_insert_many_sql`, in whose VALUES list `column4` is the run's id
    for_update: str


_DIALECTS = {
    # A transaction here begins IMMEDIATE, which already shuts out every other writer.
    "sqlite": _Dialect(
        now="((julianday('now') - 2440587.5) * 86400)",
        text_bytes="length(CAST(text AS BLOB))",
        insert="INSERT INTO runs_batch (seq, text, hash, run_id) VALUES (%s, %s, %s, %s)",
        lock_statement=None,
        log_is_unlocked="TRUE",
        for_update="",
    ),
    # The advisory lock only makes writers queue. What keeps a log from forking is the primary key.
    "postgresql": _Dialect(
        now="date_part('epoch', clock_timestamp())",
        text_bytes="octet_length(text)",
        insert="INSERT INTO runs_batch (seq, text, hash, run_id) "
        "SELECT %s, %s, %s, id FROM (SELECT %s::bigint AS id) run, pg_advisory_xact_lock_shared(-id)",
        lock_statement="SELECT pg_advisory_xact_lock(-(%s::bigint))",
        log_is_unlocked="pg_try_advisory_xact_lock_shared(-column4)",
        for_update="FOR UPDATE",
    ),
}


class SqlStore:
    """Implements `RunStore`. By default it works on this thread's connection, inside its transaction."""

    def __init__(self, db: BaseDatabaseWrapper | None = None) -> None:
        self.db = db or connections[DEFAULT_DB_ALIAS]
        self._sql = _DIALECTS[self.db.vendor]
        self._cursor: CursorWrapper
        self._cursor_connection: object = self  # the connection that `_cursor` belongs to; `self` stands for none yet

    def claim(self, plan_id: str, started_by: int, at: datetime, first: Row, lease: NewLease | None = None) -> int:
        """Creates the plan's one run with its first batch, and returns the run's id."""
        with self._atomic():
            ((run_id,),) = self._execute(
                "INSERT INTO runs_run (plan_id, started_by_id, started_at, holder, due_at) "
                f"VALUES (%s, %s, %s, %s, {self._sql.now} + %s) RETURNING id",
                (plan_id, started_by, self.db.ops.adapt_datetimefield_value(at), *(lease or ("", 0))),
            ).fetchall()
            self._insert(run_id, first)
        return int(run_id)

    def append(
        self,
        run_id: int,
        row: Row,
        summary: Summary | None = None,
        lease: NewLease | None = None,
        also: Sequence[Callable[[], None]] = (),
    ) -> None:
        with self._atomic() if summary else nullcontext():
            self._insert(run_id, row)
            if summary:
                self._store_summary(run_id, summary, lease, also)

    def append_all(self, appends: Sequence[Append]) -> set[int]:
        if len(appends) == 1 and not (lone := appends[0]).summary:  # the fast path, for a lone run's usual commit
            is_appended = cast("DirectSql", self.db).execute_directly(self._insert_one_sql, (*lone.row, lone.run_id))
            return {lone.run_id} if is_appended else set()
        values = [value for each in appends for value in (*each.row, each.run_id)]
        with self._atomic():
            rows = self._execute(f"{self._insert_many_sql(len(appends))} RETURNING run_id", values).fetchall()
            appended = {run_id for (run_id,) in rows}
            for each in sorted(appends, key=attrgetter("run_id")):
                if each.summary and each.run_id in appended:
                    self._store_summary(each.run_id, each.summary, each.lease, each.also)
        return appended

    @cached_property
    def _insert_one_sql(self) -> str:
        return self._insert_many_sql(1)

    def _insert_many_sql(self, count: int) -> str:
        """A statement that inserts this many batches, except those whose `seq` is taken or whose log is locked."""
        rows = ", ".join(["(CAST(%s AS integer), %s, %s, CAST(%s AS bigint))"] * count)
        return (
            f"INSERT INTO runs_batch (seq, text, hash, run_id) SELECT * FROM (VALUES {rows}) batch "
            f"WHERE {self._sql.log_is_unlocked} ON CONFLICT DO NOTHING"
        )

    def _store_summary(
        self, run_id: int, summary: Summary, lease: NewLease | None, also: Sequence[Callable[[], None]]
    ) -> None:
        adapt, now = self.db.ops.adapt_datetimefield_value, self._sql.now
        columns = {name: adapt(it) if isinstance(it, datetime) else it for name, it in summary._asdict().items()}
        values = [columns.pop("stopped_at")]
        if summary.outcome != "running":
            timing = "stopped_at = COALESCE(stopped_at, %s), due_at = NULL, holder = ''"
        elif lease:
            timing = f"stopped_at = %s, holder = %s, due_at = {now} + %s"
            values += lease
        else:
            timing = f"stopped_at = %s, due_at = CASE WHEN holder <> '' OR due_at < {now} THEN due_at ELSE {now} END"
        assignments = ", ".join(f"{column} = %s" for column in columns)
        update = f"UPDATE runs_run SET {assignments}, {timing} WHERE id = %s"
        self._execute(update, (*columns.values(), *values, run_id))
        for write in also:
            with self.as_default_connection():
                write()

    def read(self, run_id: int, after: int = 0) -> Iterator[Row]:
        while True:
            rows = self._execute(
                f"SELECT seq, CASE WHEN {self._sql.text_bytes} <= %s THEN text END, hash FROM runs_batch "
                "WHERE run_id = %s AND seq > %s ORDER BY seq LIMIT %s",
                (_LARGE_ROW_BYTES, run_id, after, _ROWS_PER_READ),
            ).fetchall()
            for seq, text, row_hash in rows:
                yield self.read_batch(run_id, seq) if text is None else Row(seq, text, row_hash)
            if len(rows) < _ROWS_PER_READ:
                return
            after = rows[-1][0]

    def read_batch(self, run_id: int, seq: int) -> Row:
        query = "SELECT seq, text, hash FROM runs_batch WHERE run_id = %s AND seq <= %s ORDER BY seq DESC LIMIT 1"
        return Row._make(self._execute(query, (run_id, seq)).fetchall()[0])

    @contextmanager
    def lock_log(self, run_id: int) -> Iterator[None]:
        with self._atomic():
            if self._sql.lock_statement:
                self._execute(self._sql.lock_statement, (run_id,))
            yield

    @contextmanager
    def as_default_connection(self) -> Iterator[None]:
        own, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], self.db
        try:
            yield
        finally:
            connections[DEFAULT_DB_ALIAS] = own

    def seal(self, run_id: int) -> str:
        """The stored signature over the end of a stopped run's log."""
        ((seal,),) = self._execute("SELECT seal FROM runs_run WHERE id = %s", (run_id,)).fetchall()
        return str(seal)

    def lease(self, run_id: int) -> Lease:
        rows = self._execute(
            f"SELECT holder, due_at <= {self._sql.now} FROM runs_run WHERE id = %s", (run_id,)
        ).fetchall()
        return Lease(rows[0][0], bool(rows[0][1])) if rows else Lease("", False)

    def take(self, run_id: int, opening: Row, holder: str, seconds: float) -> None:
        now = self._sql.now
        with self._atomic():
            self._insert(run_id, opening)
            take = (
                f"UPDATE runs_run SET holder = %s, due_at = {now} + %s, needs_person = FALSE, stopped_at = NULL "
                f"WHERE id = %s AND due_at <= {now}"
            )
            if not self._execute(take, (holder, seconds, run_id)).rowcount:
                raise Conflict

    def flag_unreadable(self, run_id: int, at: datetime) -> None:
        self._execute(
            "UPDATE runs_run SET needs_person = TRUE, stopped_at = COALESCE(stopped_at, %s) "
            f"WHERE id = %s AND due_at <= {self._sql.now}",
            (self.db.ops.adapt_datetimefield_value(at), run_id),
        )

    def renew(self, holders: Mapping[int, str], seconds: float) -> None:
        marks = _placeholders(holders)
        # It locks the rows in the same order as `append_all` does, or the two could deadlock.
        held = f"SELECT id FROM runs_run WHERE id IN ({marks}) AND holder IN ({marks}) ORDER BY id"
        self._execute(
            f"UPDATE runs_run SET due_at = {self._sql.now} + %s WHERE id IN ({held} {self._sql.for_update})",
            (seconds, *holders, *holders.values()),
        )

    def release(self, run_id: int, holder: str) -> None:
        release = f"UPDATE runs_run SET holder = '', due_at = {self._sql.now} WHERE id = %s AND holder = %s"
        self._execute(release, (run_id, holder))

    def due(self, run_id: int | None = None) -> list[DueRun]:
        now, (only, parameters) = self._sql.now, ("", ()) if run_id is None else ("AND run.id = %s", (run_id,))
        due = (
            f"SELECT run.id, author_id, {now} - due_at FROM runs_run run JOIN plans_plan ON plans_plan.id = plan_id "
            f"WHERE due_at <= (SELECT {now}) {only} ORDER BY due_at"
        )
        return list(map(DueRun._make, self._execute(due, parameters).fetchall()))

    def newest(self, run_ids: Collection[int]) -> dict[int, int]:
        """For each run, the `seq` of its last batch."""
        newest = "SELECT id, (SELECT max(seq) FROM runs_batch WHERE run_id = runs_run.id) FROM runs_run WHERE id IN"
        return dict(self._execute(f"{newest} ({_placeholders(run_ids)})", tuple(run_ids)).fetchall())

    def _insert(self, run_id: int, row: Row) -> None:
        """Inserts a batch. Call it before updating the run's row, so that all transactions lock in the same order."""
        self._execute(self._sql.insert, (*row, run_id))

    def _atomic(self) -> transaction.Atomic:
        # A pooled connection moves between threads, and `atomic` looks it up by alias in the current thread.
        connections[self.db.alias] = self.db
        return transaction.atomic(self.db.alias, savepoint=False)

    def _execute(self, sql: str, parameters: Sequence[Any]) -> CursorWrapper:
        if self._cursor_connection is not self.db.connection:
            self._cursor = prepared_cursor(self.db)
            self._cursor_connection = self.db.connection
        try:
            self._cursor.execute(sql, parameters)
        except IntegrityError as error:
            raise Conflict from error
        return self._cursor


def _placeholders(values: Collection[object]) -> str:
    return ", ".join(["%s"] * len(values))
