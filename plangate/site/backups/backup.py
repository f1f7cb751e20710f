"""Taking a backup, while the install goes on running."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from plangate.common import config, jsontext
from plangate.common.environment import home
from plangate.common.errors import Refusal
from plangate.common.files import new_private_file
from plangate.site.backups import tables
from plangate.site.backups.manifest import MANIFEST, Manifest
from plangate.site.migrating import NO_TIME_LIMITS, explaining_database_errors, refuse_unknown

_BEGIN_SNAPSHOT = {
    "sqlite": "BEGIN DEFERRED",
    "postgresql": f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {NO_TIME_LIMITS}",
}
_KEPT = (config.FILE_PATTERN, "keys/*", "artifacts/**/*")


def back_up(path: Path) -> Manifest:
    """Writes a backup to `path`. It migrates nothing, so that it can be the step before an upgrade."""
    try:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, "it exists already")
        with (
            new_private_file(path) as output,
            ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
        ):
            with explaining_database_errors(), _snapshot():
                manifest = _write_tables(archive)
            # After the rows: an artifact is stored before the event that names it, so none of theirs is missed.
            _write_files(archive)
            archive.writestr(MANIFEST, jsontext.encode(manifest))
    except OSError as error:
        message = f"The backup {path} was not written: {error.strerror}."
        raise Refusal("unavailable", message, "Name a new file, in a folder that has room for it.") from None
    return manifest


@contextmanager
def _snapshot() -> Iterator[None]:
    """A transaction that reads every table as of one instant. On SQLite, `atomic` would keep the writers out."""
    with connection.cursor() as cursor:
        cursor.execute(_BEGIN_SNAPSHOT[connection.vendor])
    try:
        yield
    finally:
        connection.close()


def _write_tables(archive: ZipFile) -> Manifest:
    taken_at, migrations = timezone.now(), sorted(MigrationLoader(connection).applied_migrations)
    if not migrations:
        raise Refusal("not_found", "This install holds no data.", "Check PLANGATE_HOME and DATABASE_URL.")
    refuse_unknown(migrations, "this database")
    rows = {}
    for model in tables.models_at(migrations):
        with archive.open(tables.entry_name(model), "w", force_zip64=True) as entry:
            rows[model._meta.db_table] = tables.write_rows(model, entry)
    return Manifest("plangate-backup/1", taken_at, migrations, rows)


def _write_files(archive: ZipFile) -> None:
    for pattern in _KEPT:
        for file in filter(Path.is_file, home().glob(pattern)):
            with suppress(FileNotFoundError):  # a file that was still being written, and has its real name now
                archive.write(file, f"home/{file.relative_to(home()).as_posix()}")
