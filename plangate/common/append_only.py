"""Database triggers that refuse every UPDATE and DELETE on a table."""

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
