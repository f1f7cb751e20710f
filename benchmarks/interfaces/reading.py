"""The pages and the evidence of large plans and runs."""

import statistics

from benchmarks.interfaces.figures import Figure, Gauge, answered, command, median_of, tenfold
from benchmarks.interfaces.shapes import joins, long
from tests.support.documents import call, expr, plan
from tests.support.programs import wait_for


def review(server):
    server.restart()
    get, first, later = server.client("approver").get, [], []
    answered(get, f"/plans/{server.submit(long(3)).freeze().id}/")
    for _ in range(3):
        path = f"/plans/{server.submit(joins(500)).freeze().id}/"
        first.append(answered(get, path))
        later.append(median_of(5, answered, get, path))
    yield Figure("review page of 500 nodes: first view", statistics.median(first), 1000)
    yield Figure("review page of 500 nodes: later views", statistics.median(later), 150)
    path = f"/plans/{server.submit(joins(10_000)).freeze().id}/"
    yield Figure("review page of 10,000 nodes: first view", answered(get, path))
    yield Figure("review page of 10,000 nodes: later views", median_of(3, answered, get, path))


def previewed_calls(server):
    def previewed(count):
        refunds = {"order_id": expr("item.id"), "cents": expr("item.cents")}
        refund = call("bench.refund", refunds, for_each={"items": expr("orders"), "max_items": count})
        orders = call("bench.list_orders", {"count": count})
        frozen = server.submit(plan("start>orders>refund", orders=orders, refund=refund)).freeze()
        wait_for(lambda: frozen.get("/status")["preview"]["state"] == "ready", "the preview", 60)
        return f"/plans/{frozen.id}/"

    server.restart()
    get, what = server.client("approver").get, "review page of 10,000 previewed calls"
    large, *others = (previewed(10_000) for _ in range(4))
    server.restart()
    yield Figure(f"{what}: the first after a restart, which starts a child process", answered(get, large))
    yield Figure(f"{what}: first view", statistics.median(answered(get, path) for path in others), 300)
    yield Figure(f"{what}: later views", median_of(5, answered, get, large), 300)
    assert "10,000 refunds" in get(large).text


def _finished_run(server, events):
    """A chain of loops. An item makes two events and its share of a snapshot."""
    items = {"items": [f"Item {number}" for number in range(100)], "max_items": 100}
    loop = call("bench.note", {"text": expr("item")}, for_each=items)
    nodes = {f"n{number}": loop for number in range(max(events // 200, 1))}
    running = server.start(plan(">".join(["start", *nodes]), **nodes))
    server.hears("completed")
    assert running.get("/run/events", after=events - 1)["events"]
    return running.id


def history(server):
    def whole_page(plan_id):
        return answered(get, f"/plans/{plan_id}/run/?whole")

    server.restart()
    get, costs = server.client("auditor").get, []
    tiny, small, large = (_finished_run(server, events) for events in (100, 10_000, 100_000))
    for plan_id in (small, large):
        gauge = Gauge(server.restart())
        whole_page(tiny)
        opening = answered(get, f"/plans/{plan_id}/run/")
        costs.append(gauge.cost_of(1, whole_page, plan_id))
    what = "a run of 100,000 events"
    yield Figure(f"{what}: its page, in a fresh process", opening, 300)
    yield Figure(f"{what}: its calls, which load after that", costs[-1].milliseconds)
    yield Figure(f"{what}: later views, with its calls", median_of(5, whole_page, large), 300)
    yield from tenfold("ten times the events", *costs)

    pack, key = server.folder / "pack.jsonl", server.folder / "key.pem"
    key.write_text(server.command("public-key").stdout)
    server.credentials["reader"] = server.command(
        "agent", "add", "reader", "--owner=admin", "--role=auditor"
    ).stdout.split()[-1]
    gauge = Gauge(server.restart())
    export = command(server, "export", large, "--output", pack, token="reader")
    verify = command(server, "verify", pack, "--key", key)
    yield Figure(f"{what}: export", export.milliseconds, 10_000)
    yield Figure(f"{what}: export, peak memory of either side", max(export.megabytes, gauge.peak_megabytes), 300, "MB")
    yield Figure(f"{what}: verify", verify.milliseconds, 10_000)
    yield Figure(f"{what}: verify, peak memory", verify.megabytes, 300, "MB")
