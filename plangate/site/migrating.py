"""Bringing the tables up to date, safely even when several processes start at once."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.core.files import locks
from django.db import Error, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from plangate.common.errors import Refusal

_ADVISORY_LOCK = int.from_bytes(b"plangate")
NO_TIME_LIMITS = (
    "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
)
"""For a PostgreSQL transaction whose length depends on the size of the install."""


def migrate() -> None:
    with explaining_database_errors(), one_process_at_a_time():
        apply_migrations()


def apply_migrations(only: Collection[tuple[str, str]] | None = None) -> None:
    executor = MigrationExecutor(connection, _check_deferred_constraints)
    refuse_unknown(executor.loader.applied_migrations, "this database")
    newest = executor.loader.graph.leaf_nodes()
    steps = executor.migration_plan(newest)
    if wanted := [(step, back) for step, back in steps if only is None or (step.app_label, step.name) in only]:
        executor.migrate(newest, wanted)


def _check_deferred_constraints(progress: str, *details: object) -> None:
    """Checks constraints after each migration. PostgreSQL alters no table while such checks are pending."""
    if progress == "apply_success" and connection.vendor == "postgresql":
        connection.check_constraints()


def refuse_unknown(migrations: Collection[tuple[str, str]], what: str) -> None:
    known = MigrationLoader(None).disk_migrations
    if unknown := [step for step in migrations if step not in known]:
        message = f"A newer Plangate, or another program, made {what}: it has the migration {'.'.join(unknown[0])}."
        raise Refusal("unavailable", message, "Upgrade Plangate, and give it a database of its own.")


@contextmanager
def explaining_database_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        cause = str(error).strip().splitlines()[0]
        message = f"The database {connection.settings_dict['NAME']} can't be used: {cause}"
        raise Refusal("unavailable", message, "Check DATABASE_URL, and that the database is running.") from None


@contextmanager
def one_process_at_a_time() -> Iterator[None]:
    with closing(connection):
        if connection.vendor == "postgresql":
            # The lock ends with the transaction. A session's lock would stay on a pooler's server connection.
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(NO_TIME_LIMITS)
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
                yield
        else:
            with Path(f"{connection.settings_dict['NAME']}.lock").open("w") as lock:
                locks.lock(lock, locks.LOCK_EX)
                yield
