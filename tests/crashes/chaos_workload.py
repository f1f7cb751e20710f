"""The plans that run under chaos, the person who answers for their calls, and the audit afterwards."""

import io
import json
from collections import Counter, defaultdict

import httpx

from plangate.audit.evidence.pack import Unproven
from plangate.audit.evidence.verify import read_key, verify
from tests.crashes.chaos_service import TIMEOUT_SECONDS
from tests.support.documents import JOIN, call, expr, plan
from tests.support.install import ok


def _step(tool, text, **fields):
    return call(f"chaos.{tool}", {"value": expr(text)}, guards={"value": True}, **fields)


def _pay_some(*items, **fields):
    return _step("pay", "item", for_each={"items": [*items], "max_items": 3, "on_error": "continue"}, **fields)


DOCUMENT = plan(
    "start>pay_a>sync_b>pay_c>meet>pay_each>sync_total pay_a>sync_d>sync_e>meet sync_total>charge:error>pay_voucher "
    "start>nap>ready>meet pay_a>pay_confirmed>pay_some>meet",
    fields={"order": {"type": "string"}},
    charge=call("card.charge", {"value": expr("start.order")}, guards={"value": True}, timeout=TIMEOUT_SECONDS),
    pay_voucher=_step("pay", "0"),
    pay_a=_step("pay", "1"),
    sync_b=_step("sync", "pay_a.value + 1"),
    pay_c=_step("pay", "sync_b.value + 1"),
    sync_d=_step("sync", "pay_a.value * 10"),
    sync_e=_step("sync", "sync_d.value * 10"),
    meet=JOIN,
    pay_each=_step("pay", "item + pay_c.value + sync_e.value", for_each={"items": [1000, 2000], "max_items": 2}),
    nap={"kind": "wait", "seconds": 1.2},
    ready=_step("probe", "3", poll={"until": "result.value == 3", "every": 0.1, "max_seconds": 3600}),
    pay_confirmed=_step("pay", "pay_a.value + 3", confirm=True),
    pay_some=_pay_some(5, -6, 7),
    sync_total=_step(
        "sync", "sum([each.value for each in pay_each] + [row.item for row in pay_some.done]) + ready.value"
    ),
)
TOTAL, CLONE_TOTAL = 3221, 21
CLONE = plan(
    "start>pay_a>pay_some>sync_total",
    fields={"order": {"type": "string"}},
    pay_a=_step("pay", "1", reuse=True),
    pay_some=_pay_some(5, 7, CLONE_TOTAL - 13, reuse=True),
    sync_total=_step("sync", "sum([row.value.value for row in pay_some.done]) + pay_a.value"),
)
"""What every third plan is cloned into, once it has run. Only its last item and its total are new."""


