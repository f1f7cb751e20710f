"""On SQLite a process's writers queue for a turn. Whatever ends a write must pass the turn on."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import IntegrityError, OperationalError
from django.db.utils import ConnectionHandler

from plangate.site.database import database_settings


@pytest.fixture
def connect(tmp_path, django_db_blocker):
    """SQLite's own patience is nil, so a writer that does not queue fails at once."""
    settings = database_settings("", tmp_path)

    def opened(timeout=30):
        options = {"timeout": timeout, "init_command": "PRAGMA journal_mode=WAL; PRAGMA busy_timeout=0"}
        return closing(ConnectionHandler({"default": settings | {"OPTIONS": options}})["default"])

    with django_db_blocker.unblock(), opened() as first:
        run(first, "CREATE TABLE numbers (n INTEGER UNIQUE)")
        yield opened


def run(connection, sql):
    with connection.cursor() as cursor:
        return cursor.execute(sql).fetchall()


def test_many_writers_never_meet_at_sqlites_lock(connect):
    def count_up(_):
        with connect() as writer:
            for _ in range(20):
                run(writer, "BEGIN IMMEDIATE")
                ((count,),) = run(writer, "SELECT count(*) FROM numbers")
                run(writer, f"INSERT INTO numbers VALUES ({count})")
                writer.commit()

    with ThreadPoolExecutor(8) as pool, connect() as reader:
        list(pool.map(count_up, range(8)))
        assert run(reader, "SELECT count(*) FROM numbers") == [(160,)]


@pytest.mark.parametrize("ending", ["commit", "rollback", "close"])
def test_the_turn_passes_when_a_transaction_ends_and_readers_never_wait(connect, ending):
    with connect() as first, connect(timeout=0) as second:
        run(first, "BEGIN IMMEDIATE")
        assert run(second, "SELECT n FROM numbers") == []
        with pytest.raises(OperationalError, match="locked"):
            run(second, "INSERT INTO numbers VALUES (1)")
        getattr(first, ending)()
        run(second, "INSERT INTO numbers VALUES (1)")


def test_the_turn_passes_when_a_statement_fails(connect):
    with connect() as first, connect(timeout=0) as second:
        with pytest.raises(IntegrityError):
            run(first, "INSERT INTO numbers VALUES (1), (1)")
        run(second, "INSERT INTO numbers VALUES (1)")
