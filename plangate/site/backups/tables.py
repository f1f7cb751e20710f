"""Rows as JSON Lines that suit either database: a line of column names, then a line for each row."""

from collections.abc import Iterable
from typing import IO

from django.core.management.color import no_style
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from plangate.common import jsontext
from plangate.common.limits import MIB

# Django's own bookkeeping, and sessions: everyone signs in again after a restore.
_APPS_LEFT_OUT = ("auth", "contenttypes", "sessions")


def models_at(migrations: Iterable[tuple[str, str]]) -> list[type[Model]]:
    state = MigrationLoader(None).project_state(list(migrations))
    models = state.apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.app_label not in _APPS_LEFT_OUT]


def entry_name(model: type[Model]) -> str:
    return f"tables/{model._meta.db_table}.jsonl"


def write_rows(model: type[Model], output: IO[bytes]) -> int:
    names = [field.attname for field in model._meta.concrete_fields]
    output.write(jsontext.encode(names) + b"\n")
    count = 0
    for row in model._base_manager.values_list(*names).iterator(chunk_size=100):
        output.write(jsontext.encode(row) + b"\n")
        count += 1
    return count


def load_rows(model: type[Model], lines: IO[bytes]) -> int:
    """Inserts a table's rows, and counts them. It uses plain SQL, since the ORM would reset `auto_now` columns."""
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields = [by_name[name] for name in jsontext.decode(next(lines))]
    quoted = connection.ops.quote_name
    columns, blanks = ", ".join(quoted(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
    insert = f"INSERT INTO {quoted(model._meta.db_table)} ({columns}) VALUES ({blanks})"
    count = 0
    with connection.cursor() as cursor:
        while batch := lines.readlines(MIB):
            rows = (zip(fields, jsontext.decode(line), strict=True) for line in batch)
            values = [[field.get_db_prep_save(field.to_python(cell), cursor.db) for field, cell in row] for row in rows]
            cursor.executemany(insert, values)
            count += len(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
            cursor.execute(statement)
    return count
