"""Bringing the tables up to date, safely even when several processes start at once."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.core.files import locks
from django.core.management import call_command
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from plangate.common.errors import Refusal

_ADVISORY_LOCK = int.from_bytes(b"plangate")


def migrate() -> None:
    try:
        with _one_process_at_a_time():
            executor = MigrationExecutor(connection)
            _refuse_newer_data(executor)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, skip_checks=True)
    except Error as error:
        cause = str(error).strip().splitlines()[0]
        message = f"The database {connection.settings_dict['NAME']} can't be used: {cause}"
        raise Refusal("unavailable", message, "Check DATABASE_URL, and that the database is running.") from None


@contextmanager
def _one_process_at_a_time() -> Iterator[None]:
    with closing(connection):
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SET lock_timeout = 0")
                cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
            yield
        else:
            database = Path(connection.settings_dict["NAME"])
            with Path(f"{database}.lock").open("w") as lock:
                locks.lock(lock, locks.LOCK_EX)
                # SQLite gives its other files the mode of this one.
                if not database.exists():
                    database.touch(0o600)
                yield


def _refuse_newer_data(executor: MigrationExecutor) -> None:
    known = executor.loader.disk_migrations
    apps = {app for app, _ in known}
    if unknown := [step for step in executor.loader.applied_migrations if step[0] in apps and step not in known]:
        message = f"A newer Plangate has migrated this database ({'.'.join(unknown[0])})."
        raise Refusal("unavailable", message, "Upgrade Plangate, or restore a backup that this version made.")
