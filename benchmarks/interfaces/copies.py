"""Fills an install quickly: SQL copies the rows of plans that went through the product, logs and all."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

_FIRST_RUN = 1_000_000
"""Far beyond the ids that the product gives to runs meanwhile."""


def _copy(database, table, column, original, **changed):
    """Adds the rows that each copy needs: those whose `column` is its `original`. A column set to None is left out."""
    columns = {each[0]: f'old."{each[0]}"' for each in database.execute(f"SELECT * FROM {table} LIMIT 0").description}
    columns = {f'"{name}"': value for name, value in (columns | changed).items() if value}
    database.execute(
        f"CREATE TEMPORARY TABLE originals AS SELECT * FROM {table} WHERE {column} IN (SELECT {original} FROM copies)"
    )
    database.execute(
        f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
        f"FROM copies JOIN originals old ON old.{column} = {original} ORDER BY copies.run"
    )
    database.execute("DROP TABLE originals")


def copy_plans(server, originals, count, prefix):
    """Makes that many copies of these plans and their runs, under new ids, titles and dates."""
    mark, now = "%s" if server.on_postgres else "?", datetime.now(UTC)
    with closing(server.database()) as database:
        runs = dict(database.execute("SELECT plan_id, id FROM runs_run"))
        first_run = max(_FIRST_RUN, *runs.values()) + 1
        if server.on_postgres:
            # Checking foreign keys would be most of the load.
            database.execute("SET session_replication_role = replica")
        database.execute("BEGIN" if server.on_postgres else "BEGIN IMMEDIATE")
        database.execute(
            "CREATE TEMPORARY TABLE copies "
            "(run bigint PRIMARY KEY, id text, title text, at timestamp with time zone, of_plan text, of_run bigint)"
        )
        copies = []
        for n in range(count):
            at, original = now - timedelta(minutes=5 * (count - n)), originals[n % len(originals)]
            copies.append(
                (first_run + n, f"{prefix}-{n:06}", f"Order {n}.", f"{at:%F %T}", original, runs.get(original))
            )
        database.cursor().executemany(f"INSERT INTO copies VALUES ({', '.join([mark] * 6)})", copies)
        names = {"id": "copies.id", "family": "copies.id", "title": "copies.title"}
        dates = {"created_at": "at", "state_since": "at"}
        found_by = "copies.id || ' ' || lower(copies.title)"
        _copy(database, "plans_plan", "id", "of_plan", **names, **dates, search_text=found_by)
        for table in ("plans_planrecord", "plans_tooluse", "audit_participant"):
            _copy(database, table, "plan_id", "of_plan", id=None, plan_id="copies.id")
        _copy(database, "plans_restriction", "family", "of_plan", id=None, family="copies.id")
        times = {"started_at": "at", "stopped_at": "CASE WHEN old.stopped_at IS NOT NULL THEN at END"}
        _copy(database, "runs_run", "id", "of_run", id="run", plan_id="copies.id", **times)
        _copy(database, "runs_batch", "run_id", "of_run", run_id="run")
        database.execute("COMMIT")
        if server.on_postgres:
            database.execute("VACUUM ANALYZE")  # as autovacuum would have by then
