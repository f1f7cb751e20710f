"""Database triggers that refuse every UPDATE and DELETE on a table, except those of a recorded erasure."""

from typing import Literal

from django.apps.registry import Apps
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations import RunPython

_STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER {{table}}_no_{verb} BEFORE {verb} ON {{table}} "
        "BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION plangate_append_only() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$",
        "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
        "FOR EACH STATEMENT EXECUTE FUNCTION plangate_append_only()",
    ],
}


def append_only(*tables: str) -> RunPython:
    """A migration step. SQLite drops a table's triggers when a migration rebuilds it: repeat the step after one."""

    def create_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
        for table in tables:
            for statement in _STATEMENTS[editor.connection.vendor]:
                editor.execute(statement.format(table=table), params=None)

    return RunPython(create_triggers)


def erasable(table: str, verb: Literal["update", "delete"], when: str) -> RunPython:
    """A migration step that lets one kind of change through an append-only table's triggers.

    `when` is an SQL condition on the row. It must name no table that a migration may rebuild: SQLite would refuse to.
    """
    other = "delete" if verb == "update" else "update"
    statements = {
        "sqlite": [
            f"DROP TRIGGER {table}_no_{verb}",
            f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} WHEN ({when}) IS NOT TRUE "
            f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END",
        ],
        "postgresql": [
            f"DROP TRIGGER append_only ON {table}",
            f"CREATE TRIGGER append_only BEFORE {other} OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION plangate_append_only()",
            f"CREATE FUNCTION {table}_erasure() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            f"IF {when} THEN RETURN {'NEW' if verb == 'update' else 'OLD'}; END IF; "
            f"RAISE integrity_constraint_violation USING MESSAGE = '{table} is append-only'; END $$",
            f"CREATE TRIGGER erasure BEFORE {verb} ON {table} FOR EACH ROW EXECUTE FUNCTION {table}_erasure()",
        ],
    }

    def replace_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
        for statement in statements[editor.connection.vendor]:
            editor.execute(statement, params=None)

    return RunPython(replace_triggers)