class Workload:
    def __init__(self, install, cards):
        self.install, self.cards, self.active, self.completed = install, cards, [], []
        self.to_clone, self.clones, self.last_error = [], set(), None
        self.seen = {}
        """The events that each run showed while faults were falling. Its final history must begin with them."""

    def tend(self, wanted):
        """Keeps that many runs going. A request that meets an outage is made again next time."""
        try:
            while self.to_clone:
                # Its total is not known beforehand, so it may be a repeat.
                clone = self.to_clone[-1].clone(CLONE).freeze().approve(acknowledge_repeats=True)
                self.active.append(clone)
                self.clones.add(clone.id)
                self.to_clone.pop()
            while len(self.active) < wanted:
                self.active.append(self.install.approve(DOCUMENT))
            for run in list(self.active):
                self._tend(run)
        except (AssertionError, httpx.TransportError) as error:
            self.last_error = error

    def _standing(self, run):
        return self.install.client("auditor").get(f"/api/plans/{run.id}/run")

    def _tend(self, run):
        answer = self._standing(run)
        if answer.status_code == 404:
            run.start(order=run.id)
            return
        standing = ok(answer)
        if standing["outcome"] == "completed":
            self.active.remove(run)
            self.completed.append(run)
            if run.id not in self.clones and len(self.completed) % 3 == 1:
                self.to_clone.append(run)
        elif standing["outcome"] != "running":
            for frame in standing["indeterminate"]:
                verdict = self._card_verdict(run) if frame["node"] == "charge" else _verdict(run, frame)
                ok(run.post("run/resolve", "admin", frame=frame["frame"], reason="Ledger.", **verdict))
            ok(run.post("run/resume"))
        else:
            self.seen[run.id] = run.events()
            for wait in standing["waiting"]:
                if wait["reason"] == "confirm":
                    ok(run.post("run/confirm", "approver", frame=wait["frame"], verdict="confirm"))

    def _card_verdict(self, run):
        return {"verdict": "happened" if self.cards.keys.get(run.id) else "did_not_happen"}

    def audit(self):
        """What went wrong, and what happened in all."""
        wrong, totals, keys = [f"{run.id} is stuck: {self._standing(run).text}" for run in self.active], Counter(), {}
        if self.active or self.to_clone:
            wrong.append(f"work was left, and the last request that failed said: {self.last_error}")
        if not self.completed:
            return [*wrong, "no run completed, so nothing was checked"], totals
        public_key = read_key(self.install.command("public-key").stdout.encode())
        for run in self.completed:
            events, ledger, card_keys = run.events(), run.invocations(), self.cards.keys.get(run.id, ())
            charges = [{"node": "charge", "value": run.id, "key": key} for key in card_keys]
            is_clone = run.id in self.clones
            faults = [
                *broken_promises(events, ledger, self.seen.get(run.id, []), CLONE_TOTAL if is_clone else TOTAL),
                *(wrong_reuse(ledger) if is_clone else [*wrong_charges(ledger, charges), *wrong_waits(events)]),
                *unproven(run.evidence(), public_key),
            ]
            wrong += [f"{run.id}: {fault}" for fault in faults]
            keys[run.id] = ledger + charges
            totals.update(event.get("kind") or event.get("verdict") or event["type"] for event in events)
            totals["calls_at_a_tool_process_death"] += sum(
                event["error"]["code"] == "tool_process_died" for event in events if event["type"] == "attempt_ended"
            )
            totals["reused_results"] += sum("reused_from" in event for event in events)
            totals["invocations"] += len(ledger)
        totals["keys_in_progress"] = self.cards.conflicts
        return [*wrong, *wrong_keys(keys)], totals


def _verdict(run, frame):
    value = next(e["args"]["value"] for e in run.events("node_entered") if e["frame"] == frame["frame"])
    if any((line["node"], line["value"]) == (frame["node"], value) for line in run.invocations()):
        return {"verdict": "happened", "value": {"value": value}} if value >= 0 else {"verdict": "failed"}
    return {"verdict": "did_not_happen"}


def broken_promises(events, ledger, seen, total=TOTAL):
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
    yield from (f"never invoked: {call}" for call in calls.values() if not times[call] and call[0] != "charge")
    yield from (f"paid again unasked: {c}" for c in times if c[0].startswith("pay") and times[c] > 1 + may_repeat[c])
    if ("sync_total", total) not in times:
        yield "it came to the wrong total"


def wrong_waits(events):
    parked = Counter(event["node"] for event in events if event["type"] == "node_parked")
    yield from (f"{node} waited {parked[node]} times" for node in ("nap", "pay_confirmed") if parked[node] != 1)


def wrong_reuse(ledger):
    new = {("pay_some", CLONE_TOTAL - 13), ("sync_total", CLONE_TOTAL)}
    yield from (f"not reused: {made}" for made in {(line["node"], line["value"]) for line in ledger} - new)


def unproven(pack, public_key):
    """Among the rest, this finds a wait that was cut short and a call that nobody confirmed."""
    try:
        verify(io.BytesIO(pack), public_key)
    except Unproven as error:
        yield f"its evidence does not verify: {error}"


def wrong_charges(ledger, charges):
    if len(charges) != 1:
        yield f"the card was charged {len(charges)} times"
    if charges and any(line["node"] == "pay_voucher" for line in ledger):
        yield "paid by card and by voucher"


def wrong_keys(ledgers):
    """A call has one key on all its attempts, except that each poll has its own. No other call shares it."""
    keys, calls = defaultdict(set), defaultdict(set)
    for run_id, ledger in ledgers.items():
        for line in ledger:
            made = run_id, line["node"], line["value"]
            keys[made].add(line["key"])
            calls[line["key"]].add(made)
    yield from (f"its key changed: {made}" for made in keys if len(keys[made]) > 1 and made[1] != "ready")
    yield from (f"they share a key: {sorted(sharing)}" for sharing in calls.values() if len(sharing) > 1)
