"""What runs cost while they wait, and how soon they go on when many fall due together.

They are copies of one run, so a worker compiles their plan only once.
"""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.interfaces.copies import copy_plans
from benchmarks.interfaces.figures import Figure, Gauge
from tests.support.documents import call, plan
from tests.support.programs import wait_for

_IDLE_SECONDS = 10
_LEAD_SECONDS = 12
"""How long the runs that fall due together wait. Copying them must take less."""


def _asleep(server, **wait):
    run = server.start(plan("start>nap>after", nap={"kind": "wait", **wait}, after=call("bench.step")))
    wait_for(lambda: run.get("/run")["waiting"], "its wait")
    return run


def _at_rest(server):
    """The megabytes and the percent of a core that a fresh server takes."""
    gauge = Gauge(server.restart())
    time.sleep(1)
    before = gauge.cpu_seconds
    time.sleep(_IDLE_SECONDS)
    return gauge.peak_megabytes, (gauge.cpu_seconds - before) / _IDLE_SECONDS * 100


def waiting_runs(server, count=100_000, due=1000):
    empty, _ = _at_rest(server)
    copy_plans(server, [_asleep(server, seconds=86_400).id], count - 1, "asleep")
    megabytes, percent = _at_rest(server)
    yield Figure(f"{count:,} waiting runs: memory added", megabytes - empty, 20, "MB")
    yield Figure(f"{count:,} waiting runs: the whole server's share of a core", percent, 2, "%")

    due_at = datetime.now(UTC) + timedelta(seconds=_LEAD_SECONDS)
    copy_plans(server, [_asleep(server, until=due_at.isoformat()).id], due, "due")
    assert datetime.now(UTC) < due_at, "they fell due while they were being copied"
    with closing(server.database()) as database:
        ((last,),) = database.execute("SELECT max(id) FROM runs_run")
        query = f"SELECT count(*) FROM runs_run WHERE id > {last - due} AND outcome = 'completed'"
        while database.execute(query).fetchone()[0] < due:
            assert datetime.now(UTC) < due_at + timedelta(minutes=2), "some never went on"
            time.sleep(0.1)
    took = (datetime.now(UTC) - due_at).total_seconds()
    yield Figure(
        f"beside them, {due:,} that fall due together: until all have made their call and ended", took, 10, "s"
    )
