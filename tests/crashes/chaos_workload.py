"""The plans that run under chaos, the person who answers for their calls, and the audit afterwards."""

import json
from collections import Counter

import httpx

from tests.support.documents import JOIN, call, expr, plan
from tests.support.install import ok


def _step(tool, text, **fields):
    return call(f"chaos.{tool}", {"value": expr(text)}, guards={"value": True}, **fields)


DOCUMENT = plan(
    "start>pay_a>sync_b>pay_c>meet>pay_each>sync_total pay_a>sync_d>sync_e>meet",
    pay_a=_step("pay", "1"),
    sync_b=_step("sync", "pay_a.value + 1"),
    pay_c=_step("pay", "sync_b.value + 1"),
    sync_d=_step("sync", "pay_a.value * 10"),
    sync_e=_step("sync", "sync_d.value * 10"),
    meet=JOIN,
    pay_each=_step("pay", "item + pay_c.value + sync_e.value", for_each={"items": [1000, 2000], "max_items": 2}),
    sync_total=_step("sync", "sum([result.value for result in pay_each])"),
)
TOTAL = 3206


class Workload:
    def __init__(self, install):
        self.install, self.active, self.completed = install, [], []
        self.seen = {}
        """The events that each run showed while faults were falling. Its final history must begin with them."""

    def tend(self, wanted):
        """Keeps that many runs going. A request that meets an outage is made again next time."""
        try:
            while len(self.active) < wanted:
                self.active.append(self.install.approve(DOCUMENT))
            for run in list(self.active):
                self._tend(run)
        except (AssertionError, httpx.TransportError):
            pass

    def _tend(self, run):
        answer = self.install.client("auditor").get(f"/api/plans/{run.id}/run")
        if answer.status_code == 404:
            run.start()
            return
        standing = ok(answer)
        if standing["outcome"] == "completed":
            self.active.remove(run)
            self.completed.append(run)
        elif standing["outcome"] != "running":
            for frame in standing["indeterminate"]:
                ok(run.post("run/resolve", "admin", frame=frame["frame"], reason="Ledger.", **_verdict(run, frame)))
            ok(run.post("run/resume"))
        else:
            self.seen[run.id] = run.events()

    def audit(self):
        """What went wrong, and what happened in all."""
        wrong, totals = [f"{run.id} is stuck" for run in self.active], Counter()
        for run in self.completed:
            events = run.events()
            wrong += [
                f"{run.id}: {fault}" for fault in broken_promises(events, run.invocations(), self.seen.get(run.id, []))
            ]
            totals.update(event.get("kind") or event.get("verdict") or event["type"] for event in events)
            totals["invocations"] += len(run.invocations())
        return wrong, totals


def _verdict(run, frame):
    value = next(e["args"]["value"] for e in run.events("node_entered") if e["frame"] == frame["frame"])
    if any((line["node"], line["value"]) == (frame["node"], value) for line in run.invocations()):
        return {"verdict": "happened", "value": {"value": value}}
    return {"verdict": "did_not_happen"}


def broken_promises(events, ledger, seen):
    if events[: len(seen)] != seen:
        yield "the history forked, or lost a commit"
    calls, entered, settled, may_repeat = {}, set(), set(), Counter()
    for event in events:
        if event["type"] == "node_entered" and "args" in event:
            calls[event["frame"]] = (event["node"], event["args"]["value"])
            entered.add((*calls[event["frame"]], event["attempt"]))
            if event["frame"] in settled:
                yield f"entered after it settled: {json.dumps(event)}"
        elif event["type"] == "node_settled":
            settled.add(event["frame"])
        elif event.get("verdict") == "did_not_happen":
            may_repeat[calls[event["frame"]]] += 1
    attempts = Counter((line["node"], line["value"], line["attempt"]) for line in ledger)
    yield from (f"invoked with no entry of its own: {call}" for call in attempts - Counter(entered))
    times = Counter((line["node"], line["value"]) for line in ledger)
    yield from (f"never invoked: {call}" for call in calls.values() if not times[call])
    yield from (f"paid again unasked: {c}" for c in times if c[0].startswith("pay") and times[c] > 1 + may_repeat[c])
    if ("sync_total", TOTAL) not in times:
        yield "it came to the wrong total"
