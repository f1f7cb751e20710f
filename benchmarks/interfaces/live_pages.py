"""Many open pages, each following a run of its own that has news whenever the page polls."""

import html
import http.client
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from benchmarks.interfaces.figures import Figure, Gauge, answered
from benchmarks.interfaces.shapes import long
from tests.support.documents import call, expr, plan
from tests.support.install import ok

_OPEN_PAGES = 200
_SECONDS = 15


class Showing(NamedTuple):
    """What a page shows from one answer to the next."""

    since: float
    seq: int
    """Where the last batch that it shows begins."""
    tables_seq: int


class Page:
    """Does what htmx does with an open run page, on a connection of its own."""

    def __init__(self, server, run, session):
        self.run, self.shown = run, []
        self._line = http.client.HTTPConnection("127.0.0.1", server.port)
        self._headers = {"Cookie": session, "HX-Request": "true"}
        self._address = f"/plans/{run.id}/run/"

    def follow(self, delay, closed):
        with closing(self._line):
            while not closed.wait(delay):
                self._line.request("GET", self._address, headers=self._headers)
                answer = self._line.getresponse()
                assert answer.status in (200, 204), answer.status
                if text := answer.read().decode():
                    delay = self._show(text)

    def _show(self, text):
        """Gives the seconds until the next poll."""
        address, seconds = re.search(r'hx-get="([^"]*seen=[^"]*)" hx-trigger="[^"]*every ([\d.]+)s', text).groups()
        self._address, seq = html.unescape(address), int(re.search(r"seen=\d+-(\d+)", address)[1])
        self.shown.append(Showing(time.time(), seq, seq if 'id="tables"' in text else self.shown[-1].tables_seq))
        return float(seconds)

    def staleness(self, began, ended):
        """The longest that the run had news which the page did not show, and which its tables did not, in ms."""
        firsts = [next(events) for _, events in groupby(self.run.events(), itemgetter("batch"))]
        next_news = {first["seq"]: datetime.fromisoformat(then["at"]).timestamp() for first, then in pairwise(firsts)}
        ends = [*(each.since for each in self.shown[1:]), ended]
        spans = [(each, end) for each, end in zip(self.shown, ends, strict=True) if end > began and each.since < ended]
        page = max(end - next_news[each.seq] for each, end in spans)
        tables = max(end - next_news[each.tables_seq] for each, end in spans)
        return 1000 * page, 1000 * tables


def _refunds():
    """Forty quick refunds, which nearly fill a page's list of calls, and then one a second."""

    def refunds(first, count, seconds):
        args = {"order_id": expr("item"), "cents": expr("1000 + item * 37"), "seconds": seconds}
        items = {"items": list(range(first, first + count)), "max_items": count, "max_parallel": 1}
        return call("bench.refund", args, for_each=items)

    return plan("start>quick>slow", quick=refunds(0, 40, 0), slow=refunds(40, 300, 1))


def live_pages(server):
    gauge, closed = Gauge(server.restart()), threading.Event()
    runs = [server.approve(_refunds()) for _ in range(_OPEN_PAGES)]
    get, others = server.client("approver").get, ["/", "/runs/", f"/plans/{server.submit(long(20)).freeze().id}/"]
    for path in others:
        answered(get, path)
    # The server tells browsers apart by their cookies.
    cookies = (f"sessionid={server.credentials['admin']}; browser={number}" for number in range(_OPEN_PAGES))
    pages = [Page(server, run.start(), cookie) for run, cookie in zip(runs, cookies, strict=True)]
    time.sleep(3)  # for the quick calls
    threads_of_runs = gauge.status("Threads")
    with ThreadPoolExecutor(_OPEN_PAGES) as browsers:
        following = [browsers.submit(page.follow, 5 * n / _OPEN_PAGES, closed) for n, page in enumerate(pages)]
        try:
            time.sleep(9)  # for the pages to open
            began, waits = time.time(), []
            while (ended := time.time()) < began + _SECONDS:
                waits += [answered(get, path) for path in others]
                time.sleep(0.25)
            threads, connections = gauge.status("Threads") - threads_of_runs, _connections(server, gauge)
        finally:
            closed.set()
    for each in following:
        each.result()
    for each in runs:
        ok(each.post("run/abort"))
    for each in runs:
        each.ends()
    stale, stale_tables = zip(*(page.staleness(began, ended) for page in pages), strict=True)
    what = f"{_OPEN_PAGES} live pages of as many runs"
    yield Figure(f"{what}: the longest that any was behind its run", max(stale), 2000)
    yield Figure(f"{what}: the same for the tables that sum up the calls", max(stale_tables), 2000)
    yield Figure(f"{what}: other pages, median", statistics.median(waits), 200)
    yield Figure(f"{what}: other pages, 95th percentile", statistics.quantiles(waits, n=20)[-1], 200)
    yield Figure(f"{what}: the server's threads that they add", threads, _OPEN_PAGES // 4, "")
    yield Figure(f"{what}: database connections", connections, _OPEN_PAGES // 4, "")


def _connections(server, gauge):
    if not server.on_postgres:
        return sum(file.resolve().name.endswith("-wal") for file in (gauge.folder / "fd").iterdir())
    with closing(server.database()) as database:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        return database.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {others}").fetchone()[0]
