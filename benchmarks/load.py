"""Clients submit, approve and run plans against real processes for a while. Exits with 1 if anything goes wrong.

uv run python -m benchmarks.load --database sqlite --seconds 300
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import httpx

from tests.support.documents import JOIN, look, plan, send
from tests.support.install import Install, ok
from tests.support.programs import Postgres, Redis
from tests.support.tools import invocations

DOCUMENT = plan("start>a>b>both a>c>both both>d", a=look(), b=send(), c=send(), both=JOIN, d=send())
CALLS = ["a", "b", "c", "d"]
SAMPLED_RUNS = 500
MOST_GROWTH = 1.1
"""Of memory, from the middle of the test to its end. Caches fill during the first half."""


class Load:
    def __init__(self, install):
        self.install, self.seconds, self.faults, self.finished = install, defaultdict(list), Counter(), []

    def client(self, until):
        with self.install.connect("agent") as agent, self.install.connect("approver") as approver:
            while time.monotonic() < until:
                try:
                    self.one_plan(agent, approver)
                except (AssertionError, httpx.HTTPError) as fault:
                    self.faults[repr(fault)[:200]] += 1

    def one_plan(self, agent, approver):
        plan_id = self.timed("submit", agent.post, "/api/plans", json={"document": DOCUMENT})["id"]
        path = f"/api/plans/{plan_id}"
        digest = self.timed("freeze", agent.post, f"{path}/freeze", json={})["digest"]
        self.timed("approve", approver.post, f"{path}/approve", json={"digest": digest})
        asked_at = datetime.now(UTC)
        run, give_up = self.timed("start", agent.post, f"{path}/run", json={}), time.monotonic() + 60
        while run["outcome"] == "running" and time.monotonic() < give_up:
            time.sleep(0.2)
            run = self.timed("poll", agent.get, f"{path}/run")
        assert run["outcome"] == "completed", f"a run is {run['outcome']}: {run['interruption']}"
        assert sorted(call["node"] for call in invocations(plan_id, self.install.folder)) == CALLS, "wrong calls"
        self.finished.append((plan_id, asked_at))

    def run_seconds(self):
        """From each start request to the run's last event, by its log: a client that polls would learn of it late."""
        with self.install.connect("auditor") as auditor:
            for plan_id, asked_at in self.finished[:: math.ceil(len(self.finished) / SAMPLED_RUNS)]:
                last = ok(auditor.get(f"/api/plans/{plan_id}/run/events"))["events"][-1]
                assert last["type"] == "run_completed", last
                yield (datetime.fromisoformat(last["at"]) - asked_at).total_seconds()

    def timed(self, name, request, path, **options):
        began = time.perf_counter()
        response = request(path, **options)
        self.seconds[name].append(time.perf_counter() - began)
        return ok(response)


def megabytes(install):
    pids = ",".join(str(process.pid) for process in install.processes)
    return sum(map(int, subprocess.check_output(["ps", "-o", "rss=", "-p", pids]).split())) / 1024


def started(database, stack):
    folder, env = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
    if database == "postgres":
        env["DATABASE_URL"] = stack.enter_context(Postgres()).url()
        env["CELERY_BROKER_URL"] = stack.enter_context(Redis()).url
    install = Install(folder, PLANGATE_TOOLS="tests.support.tools", PLANGATE_LEASE_SECONDS="15", **env)
    stack.enter_context(closing(install.seeded()))
    for start in [install.web, install.worker, install.worker] if env else [install.serve]:
        start(PLANGATE_LOG_LEVEL="warning", PLANGATE_LOG_FORMAT="json")
    return install


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=50)
    options = parser.parse_args()

    with ExitStack() as stack, ThreadPoolExecutor(options.clients) as pool:
        load, began, memory = Load(started(options.database, stack)), time.monotonic(), []
        clients = [pool.submit(load.client, began + options.seconds) for _ in range(options.clients)]
        for _ in range(10):
            time.sleep(options.seconds / 10)
            memory.append(megabytes(load.install))
        for client in clients:
            client.result()
        took = time.monotonic() - began
        if load.finished:
            load.seconds["run"] = list(load.run_seconds())
        for process in load.install.processes:
            load.faults.update(line[:300] for line in process.output.splitlines() if line.startswith("{"))

    if memory[-1] > memory[4] * MOST_GROWTH:
        load.faults["memory kept growing"] += 1
    print(f"{len(load.finished):,} runs in {took:.0f} s ({len(load.finished) / took:.1f} a second)")
    for name, seconds in load.seconds.items():
        cuts = statistics.quantiles(seconds, n=100, method="inclusive")
        figures = {"median": cuts[49], "95%": cuts[94], "99%": cuts[98], "slowest": max(seconds)}
        print(f"{name:8}", *(f"{label} {figure:6.3f} s  " for label, figure in figures.items()))
    print("memory, MB:", *(f"{sample:.0f}" for sample in memory))
    print(f"faults: {load.faults.total()}", *(f"{n} x {fault}" for fault, n in load.faults.most_common(10)), sep="\n")
    sys.exit(bool(load.faults))


if __name__ == "__main__":
    main()
