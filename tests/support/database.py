"""Which database the tests store in, and how it is emptied between them."""

from contextlib import contextmanager

import pytest
from django.conf import settings
from django.db import connection, connections

from plangate.common.environment import home
from plangate.site.database import database_settings
from tests.support.programs import NotInstalled, Postgres, Redis


def _running(program):
    try:
        with program() as server:
            yield server
    except NotInstalled as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    yield from _running(Postgres)


@pytest.fixture
def redis():
    yield from _running(Redis)


@pytest.fixture(scope="session")
def on_postgres(request):
    return request.config.getoption("--database") == "postgres"


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, on_postgres):
    if on_postgres:
        settings.DATABASES["default"].update(database_settings(request.getfixturevalue("postgres").url(), home()))
        settings.DATABASES["default"]["TEST"] = connections.configure_settings({"default": {}})["default"]["TEST"]
        del connections["default"]
    else:
        # A file, as in production: threads and WAL behave differently in memory.
        settings.DATABASES["default"]["TEST"]["NAME"] = str(home() / "tests.sqlite3")


@contextmanager
def logs_unprotected():
    """Lifts the append-only triggers, as someone who owns the database could."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            lift, restore = ["SET session_replication_role = replica"], ["RESET session_replication_role"]
        else:
            triggers = cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
            lift, restore = [f"DROP TRIGGER {name}" for name, _ in triggers], [sql for _, sql in triggers]
        for statement in lift:
            cursor.execute(statement)
        try:
            yield
        finally:
            for statement in restore:
                cursor.execute(statement)


def empty_tables():
    with logs_unprotected(), connection.constraint_checks_disabled(), connection.cursor() as cursor:
        for table in [*connection.introspection.django_table_names(only_existing=True), "plangate_cache"]:
            cursor.execute(f"DELETE FROM {table}")


@pytest.fixture
def db(django_db_setup, django_db_blocker):
    """Every test really commits, because workers and racing threads read through connections of their own."""
    with django_db_blocker.unblock():
        yield
        empty_tables()
        connection.close()
