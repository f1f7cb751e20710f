"""Whole installs behind a real PgBouncer in transaction mode, which has three server connections for all of them."""

import psycopg

from tests.support.documents import plan, send, store
from tests.support.install import RemotePlan, sign_in
from tests.support.programs import wait_for
from tests.support.seed import PASSWORD


def advisory_locks(postgres, url):
    """Whether each one in that database is granted."""
    ours = "SELECT granted FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
    with psycopg.connect(postgres.url()) as owner:
        return [granted for (granted,) in owner.execute(f"{ours} AND datname = %s", [url.rpartition("/")[2]])]


def test_a_process_killed_while_it_migrates_leaves_no_lock_and_no_table(install, postgres, pgbouncer):
    url = pgbouncer.new_database()
    team = install(empty=True, DATABASE_URL=url)
    with psycopg.connect(postgres.url(url.rpartition("/")[2])) as obstacle:
        obstacle.execute("CREATE TABLE runs_batch ()")  # until this is rolled back, a migration waits half-way
        doomed = team.spawn("worker")
        waits = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        wait_for(lambda: obstacle.execute(waits).rowcount, "the migration reaching that table", 90)
        assert obstacle.execute("SELECT to_regclass('accounts_account')").fetchone() == (None,)
        others = [team.spawn("worker"), team.spawn("worker")]
        wait_for(lambda: sorted(advisory_locks(postgres, url)) == [False, False, True], "the others queueing", 90)
        doomed.kill()
        obstacle.rollback()
    for process in others:
        process.says("The worker is ready")
    assert advisory_locks(postgres, url) == []


def test_runs_takeovers_aborts_and_backups(install, pgbouncer, tmp_path):
    team = install(empty=True, DATABASE_URL=pgbouncer.new_database()).seeded()
    doomed = team.spawn("worker")
    web = team.web()
    chain = plan(">".join(["start", *(f"step{number}" for number in range(20))]))
    chains = [team.start(chain) for _ in range(4)]
    assert [(run.ends()["outcome"], len(run.invocations())) for run in chains] == [("completed", 20)] * 4

    aborted = team.start(plan("start>sync>pay", sync=store(gate="never"), pay=send())).reaches("sync")
    orphan = team.start(plan("start>sync>pay", sync=store(gate="held"), pay=send())).reaches("sync")
    assert aborted.post("run/abort").is_success
    doomed.kill()
    team.open_gate("held")
    heir = team.worker()
    assert (aborted.ends()["outcome"], orphan.ends()["outcome"]) == ("aborted", "completed")
    assert [call["node"] for call in orphan.invocations()] == ["sync", "sync", "pay"]

    pgbouncer.crash()
    pgbouncer.start()
    assert team.start(plan("start>pay", pay=send())).ends()["outcome"] == "completed"

    team.command("backup", tmp_path / "backup.zip")
    assert not [process.output for process in (web, doomed, heir) if "Traceback" in process.output]
    copy = install(empty=True, DATABASE_URL=pgbouncer.new_database())
    copy.command("restore", tmp_path / "backup.zip")
    copy.web()
    copy.credentials = team.credentials
    copy.client("auditor").cookies.clear()
    sign_in(copy.client("auditor"), "auditor", PASSWORD)
    assert RemotePlan(copy, orphan.id).events() == orphan.events()
