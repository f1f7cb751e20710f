"""Finding a text among the 1,000,000 calls of `lists`, and erasing the plan that holds it."""

from benchmarks.interfaces import lists
from benchmarks.interfaces.copies import copy_plans
from benchmarks.interfaces.figures import Figure, answered, median_of
from tests.support.documents import call, plan

_SEARCHES = {"an address": "ada@example.com", "a name in Cyrillic": "дмитрий", "a short name": "Sid"}


def mentions(server):
    server.configure(f"[limits]\nwaiting_plans = {lists.PLANS}")
    server.restart()
    auditor = server.client("auditor")
    if auditor.get("/api/plans/copy-000000").is_error:  # `lists` has not filled the install
        copy_plans(server, lists._originals(server), lists.PLANS, "copy")
        server.restart()
    wanted = server.start(plan("start>a", a=call("bench.note", {"text": "Дмитрий (Sid) <ada@example.com>"})))
    wanted.ends()
    for what, text in _SEARCHES.items():
        path = f"/api/plans?mentions={text}"
        assert [found["id"] for found in auditor.get(path).json()["items"]] == [wanted.id]
        yield Figure(f"1,000,000 calls: `mentions` of {what}", median_of(3, answered, auditor.get, path), 5000)
    erasing = answered(server.client("admin").post, f"/api/plans/{wanted.id}/erase", json={"reason": "A"}, timeout=600)
    yield Figure("1,000,000 calls: erasing one plan", erasing)
