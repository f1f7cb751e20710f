"""Three workers, PostgreSQL and Redis under seeded faults: `python -m tests.crashes.chaos --faults 1000`."""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import psycopg
from celery import Celery
from redis import Redis as RedisClient

from tests.crashes.chaos_service import serving_cards
from tests.crashes.chaos_workload import Workload
from tests.support.install import Install
from tests.support.programs import Postgres, Redis, wait_for

RUNS_AT_ONCE = 9
LEASE_SECONDS = 1


class Chaos:
    def __init__(self, install, postgres, redis, seed):
        self.install, self.postgres, self.redis, self.random = install, postgres, redis, random.Random(seed)
        self.workers = [install.worker() for _ in range(3)]
        self.wake_at = {}

    def kill_worker(self):
        victim = self.random.randrange(3)
        # One that is still starting holds no run, and would be no test.
        worker = self.workers[victim]
        if not self.wake_at.pop(worker, None):
            wait_for(lambda: "The worker is ready" in worker.output or not worker.alive, "the worker's start", 90)
        worker.kill()
        self.workers[victim] = self.install.spawn("worker")

    def kill_tool_process(self):
        """Any of a worker's: the shared one or an isolated one, also while it is loading."""
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.random.choice(self.workers).pid).children()
            # Not from the seeded generator, since how many there are depends on timing.
            if found := [child for child in children if "plangate.catalog.python.child" in child.cmdline()]:
                random.choice(found).kill()

    def pause_worker(self):
        worker = self.random.choice(self.workers)
        worker.signal(signal.SIGSTOP)
        self.wake_at.setdefault(worker, time.monotonic() + self.random.uniform(0.2, 3) * LEASE_SECONDS)

    def crash_postgres(self):
        # A worker that starts during the outage gives up; `recover` starts another, as a supervisor would.
        self.postgres.crash()
        self.postgres.start()

    def cut_connections(self):
        others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        with psycopg.connect(self.postgres.url(), autocommit=True) as connection:
            connection.execute(f"SELECT pg_terminate_backend(pid) {others}")

    def empty_redis(self):
        if self.random.random() < 0.5:
            RedisClient.from_url(self.redis.url).flushall()
        else:
            self.redis.crash()
            self.redis.start()

    def repeat_messages(self):
        with psycopg.connect(self.install.env["DATABASE_URL"]) as connection:
            recent = connection.execute("SELECT id FROM runs_run ORDER BY id DESC LIMIT 20").fetchall()
        with Celery(broker=self.redis.url, set_as_current=False) as client:
            for run_id in recent * 2:
                client.send_task("plangate.drive", run_id, queue="plangate")

    def strike(self):
        faults = [self.kill_worker, self.pause_worker, self.crash_postgres]
        faults += [self.cut_connections, self.empty_redis, self.repeat_messages, self.kill_tool_process]
        (fault,) = self.random.choices(faults, weights=[4, 5, 1, 4, 3, 3, 5])
        self.recover()
        fault()
        return fault.__name__

    def recover(self, now=None):
        for worker in [worker for worker, at in self.wake_at.items() if at <= (now or time.monotonic())]:
            worker.signal(signal.SIGCONT)
            del self.wake_at[worker]
        for number, worker in enumerate(self.workers):
            if not worker.alive:
                self.workers[number] = self.install.spawn("worker")


def run_chaos(folder, faults, seed):
    """Gives what went wrong, and counts of all that happened."""
    with Postgres() as postgres, Redis() as redis, serving_cards() as cards:
        env = {"DATABASE_URL": postgres.new_database(), "CELERY_BROKER_URL": redis.url}
        env |= {"PLANGATE_TOOLS": "tests.crashes.chaos_tools", "PLANGATE_LEASE_SECONDS": str(LEASE_SECONDS)}
        with closing(Install(folder, **env)) as install:
            install.configure(cards.settings)
            install.seeded().web()
            chaos, workload, struck = Chaos(install, postgres, redis, seed), Workload(install, cards), Counter()
            for _ in range(faults):
                workload.tend(RUNS_AT_ONCE)
                time.sleep(chaos.random.uniform(0, 0.2))
                struck[chaos.strike()] += 1

            def calm():
                chaos.recover(now=float("inf"))
                workload.tend(0)
                return not (workload.active or workload.to_clone)

            with suppress(TimeoutError):
                wait_for(calm, "every run completing", 60)
            wrong, totals = workload.audit()
            return wrong, struck + totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        problems, counts = run_chaos(Path(scratch), options.faults, options.seed)
    print(*(f"{count:8,} {name}" for name, count in sorted(counts.items())), *problems, sep="\n")
    sys.exit(f"{len(problems)} promises were broken." if problems else 0)
