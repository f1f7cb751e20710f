"""Runs SQL written by hand, for the few queries that nearly every request makes. The ORM would cost more than they."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Protocol, TypeVar, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, ForeignKey, Model

Instance = TypeVar("Instance", bound=Model)


class DirectSql(Protocol):
    """What both of Plangate's database backends add to Django's."""

    def execute_directly(self, sql: str, parameters: Sequence[int | str]) -> int:
        """Runs a statement without a cursor, and gives its row count."""


def prepared_cursor(connection: BaseDatabaseWrapper | None = None) -> CursorWrapper:
    """A cursor whose statements the database plans only once. SQLite's always are."""
    connection = connection or connections[DEFAULT_DB_ALIAS]
    cursor: CursorWrapper = getattr(connection, "prepared_cursor", connection.cursor)()
    return cursor


@cache
def columns_of(model: type[Model], alias: str = "") -> str:
    """The model's columns for a SELECT. With `*`, a later migration would break the prepared statement."""
    return ", ".join(f'{alias or model._meta.db_table}."{field.column}"' for field in model._meta.concrete_fields)


def read_rows(model: type[Instance], sql: str, parameters: Sequence[Any]) -> list[Instance]:
    """Like `model.objects.raw`, for a statement that gives `columns_of(model)`."""
    connection = connections[DEFAULT_DB_ALIAS]
    with prepared_cursor(connection) as cursor:
        cursor.execute(sql, [_as_parameter(value, connection) for value in parameters])
        rows = [list(row) for row in cursor.fetchall()]
    names, converters = _layout(model)
    for row in rows:
        for index, convert, column in converters:
            row[index] = convert(row[index], column, connection)
    return [model.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]


def rows_where(model: type[Instance], condition: str, *parameters: Any) -> list[Instance]:
    """The model's rows that meet an SQL condition, which may end in an ORDER BY."""
    return read_rows(model, f"SELECT {columns_of(model)} FROM {model._meta.db_table} WHERE {condition}", parameters)


def row_where(model: type[Instance], condition: str, *parameters: Any) -> Instance | None:
    return next(iter(rows_where(model, condition, *parameters)), None)


def load_related(row: Model, name: str) -> None:
    """Fetches the row that a foreign key points to, and caches it on `row` as Django's lazy loading would."""
    field = cast("ForeignKey[Any, Any]", row._meta.get_field(name))
    if not field.is_cached(row) and (key := getattr(row, field.attname)):
        setattr(row, name, row_where(field.related_model, "id = %s", key))


def copy_columns(source: Instance, target: Instance) -> None:
    """Leaves `target` as `refresh_from_db` would, given a newer reading of its row."""
    vars(target).update({name: getattr(source, name) for name in _layout(type(source))[0]}, _state=source._state)
    vars(target).pop("_prefetched_objects_cache", None)


def insert_row(row: Instance) -> Instance:
    """Like `row.save(force_insert=True)`, with no signals. It leaves out the fields that the database fills in."""
    meta, connection = row._meta, connections[DEFAULT_DB_ALIAS]
    given = [(field, getattr(row, field.attname)) for field in meta.concrete_fields]
    values = {
        f'"{field.column}"': field.get_db_prep_save(value, connection)
        for field, value in given
        if not (isinstance(value, Expression) or (field.primary_key and value is None))
    }
    into = f"{meta.db_table} ({', '.join(values)}) VALUES ({', '.join(['%s'] * len(values))})"
    with prepared_cursor(connection) as cursor:
        cursor.execute(f'INSERT INTO {into} RETURNING "{meta.pk.column}"', list(values.values()))
        ((row.pk,),) = cursor.fetchall()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update_row(row: Model, *names: str, unless_set: str = "") -> None:
    """Like `row.save(update_fields=names)`, with no signals. With `unless_set`, only while that column is null."""
    meta, connection = row._meta, connections[DEFAULT_DB_ALIAS]
    fields = [field for field in meta.concrete_fields if field.name in names]
    values = [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    condition = f'"{meta.pk.column}" = %s' + (f' AND "{unless_set}" IS NULL' if unless_set else "")
    with prepared_cursor(connection) as cursor:
        cursor.execute(f"UPDATE {meta.db_table} SET {changes} WHERE {condition}", [*values, row.pk])


def _as_parameter(value: object, connection: BaseDatabaseWrapper) -> Any:
    return connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value


@cache
def _layout(model: type[Model]) -> tuple[list[str], list[tuple[int, Callable[..., Any], Any]]]:
    """The names of the model's fields, and what converts a value from the database, by its place in a row."""
    connection, fields = connections[DEFAULT_DB_ALIAS], model._meta.concrete_fields
    converters = [
        (index, convert, column)
        for index, column in enumerate(field.get_col(model._meta.db_table) for field in fields)
        for convert in (*connection.ops.get_db_converters(column), *column.get_db_converters(connection))
    ]
    return [field.attname for field in fields], converters
