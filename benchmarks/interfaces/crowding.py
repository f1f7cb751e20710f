"""One agent takes all that a worker will give it, and another starts a run."""

import time

from benchmarks.interfaces.figures import Figure, Gauge, median_of, timed
from tests.support.documents import call, plan
from tests.support.programs import wait_for


def _another_agents_start(server):
    approved = server.approve(plan("start>first", first=call("bench.report")), by="owned_agent")
    took = timed(lambda: (approved.start(), server.hears("called")))
    server.hears("completed")
    return took


def _cancel(server, runs):
    for each in runs:
        each.post("run/abort", final=True)
    server.restart()
    for each in runs:
        each.ends()


def slow_runs(server, count=1000):
    gauge = Gauge(server.restart())
    slow = plan("start>slow", slow=call("bench.sleep", {"seconds": 3000}, timeout=3600))
    runs = [server.start(slow) for _ in range(count)]
    what = f"beside one agent's {count:,} slow runs"
    yield Figure(f"{what}: another's start until its call", median_of(5, _another_agents_start, server), 250)
    yield Figure(f"{what}: peak memory", gauge.peak_megabytes, 400, "MB")
    _cancel(server, runs)


def hung_calls(server, count=1000):
    gauge = Gauge(server.restart())
    items = {"items": [0] * count, "max_items": count}
    each = call("bench.sleep", {"seconds": 3000}, timeout=1, retries=5, for_each=items)
    hung = server.start(plan("start>each", limits={"max_parallel": count}, each=each))
    wait_for(lambda: server.client().get("/healthz").text.startswith("degraded"), "/healthz showing them")
    time.sleep(10)  # time enough for the retries, if anything let them through
    what = f"{count:,} items that hang past their timeout"
    yield Figure(f"{what}: threads", gauge.status("Threads"), 1100, "")
    yield Figure(f"{what}: another's start until its call", median_of(5, _another_agents_start, server), 250)
    _cancel(server, [hung])
