"""A history in which a wait was cut short, or a confirmation is not what it claims, fails however well it is signed."""

from tests.evidence.packs import event, exported, forged, verified, why_not
from tests.support.documents import expr, look, plan, send

WAITS = plan(
    "start>nap>up>pay",
    nap={"kind": "wait", "seconds": 0.01},
    up=look(True, poll={"until": "result.value", "every": 1, "max_seconds": 9}),
    pay=send(expr("item"), confirm=True, for_each={"items": [1, 2], "max_items": 2}),
)


def changing(of_type, where, **fields):
    return lambda records, batches: event(batches, of_type, **where).update(fields)


def without(*unwanted):
    def change(records, batches):
        for batch in batches:
            batch["events"] = [e for e in batch["events"] if e["type"] not in unwanted or e["node"] != "pay"]
        batches[:] = [batch | {"batch": n} for n, batch in enumerate((b for b in batches if b["events"]), 1)]

    return change


def woken_early(records, batches):
    parked, woken = event(batches, "node_parked", node="nap"), event(batches, "node_woken", node="nap")
    next(b for b in batches if woken in b["events"])["at"] = next(b for b in batches if parked in b["events"])["at"]


def by_the_author(records, batches):
    event(batches, "confirmation_vote").update(by=records[0]["owner"], voters=[records[0]["owner"]])


FORGERIES = [
    ("the wait of `nap` was cut short", woken_early),
    ("parks `nap` until", changing("node_parked", {"node": "nap"}, until="2020-01-01T00:00:00Z")),
    ("the condition of `up` did not hold yet", changing("call_polled", {}, value={"value": False})),
    ("called without asking a person", without("node_parked", "confirmation_vote", "node_woken")),
    ("the wait of `pay` was cut short", without("confirmation_vote")),
    ("the wait of `pay` was cut short", changing("confirmation_vote", {}, voters=[])),
    ("it has no list to go through", changing("confirmation_vote", {}, verdict="decline")),
    ("fewer than the 2 votes", changing("confirmation_vote", {}, needed=2)),
    ("someone who did not vote", changing("confirmation_vote", {}, voters=[{"id": 0, "name": "nobody"}])),
    ("wrote part of the plan", by_the_author),
    ("the time to answer had run out", changing("node_parked", {"node": "pay"}, until="2020-01-01T00:00:00Z")),
    ("than the ones that were confirmed", changing("node_parked", {"node": "pay"}, calls=[{"value": 1}, {"value": 1}])),
    ("reuse a result", changing("node_settled", {"node": "up"}, reused_from={"plan": "other", "frame": 2})),
]


def test_each_forgery_is_caught(runner, cast):
    content = exported(cast, runner.start(WAITS).waits("confirm").votes().ends().id)
    assert len(verified(forged(content, lambda records, batches: None)).replay.confirmations.decided) == 1
    for reason, change in FORGERIES:
        assert reason in why_not(forged(content, change))
