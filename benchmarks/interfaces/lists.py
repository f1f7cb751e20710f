"""Lists and searches in an install with 100,000 plans and 1,000,000 calls.

Ten plans go through the product. The rest are copies of them.
"""

import re
from datetime import UTC, datetime, timedelta

from benchmarks.interfaces.copies import copy_plans
from benchmarks.interfaces.figures import Figure, answered, median_of
from tests.support.documents import call, plan

PLANS = 100_000
_MONTH_AGO = f"{datetime.now(UTC) - timedelta(30):%F}"

_PAGES = {
    "inbox": ("approver", "/"),
    "inbox, all plans": ("approver", "/?show=all"),
    "inbox, an author's own": ("author", "/"),
    "inbox, page 100": ("approver", "/?show=all&page=100"),
    "inbox, searched for one plan": ("approver", "/?show=all&search=order+77770."),
    "inbox, by a common tool": ("approver", "/?show=all&tool=bench.note"),
    "inbox, by a rare tool": ("approver", "/?show=all&tool=bench.report"),
    "inbox, by outcome and author": ("approver", "/?show=all&outcome=halted&author=agent"),
    "run list": ("auditor", "/runs/"),
    "run list, an author's own": ("author", "/runs/"),
    "runs that need a person": ("admin", "/attention/"),
    "run search by tool and date": ("auditor", f"/runs/?tool=bench.note&until={_MONTH_AGO}"),
    "run search by person": ("auditor", "/runs/?person=approver"),
    "run search by a rare tool and a person": ("auditor", "/runs/?tool=bench.report&person=admin"),
    "API: list of plans": ("agent", "/api/plans"),
    "API: search for one plan": ("agent", "/api/plans?search=order+77770."),
}


def _chain(calls, last="bench.step"):
    nodes = {f"n{number}": call("bench.note", {"text": "Hello"}) for number in range(calls - 1)} | {"last": call(last)}
    return plan(">".join(["start", *nodes]), **nodes)


def _originals(server):
    """With 100 calls between them: eight that completed, one that halted, and one that waits for review."""
    runs = [server.start(_chain(12), by) for by in ["agent"] * 6 + ["author", "owned_agent"]]
    runs.append(server.start(_chain(4, "bench.stumble")))
    assert [each.ends()["outcome"] for each in runs] == ["completed"] * 8 + ["halted"]
    return [each.id for each in (*runs, server.submit(_chain(12)).freeze())]


def lists(server):
    server.configure(f"[limits]\nwaiting_plans = {PLANS}")
    server.restart()
    originals = _originals(server)
    copy_plans(server, originals, PLANS, "copy")
    server.restart()
    server.start(_chain(1, "bench.report")).ends()
    for path in ("/plans/copy-000000/", "/plans/copy-000000/run/?whole"):
        answered(server.client("auditor").get, path)
    for what, (reader, path) in _PAGES.items():
        assert re.search(r"/plans/(copy|plan)-", server.client(reader).get(path).text), f"{path} lists no plan"
        yield Figure(f"100,000 plans: {what}", median_of(5, answered, server.client(reader).get, path), 100)
