"""What a server costs at rest and at work, and how soon runs start and go on."""

import json
import time
from contextlib import closing

import psutil

from benchmarks.interfaces.figures import Figure, Gauge, median_of, timed
from benchmarks.interfaces.shapes import long
from benchmarks.interfaces.single_calls import approve_payments
from tests.support.documents import call, expr, plan
from tests.support.programs import free_port, wait_for

_IDLE_SECONDS = 5
_LEASE_SECONDS = 4
_BUSY_DAY = 1000


def _tool_process(server):
    children = psutil.Process(server.processes[-1].pid).children()
    return Gauge(next(child for child in children if "plangate.catalog.python.child" in child.cmdline()))


def idle(server):
    gauge = Gauge(server.restart())
    time.sleep(1)
    before = gauge.cpu_seconds
    time.sleep(_IDLE_SECONDS)
    yield Figure("an idle server: memory", gauge.status("VmRSS") / 1024, 150, "MB")
    yield Figure("an idle server: memory of its tool process", _tool_process(server).status("VmRSS") / 1024, 60, "MB")
    yield Figure("an idle server: share of a core", (gauge.cpu_seconds - before) / _IDLE_SECONDS * 100, 2, "%")


def preview(server):
    lookups = {f"look{count}": call("bench.list_orders", {"count": count}) for count in range(1, 6)}
    refund = call("bench.refund", {"order_id": expr("look5[4].id"), "cents": expr("look5[4].cents")})

    def until_ready(plan_id):
        server.post(f"/api/plans/{plan_id}/freeze")
        server.hears("previewed")

    def once():
        draft = server.submit(plan(">".join(["start", *lookups, "refund"]), refund=refund, **lookups))
        time.sleep(0.05)
        took = timed(until_ready, draft.id)
        assert [each["status"] for each in draft.get("/effects")["lookups"]] == ["ok"] * 5
        return took

    server.restart()
    server.reconnect()
    yield Figure("from sending a freeze until its preview, of 5 look-ups in a row, is ready", median_of(21, once), 150)


def start(server):
    def until_called(plan_id):
        server.post(f"/api/plans/{plan_id}/run")
        server.hears("called")

    def once():
        approved = server.approve(plan("start>first", first=call("bench.report")))
        time.sleep(0.05)
        took = timed(until_called, approved.id)
        server.hears("completed")
        return took

    server.restart()
    yield Figure("start request to first call", median_of(15, once), 25)


def routine(server):
    """From the request for an instance until its run has completed, on a first day and on a busy one."""

    def until_completed(cents):
        server.post(f"/api/plans/{payments.id}/instances", json.dumps({"input": {"cents": cents}}))
        server.hears("completed")

    def once():
        time.sleep(0.05)
        return timed(until_completed, 100)

    server.restart()
    payments = approve_payments(server, 1, 5000)
    yield Figure("an instance of a routine, from request to result", median_of(15, once), 100)
    for amount in range(1, _BUSY_DAY + 1):
        until_completed(amount)
    yield Figure(f"the same, after {_BUSY_DAY:,} instances that day", median_of(15, once), 100)


def large_run(server):
    gauge = Gauge(server.restart())
    server.start(long(10_000))
    server.hears("completed")
    yield Figure("submit, approve and run 10,000 nodes: peak memory", gauge.peak_megabytes, 400, "MB")


def artifact(server):
    gauge, size = Gauge(server.restart()), 2**30
    nodes = {"made": call("bench.make_file", {"size": size}), "read": call("bench.read_file", {"file": expr("made")})}
    running = server.start(plan("start>made>read", **nodes))
    server.hears("completed")
    assert running.events("node_settled")[-1]["value"] == size
    yield Figure("a 1 GB artifact through two tools: peak memory", gauge.peak_megabytes, 200, "MB")
    yield Figure("the same, in the tool process", _tool_process(server).peak_megabytes, 100, "MB")


def takeover(server):
    """The worst case: the worker dies just after it has renewed its lease."""
    doomed = server.restart(PLANGATE_LEASE_SECONDS=str(_LEASE_SECONDS))
    running = server.start(plan("start>stuck", stuck=call("bench.hang")))
    server.hears("called")
    server.spawn("serve", f"--port={free_port()}").says("Plangate is at")
    with closing(server.database()) as database:

        def lease():
            return database.execute(f"SELECT due_at FROM runs_run WHERE plan_id = '{running.id}'").fetchall()

        taken = lease()
        wait_for(lambda: lease() != taken, "a renewal")
    took = timed(lambda: (doomed.kill(), server.hears("called"))) / 1000
    server.hears("completed")
    yield Figure(f"SIGKILL until the run goes on, with a lease of {_LEASE_SECONDS} s", took, _LEASE_SECONDS + 2, "s")
