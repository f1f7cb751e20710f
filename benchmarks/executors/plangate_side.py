"""Plangate as it ships: from an HTTP request to `plangate serve`, through Celery, to the last commit."""

from benchmarks.executors.databases import is_postgres
from benchmarks.executors.work import PARALLEL, RESUME_AT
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

    def _run(self, plans, timed, action="run"):
        self.server.reconnect()
        with timed:
            for each in plans:
                self.server.post(f"/api/plans/{each.id}/{action}")
            for _ in plans:
                self.server.hears("completed")

    def chain(self, size, kind, timed):
        self._run([self.server.approve(chain_of(steps(size, kind)))], timed)

    def fan_out(self, size, kind, timed):
        nodes = steps(size, kind)
        paths = " ".join(f"start>{name}>join" for name in nodes)
        self._run([self.server.approve(plan(paths, limits={"max_parallel": PARALLEL}, join=JOIN, **nodes))], timed)

    def many_runs(self, size, kind, timed):
        self._run([self.server.approve(chain_of(steps(5, kind))) for _ in range(size)], timed)

    def resume(self, size, kind, timed):
        halted = self.server.start(chain_of(steps(size, kind) | {f"n{RESUME_AT}": call("bench.stumble")}))
        self.server.hears("halted")
        # The entry is frame 1, and n0 is frame 2.
        ok(halted.post("run/resolve", "admin", frame=RESUME_AT + 2, verdict="did_not_happen", reason="It did not."))
        self._run([halted], timed, "run/resume")

    def close(self):
        self.server.close()
