"""The pages and the evidence of large plans and runs, and pages that follow live ones."""

import html
import http.client
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.interfaces.figures import Figure, Gauge, answered, command, median_of, tenfold
from benchmarks.interfaces.shapes import joins, long
from tests.support.documents import call, expr, plan
from tests.support.install import ok
from tests.support.programs import wait_for

_OPEN_PAGES = 200
_POLL_SECONDS = 2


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


def _polled_address(page):
    return html.unescape(re.search(r'hx-get="([^"]*seen=[^"]*)"', page)[1])


def _follow(server, address, delay, closed):
    """Polls as an open page does, on a connection of its own. Gives, for each poll, whether it brought the news."""
    headers, refreshed = {"Cookie": f"sessionid={server.credentials['auditor']}", "HX-Request": "true"}, []
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as line:
        while not closed.wait(delay):
            line.request("GET", address, headers=headers)
            answer = line.getresponse()
            assert answer.status in (200, 204), answer.status
            page, delay = answer.read().decode(), _POLL_SECONDS
            address = _polled_address(page) if page else address
            refreshed.append(bool(page))
    return refreshed


def live_pages(server):
    """Twenty pages for each of ten runs, each of which has moved on whenever a page polls."""
    gauge, closed = Gauge(server.restart()), threading.Event()
    steps = {f"n{number}": call("bench.step", {"kind": "slow"}) for number in range(600)}
    runs = [server.approve(plan(">".join(["start", *steps]), **steps)) for _ in range(10)]
    get, others = server.client("approver").get, ["/", "/runs/", f"/plans/{server.submit(long(20)).freeze().id}/"]
    for path in others:
        answered(get, path)
    addresses = [_polled_address(get(f"/plans/{each.start().id}/run/").text) for each in runs]
    with ThreadPoolExecutor(_OPEN_PAGES) as browsers:
        delays = [_POLL_SECONDS * number / _OPEN_PAGES for number in range(_OPEN_PAGES)]
        pages = [browsers.submit(_follow, server, addresses[n % 10], delay, closed) for n, delay in enumerate(delays)]
        try:
            time.sleep(_POLL_SECONDS)
            until, waits = time.monotonic() + 3 * _POLL_SECONDS, []
            while time.monotonic() < until:
                waits += [answered(get, path) for path in others]
            threads, connections = gauge.status("Threads"), _connections(server, gauge)
        finally:
            closed.set()
    refreshed = statistics.fmean(poll for page in pages for poll in page.result())
    for each in runs:
        ok(each.post("run/abort"))
    for each in runs:
        each.ends()
    what = f"{_OPEN_PAGES} live run pages"
    yield Figure(f"{what}: other pages, median", statistics.median(waits), 200)
    yield Figure(f"{what}: other pages, 95th percentile", statistics.quantiles(waits, n=20)[-1], 200)
    yield Figure(f"{what}: polls that are refreshed, and not put off", 100 * refreshed, unit="%")
    yield Figure(f"{what}: the server's threads", threads, _OPEN_PAGES // 4, "")
    yield Figure(f"{what}: database connections", connections, _OPEN_PAGES // 4, "")


def _connections(server, gauge):
    if not server.on_postgres:
        return sum(file.resolve().name.endswith("-wal") for file in (gauge.folder / "fd").iterdir())
    with closing(server.database()) as database:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        return database.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {others}").fetchone()[0]
