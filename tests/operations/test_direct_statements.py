"""The statement that commits a lone step goes straight through libpq, and must fail as loudly as any other."""

import psycopg
import pytest
from django.db import Error

from tests.operations.test_keep_database_settings import ask, connect  # noqa: F401

INSERT = "INSERT INTO notes VALUES (%s, %s) ON CONFLICT DO NOTHING"


@pytest.fixture
def notes(postgres, connect):  # noqa: F811
    with connect(postgres.new_database()) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE authors (id integer PRIMARY KEY); INSERT INTO authors VALUES (1), (2), (3)")
        cursor.execute("CREATE TABLE notes (author integer UNIQUE REFERENCES authors INITIALLY DEFERRED, text text)")
        yield connection


def test_a_direct_statement_outlives_a_rollback_and_takes_any_text(notes):
    text = "'%s $1 \U0001f9fe" * 500_000
    assert [notes.execute_directly(INSERT, (1, "first")) for _ in range(2)] == [1, 0]
    with notes.connection.transaction(force_rollback=True):
        psycopg.Cursor(notes.connection).execute("SELECT 1", prepare=True)
    assert ask(notes, "SELECT count(*) FROM pg_prepared_statements") == 0
    assert notes.execute_directly(INSERT, (2, text)) == 1
    assert ask(notes, "SELECT text FROM notes WHERE author = 2") == text


def test_a_direct_statement_whose_commit_fails_is_an_error(notes):
    with pytest.raises(Error, match="notes_author_fkey"):
        notes.execute_directly(INSERT, (4, "of nobody"))
    assert notes.execute_directly(INSERT, (1, "next")) == 1


def test_a_direct_statement_on_a_lost_connection_is_an_error(notes, postgres):
    notes.execute_directly(INSERT, (1, "first"))
    with psycopg.connect(postgres.url()) as other:
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [notes.connection.info.backend_pid])
    with pytest.raises(Error):
        notes.execute_directly(INSERT, (2, "lost"))
    notes.close()
    assert [notes.execute_directly(INSERT, (author, "again")) for author in (1, 2, 3)] == [0, 1, 1]
