"""Plangate as it ships: from an HTTP request to `plangate serve`, through Celery, to the last commit."""

from contextlib import nullcontext

from benchmarks.executors import slow_disk
from benchmarks.executors.clients import Clients
from benchmarks.executors.databases import is_postgres
from benchmarks.executors.work import CALLERS, CALLS_OF_A_BUSY_RUN, CLIENTS, MOST_CENTS, PARALLEL, RESUME_AT
from benchmarks.interfaces.single_calls import approve_payments
from benchmarks.server import Server
from tests.support.documents import JOIN, call, plan
from tests.support.install import ok


def steps(size, kind):
    return {f"n{number}": call("bench.step", {"kind": kind}) for number in range(size)}


def chain_of(nodes):
    return plan(">".join(["start", *nodes]), **nodes)


class Contender:
    def __init__(self, database, folder):
        self.server = Server(folder, database if is_postgres(database) else f"sqlite:///{database}")
        self.server.serve()
        self._routine = None

    def _run(self, plans, timed, action="run"):
        self.server.reconnect()
        with timed:
            for each in plans:
                self.server.post(f"/api/plans/{each.id}/{action}")
            for _ in plans:
                self.server.hears("completed")

    def _clients(self, count):
        return Clients(count, self.server.port, {"Authorization": f"Bearer {self.server.token()}"})

    def _run_from_clients(self, plans, count, timed, disk=None):
        with self._clients(count) as clients, disk or nullcontext(), timed:
            clients.post([(f"/api/plans/{each.id}/run", {}) for each in plans])
            for _ in plans:
                self.server.hears("completed")

    def _chains(self, count, size, kind):
        return [self.server.approve(chain_of(steps(size, kind))) for _ in range(count)]

    def chain(self, size, kind, timed):
        self._run(self._chains(1, size, kind), timed)

    def fan_out(self, size, kind, timed):
        nodes = steps(size, kind)
        paths = " ".join(f"start>{name}>join" for name in nodes)
        self._run([self.server.approve(plan(paths, limits={"max_parallel": PARALLEL}, join=JOIN, **nodes))], timed)

    def many_runs(self, size, kind, timed):
        self._run(self._chains(size, 5, kind), timed)

    def started_runs(self, size, kind, timed):
        self._run(self._chains(size, 4, kind), timed)

    def runs_from_clients(self, size, kind, timed):
        self._run_from_clients(self._chains(size, 5, kind), CLIENTS, timed)

    def busy_runs(self, size, kind, timed, disk=None):
        self._run_from_clients(self._chains(size, CALLS_OF_A_BUSY_RUN, kind), size, timed, disk)

    def busy_runs_on_slow_disk(self, size, kind, timed):
        self.busy_runs(size, kind, timed, slow_disk.slowed(timed))

    def single_calls(self, size, kind, timed, callers=1):
        limits = {"runs_per_day": 10**6, "amount_per_day": {}}  # CTRLRun's rule has no daily budget either.
        self._routine = self._routine or approve_payments(self.server, 1, MOST_CENTS, **limits)
        with self._clients(callers) as clients, timed:
            clients.pay("/mcp/tools", size)
        for _ in range(size):
            self.server.hears("completed")

    def single_calls_at_once(self, size, kind, timed):
        self.single_calls(size, kind, timed, CALLERS)

    def resume(self, size, kind, timed):
        halted = self.server.start(chain_of(steps(size, kind) | {f"n{RESUME_AT}": call("bench.stumble")}))
        self.server.hears("halted")
        # The entry is frame 1, and n0 is frame 2.
        ok(halted.post("run/resolve", "admin", frame=RESUME_AT + 2, verdict="did_not_happen", reason="It did not."))
        self._run([halted], timed, "run/resume")

    def close(self):
        self.server.close()
