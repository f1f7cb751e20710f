"""Nothing around Plangate undoes the settings that make a commit durable and keep its locks short."""

from contextlib import closing, contextmanager
from urllib.parse import quote

import psycopg
import pytest
from django.db import Error
from django.db.utils import ConnectionHandler

from plangate.runs.store import pool
from plangate.site.database import database_settings
from tests.support.programs import wait_for

OURS = {
    "synchronous_commit": "on",
    "lock_timeout": "30s",
    "jit": "off",
    "default_toast_compression": "lz4",
    "idle_in_transaction_session_timeout": "30s",
    "transaction_isolation": "read committed",
}
THEIRS = {
    "synchronous_commit": "off",
    "lock_timeout": "1ms",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_isolation": "serializable",
    "DateStyle": "German",
    "work_mem": "7MB",
}
OPTIONS = " ".join(f"-c {name}={value}" for name, value in THEIRS.items())


@pytest.fixture
def connect(tmp_path, django_db_blocker):
    with django_db_blocker.unblock():
        yield lambda url: closing(ConnectionHandler({"default": database_settings(url, tmp_path)})["default"])


def ask(connection, sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def settings_of(connection):
    return {name: ask(connection, f"SHOW {name}") for name in OURS}


@contextmanager
def in_a_transaction(connection):
    connection.set_autocommit(False)
    yield
    connection.commit()
    connection.set_autocommit(True)


def set_defaults(postgres, url, of="DATABASE"):
    with psycopg.connect(postgres.url(), autocommit=True) as owner:
        for name, value in THEIRS.items():
            owner.execute(f"ALTER {of} {url.rpartition('/')[2]} SET {name} = '{value}'")


@pytest.mark.parametrize("source", ["url", "PGOPTIONS", "DATABASE", "ROLE postgres IN DATABASE", "pooled"])
def test_our_settings_win_and_the_others_apply(request, postgres, connect, monkeypatch, source):
    url = (request.getfixturevalue("pgbouncer") if source == "pooled" else postgres).new_database()
    if source == "url":
        url += f"?options={quote(OPTIONS)}&isolation_level=4&pool=true"
    elif source == "PGOPTIONS":
        monkeypatch.setenv("PGOPTIONS", OPTIONS)
    else:
        set_defaults(postgres, url, "DATABASE" if source == "pooled" else source)

    with connect(url) as connection:
        assert settings_of(connection) == OURS
        with in_a_transaction(connection):
            assert settings_of(connection) == OURS
        assert ask(connection, "SHOW work_mem") == "7MB"
        assert ask(connection, "SELECT '2027-01-02Z'::timestamptz").isoformat() == "2027-01-02T00:00:00+00:00"
        assert connection.is_pooled == (source == "pooled")

        monkeypatch.setattr(pool, "connections", {"default": connection})
        with closing(pool.StorePool(lease_seconds=2.5)) as stores:
            found = stores.with_store(lambda store: settings_of(store.db))
            prepared = stores.with_store(lambda store: store.db.connection.prepare_threshold is not None)
        assert found == OURS | {"idle_in_transaction_session_timeout": "2500ms"}
        assert prepared == (source != "pooled")


def test_a_stricter_commit_is_kept(postgres, connect):
    with connect(f"{postgres.url()}?options={quote('-c synchronous_commit=remote_apply')}") as connection:
        assert ask(connection, "SHOW synchronous_commit") == "remote_apply"


def test_a_poolers_other_clients_get_none_of_our_settings(postgres, pgbouncer, connect):
    url = pgbouncer.new_database()
    with connect(url) as ours, psycopg.connect(url) as other:
        server = ask(ours, "SELECT pg_backend_pid()")
        assert (ask(other, "SELECT pg_backend_pid()"), ask(other, "SHOW lock_timeout")) == (server, "0")


def test_behind_a_pooler_a_stalled_transaction_loses_its_locks(pgbouncer, connect):
    url = pgbouncer.new_database()
    with connect(url) as stalled, connect(url) as other:
        stalled.settings_dict["IDLE_IN_TRANSACTION_SECONDS"] = 0.1
        stalled.set_autocommit(False)
        assert ask(stalled, "SELECT pg_try_advisory_xact_lock(1)")
        wait_for(lambda: ask(other, "SELECT pg_try_advisory_xact_lock(1)"), "the lock's release")
        with pytest.raises(Error):
            stalled.commit()


def test_behind_a_pooler_rows_are_read_in_chunks_only_inside_a_transaction(pgbouncer, connect):
    with connect(pgbouncer.new_database()) as connection:

        def open_cursors():
            with connection.chunked_cursor() as cursor:
                cursor.execute("SELECT 1")
                return ask(connection, "SELECT count(*) FROM pg_cursors")

        assert open_cursors() == 0
        with in_a_transaction(connection):
            ask(connection, "SELECT 1")
            assert open_cursors() == 1


@pytest.mark.parametrize("query", ["", f"?init_command={quote('PRAGMA synchronous=OFF')}&transaction_mode=DEFERRED"])
def test_sqlite_syncs_every_commit_down_to_the_drive(connect, tmp_path, query):
    with connect(f"sqlite:///{tmp_path}/data.sqlite3{query}") as connection:
        found = [ask(connection, f"PRAGMA {name}") for name in ("journal_mode", "synchronous", "fullfsync")]
        assert (found, connection.transaction_mode) == (["wal", 2, 1], "IMMEDIATE")
