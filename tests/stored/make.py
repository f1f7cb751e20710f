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
