"""What a Python tool that crashes, or holds the GIL, costs the other runs."""

from benchmarks.interfaces.figures import Figure, answered
from tests.support.documents import call, plan
from tests.support.programs import free_port, wait_for


def _writes(server, steps):
    """Ten runs, each a chain of writes that take 100 ms."""
    nodes = {f"n{number}": call("bench.step", {"kind": "slow"}) for number in range(steps)}
    return [each.start() for each in [server.approve(plan(">".join(["start", *nodes]), **nodes)) for _ in range(10)]]


def crashing_tool(server):
    worker = server.restart()
    crash = server.approve(plan("start>crash", crash=call("bench.crash")))
    writes = _writes(server, 60)
    crash.start()
    # Those whose write shared the process at its first death halt, and are then resumed while the crashes go on.
    wait_for(lambda: crash.events("attempt_ended"), "the first crash")
    deaths = wait_for(lambda: [e for e in crash.events("attempt_ended") if e["attempt"] == 2], "the second crash")
    assert "`bench.crash` crashed its process" in deaths[0]["error"]["message"]
    halted = [(each, run) for each in writes if (run := each.get("/run"))["outcome"] == "halted"]
    for each, run in halted:
        each.post("run/resolve", "admin", frame=run["indeterminate"][0]["frame"], verdict="happened", reason="It did.")
        each.post("run/resume")
    assert (crash.ends()["outcome"], worker.alive) == ("halted", True)
    again = sum(each.ends()["outcome"] != "completed" for each in writes)
    yield Figure("a tool segfaults beside ten runs of writes: halted by its first crash", len(halted), None, "")
    yield Figure("a tool segfaults beside ten runs of writes: halted by its retries", again, 1, "")


def held_gil(server, seconds=30):
    lease = {"PLANGATE_LEASE_SECONDS": "4"}
    server.restart(**lease)
    server.spawn("serve", f"--port={free_port()}", **lease).says("Plangate is at")
    writes = _writes(server, 20)
    holding = server.start(plan("start>hold", hold=call("bench.hold_gil", {"seconds": seconds})))
    slowest = 0
    while holding.get("/run")["outcome"] == "running":
        slowest = max(slowest, answered(server.client().get, "/healthz"))
    runs = [holding, *writes]
    assert [each.ends()["outcome"] for each in runs] == ["completed"] * 11
    what = f"a tool holds the GIL for {seconds} s"
    yield Figure(f"{what}: the slowest /healthz", slowest, 250)
    yield Figure(f"{what}: leases lost", sum(len(each.events("run_interrupted")) for each in runs), 1, "")
