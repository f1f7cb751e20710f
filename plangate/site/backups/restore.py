"""Restoring a backup into an empty install: all of it, or nothing."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import msgspec
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from plangate.common import config
from plangate.common.environment import home
from plangate.common.errors import Refusal
from plangate.common.files import new_private_file
from plangate.notices import outbox
from plangate.plans.lifecycle import withdraw_approvals
from plangate.plans.models import Plan, State
from plangate.runs.control import stop_after_restore
from plangate.runs.models import IS_OVER, Run
from plangate.site.backups import tables
from plangate.site.backups.manifest import MANIFEST, Manifest
from plangate.site.migrating import apply_migrations, explaining_database_errors, one_process_at_a_time, refuse_unknown

_SIGNING_KEY = "keys/signing.pem"


@dataclass(frozen=True, slots=True)
class Restored:
    manifest: Manifest
    runs_held: int
    approvals_withdrawn: int
    routines_ended: int
    instances_cancelled: int
    deliveries_held: int
    kept_own_config: bool


def restore(path: Path) -> Restored:
    with _opened(path) as archive, explaining_database_errors(), ExitStack() as undo:
        with one_process_at_a_time():
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            refuse_unknown(manifest.migrations, "this backup")
            _require_empty(archive, manifest)
            kept_own_config = _differs(archive, "plangate.toml")
            _extract_files(archive, undo)
            config.forget()
            # One transaction, so that no process ever sees a restored run that is not yet held.
            with connection.constraint_checks_disabled(), transaction.atomic():
                _load_tables(archive, manifest)
                restored = _hold_everything(manifest, kept_own_config)
        undo.pop_all()
    return restored


def _hold_everything(manifest: Manifest, kept_own_config: bool) -> Restored:
    deliveries = outbox.hold_after_restore()  # First, since the rest adds some that are to be sent.
    routines = Plan.objects.filter(is_routine=True, state=State.EXECUTABLE).count()
    instances = Run.objects.exclude(plan__routine=None).exclude(IS_OVER).count()
    # Ending a routine cancels the instances that have just been held.
    runs, approvals = stop_after_restore(), withdraw_approvals()
    held = max(runs - instances, 0)
    return Restored(manifest, held, approvals - routines, routines, instances, deliveries, kept_own_config)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, KeyError, msgspec.DecodeError) as error:
        message = f"{path} is damaged, or is no Plangate backup ({error.args[0]}). Nothing was restored."
        raise Refusal("invalid_request", message, "Use a file that `plangate backup` wrote.") from None
    except OSError as error:
        message = f"{error.filename or path}: {error.strerror}. Nothing was restored."
        raise Refusal("unavailable", message, "Check the path, and that PLANGATE_HOME has room.") from None


def _require_empty(archive: ZipFile, manifest: Manifest) -> None:
    fix = "Restore into a new PLANGATE_HOME and, on PostgreSQL, a new database."
    applied = set(MigrationLoader(connection).applied_migrations)
    if not applied.issubset(manifest.migrations):
        raise Refusal("not_empty", "This database has newer tables than the backup.", fix)
    if applied and any(model._base_manager.exists() for model in tables.models_at(applied)):
        raise Refusal("not_empty", "This install already holds data, and a restore replaces none.", fix)
    if _differs(archive, _SIGNING_KEY):
        raise Refusal("not_empty", f"{home()} holds the signing key of another install.", fix)


def _differs(archive: ZipFile, name: str) -> bool:
    here, entry = home() / name, f"home/{name}"
    return here.exists() and entry in archive.namelist() and here.read_bytes() != archive.read(entry)


def _extract_files(archive: ZipFile, undo: ExitStack) -> None:
    """Adds the files that the home lacks. It replaces none, so an install can move to PostgreSQL and keep its home."""
    for name in archive.namelist():
        if not name.startswith("home/"):
            continue
        relative = Path(name.removeprefix("home/"))
        if relative.is_absolute() or ".." in relative.parts:
            raise BadZipFile(f"{name!a} lies outside the home")
        if not (target := home() / relative).exists():
            with archive.open(name) as source, new_private_file(target) as output:
                shutil.copyfileobj(source, output)
            undo.callback(target.unlink)


def _load_tables(archive: ZipFile, manifest: Manifest) -> None:
    """Builds the tables as they were when the backup was taken, fills them, and then brings them up to date."""
    apply_migrations(manifest.migrations)
    for model in tables.models_at(manifest.migrations):
        with archive.open(tables.entry_name(model)) as lines:
            if tables.load_rows(model, lines) != manifest.rows[model._meta.db_table]:
                raise BadZipFile(f"rows of {model._meta.db_table} are missing")
    connection.check_constraints()
    apply_migrations()
