"""Stores an install of this version beside the earlier ones: `python -m tests.stored.make`. Once for each format."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.documents import JOIN, call, expr, plan, transform
from tests.support.install import Install, RemotePlan, ok
from tests.support.programs import wait_for

TOOLS = "tests.stored.tools"
TEXT, NUMBER = "nul \x00, \u202e and \U0001f9fe", 2**70 + 1


def document(middle):
    return plan(
        "start>draft>middle>meet>last start>number>meet",
        draft=call("stored.draft", {"text": TEXT}),
        number=call("stored.send", {"number": NUMBER}),
        middle=middle,
        meet=JOIN,
        last=transform(expr("[read_text(draft), number.number]")),
    )


PLANS = {
    "draft": document(call("stored.misspelt")),
    "waiting": document(call("stored.sync")),
    "completed": document(call("stored.send", {"number": 1})),
    "halted": document(call("stored.send", {"number": 1, "drops": True})),
    "crashed": document(call("stored.sync")),
    "approved": document(call("stored.send", {"number": expr("start.n")}, guards={"number": {"maximum": 9}})),
}
PLANS["approved"]["nodes"]["start"]["fields"] = {"n": {"type": "integer"}}

PRICED = plan(
    "start>price>nap>up>pay",
    price=call("stored.price"),
    nap={"kind": "wait", "seconds": 0.01},
    up=call("stored.price", poll={"until": "result > 0", "every": 1, "max_seconds": 9}),
    pay=call("stored.pay", {"cents": expr("price")}, confirm=True),
)
CENTS = {"type": "integer", "minimum": 1, "maximum": 5000}
ROUTINE = plan(
    "start>pay",
    fields={"cents": CENTS},
    pay=call("stored.pay", {"cents": expr("start.cents")}, guards={"cents": CENTS}),
) | {"routine": {"days": 30, "runs_per_day": 5, "amount_per_day": {"USD": 50}}}
SINGLE_CALL = {"tool": "stored.pay", "args": {"cents": 5001}, "key": "once"}


def held_frame(run):
    return wait_for(lambda: [each["frame"] for each in run.get("/run")["waiting"] if each["calls"]], "the question")[0]


def add_what_format_2_can_hold(install):
    """A preview, waits, a confirmation, reuse, a routine with an instance, a single call and a tombstone."""
    agent = install.client("agent")
    for name, each in {"confirmed": PRICED, "previewed": PRICED, "routine": ROUTINE, "erased": PRICED}.items():
        ok(agent.post("/api/plans", json={"id": name, "document": each}))
    confirmed = RemotePlan(install, "confirmed").freeze().approve().start()
    ok(confirmed.post("run/confirm", "approver", frame=held_frame(confirmed), verdict="confirm"))
    confirmed.ends()
    ok(confirmed.post("clone", id="kept"))
    ok(RemotePlan(install, "kept").post("keep"))
    RemotePlan(install, "kept").freeze().approve().start().ends()
    previewed = RemotePlan(install, "previewed").freeze()
    wait_for(lambda: previewed.get()["preview"]["state"] == "ready", "the preview")
    routine = RemotePlan(install, "routine").freeze().approve(acknowledge_routine=True)
    ok(routine.post("instances", id="instance", input={"cents": 100}))
    RemotePlan(install, "instance").ends()
    ok(RemotePlan(install, "erased").post("erase", "admin", reason="Asked for."))
    return ok(agent.post("/api/calls", json=SINGLE_CALL))["plan"]


def fill(install):
    server = install.serve(TEST_SYNC_HANGS="yes")
    for name, each in PLANS.items():
        ok(install.client("agent").post("/api/plans", json={"id": name, "document": each}))
    plans = {name: RemotePlan(install, name) for name in PLANS}
    plans["waiting"].freeze()
    plans["approved"].freeze().approve(input={"n": 7})
    for name in ("completed", "halted"):
        plans[name].freeze().approve().start().ends()
    (frame,) = plans["halted"].ends()["indeterminate"]
    for verdict in ("happened", "failed"):
        ok(plans["halted"].post("run/resolve", "admin", frame=frame["frame"], verdict=verdict, reason="A guess."))
    crashed = plans["crashed"].freeze().approve().start()
    wait_for(lambda: "middle" in [event["node"] for event in crashed.events("node_entered")], "the call that hangs")
    record = {
        "plans": {name: {key: each.get()[key] for key in ("document", "digest")} for name, each in plans.items()},
        "events": {name: plans[name].events() for name in ("completed", "halted", "crashed")},
        "token": install.token(),
        "single_call": add_what_format_2_can_hold(install),
    }
    pack = install.client("auditor").get("/api/plans/completed/evidence").raise_for_status().content
    server.kill()
    return record, pack


if __name__ == "__main__":
    kept = Path(__file__).with_name(version("plangate"))
    kept.mkdir()
    with tempfile.TemporaryDirectory() as scratch, closing(Install(Path(scratch), PLANGATE_TOOLS=TOOLS)) as made:
        expected, evidence = fill(made.seeded())
        with closing(sqlite3.connect(made.home / "plangate.sqlite3")) as database:
            database.executescript("DELETE FROM runs_workerseen; VACUUM")  # a worker's name holds its machine's
        (kept / "expected.json").write_text(json.dumps(expected) + "\n")
        (kept / "pack.jsonl").write_bytes(evidence)
        (kept / "key.pem").write_text(made.command("public-key").stdout)
        made.command("backup", kept / "backup.zip")
        shutil.make_archive(kept / "home", "zip", made.home)
