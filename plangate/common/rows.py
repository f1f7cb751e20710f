"""Runs SQL written by hand, for the few queries that nearly every request makes. The ORM would cost more than they."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, Model

Instance = TypeVar("Instance", bound=Model)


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
    """Like `model.objects.raw`, for a query that selects `columns_of(model)`."""
    connection = connections[DEFAULT_DB_ALIAS]
    with prepared_cursor(connection) as cursor:
        cursor.execute(sql, parameters)
        rows = [list(row) for row in cursor.fetchall()]
    names, converters = _layout(model)
    for row in rows:
        for index, convert, column in converters:
            row[index] = convert(row[index], column, connection)
    return [model.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]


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
