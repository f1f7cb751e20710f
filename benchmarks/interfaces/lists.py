"""Lists and searches in an install with 100,000 plans and 1,000,000 calls.

Ten plans go through the product. SQL then copies their rows, logs and all, under new ids, titles and dates.
"""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.interfaces.figures import Figure, answered, median_of
from tests.support.documents import call, plan

PLANS = 100_000
_FIRST_RUN = 1_000_000
_MONTH_AGO = f"{datetime.now(UTC) - timedelta(30):%F}"

_PAGES = {
    "inbox": ("approver", "/"),
    "inbox, all plans": ("approver", "/?show=all"),
    "inbox, an author's own": ("author", "/"),
    "inbox, page 100": ("approver", "/?show=all&page=100"),
    "inbox, searched for one plan": ("approver", "/?show=all&search=order+77770."),
    "inbox, by a common tool": ("approver", "/?show=all&tool=bench.note"),
    "inbox, by a rare tool": ("approver", "/?show=all&tool=bench.report"),
    "inbox, by outcome and author": ("approver", "/?show=all&outcome=halted&author=agent"),
    "run list": ("auditor", "/runs/"),
    "run list, an author's own": ("author", "/runs/"),
    "runs that need a person": ("admin", "/attention/"),
    "run search by tool and date": ("auditor", f"/runs/?tool=bench.note&until={_MONTH_AGO}"),
    "run search by person": ("auditor", "/runs/?person=approver"),
    "run search by a rare tool and a person": ("auditor", "/runs/?tool=bench.report&person=admin"),
    "API: list of plans": ("agent", "/api/plans"),
    "API: search for one plan": ("agent", "/api/plans?search=order+77770."),
}


def _chain(calls, last="bench.step"):
    nodes = {f"n{number}": call("bench.note", {"text": "Hello"}) for number in range(calls - 1)} | {"last": call(last)}
    return plan(">".join(["start", *nodes]), **nodes)


def _originals(server):
    """With 100 calls between them: eight that completed, one that halted, and one that waits for review."""
    runs = [server.start(_chain(12), by) for by in ["agent"] * 6 + ["author", "owned_agent"]]
    runs.append(server.start(_chain(4, "bench.stumble")))
    assert [each.ends()["outcome"] for each in runs] == ["completed"] * 8 + ["halted"]
    return [each.id for each in (*runs, server.submit(_chain(12)).freeze())]


def _copy(database, table, matching, **changed):
    """Adds the rows that each copy needs. `old` is an original's row, and a column changed to None is left out."""
    columns = {
        column[0]: f'old."{column[0]}"' for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description
    }
    columns = {f'"{name}"': value for name, value in (columns | changed).items() if value}
    database.execute(f"CREATE TEMPORARY TABLE originals AS SELECT * FROM {table}")
    database.execute(
        f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
        f"FROM copies JOIN originals old ON {matching} ORDER BY copies.run"
    )
    database.execute("DROP TABLE originals")


def _fill(server, originals):
    mark, now = "%s" if server.on_postgres else "?", datetime.now(UTC)
    with closing(server.database()) as database:
        runs = dict(database.execute("SELECT plan_id, id FROM runs_run"))
        if server.on_postgres:
            database.execute(
                "SET session_replication_role = replica"
            )  # checking foreign keys would be most of the load
        database.execute("BEGIN")
        database.execute(
            "CREATE TEMPORARY TABLE copies "
            "(run bigint PRIMARY KEY, id text, title text, at timestamp with time zone, of_plan text, of_run bigint)"
        )
        copies = []
        for n in range(PLANS):
            at, original = now - timedelta(minutes=5 * (PLANS - n)), originals[n % len(originals)]
            copies.append((_FIRST_RUN + n, f"copy-{n:06}", f"Order {n}.", f"{at:%F %T}", original, runs.get(original)))
        database.cursor().executemany(f"INSERT INTO copies VALUES ({', '.join([mark] * 6)})", copies)
        names = {"id": "copies.id", "family": "copies.id", "title": "copies.title"}
        dates = {"created_at": "at", "state_since": "at"}
        found_by = "copies.id || ' ' || lower(copies.title)"
        _copy(database, "plans_plan", "old.id = of_plan", **names, **dates, search_text=found_by)
        for table in ("plans_planrecord", "plans_tooluse", "audit_participant"):
            _copy(database, table, "old.plan_id = of_plan", id=None, plan_id="copies.id")
        _copy(database, "runs_run", "old.id = of_run", id="run", plan_id="copies.id", started_at="at", stopped_at="at")
        _copy(database, "runs_batch", "old.run_id = of_run", run_id="run")
        database.execute("COMMIT")
        if server.on_postgres:
            database.execute("VACUUM ANALYZE")  # as autovacuum would have, over a year


def lists(server):
    server.configure(f"[limits]\nwaiting_plans = {PLANS}")
    server.restart()
    originals = _originals(server)
    _fill(server, originals)
    server.restart()
    server.start(_chain(1, "bench.report")).ends()
    for path in ("/plans/copy-000000/", "/plans/copy-000000/run/?whole"):
        answered(server.client("auditor").get, path)
    for what, (reader, path) in _PAGES.items():
        assert re.search(r"/plans/(copy|plan)-", server.client(reader).get(path).text), f"{path} lists no plan"
        yield Figure(f"100,000 plans: {what}", median_of(5, answered, server.client(reader).get, path), 100)
