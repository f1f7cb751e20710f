"""What each release stored still opens, resumes and verifies. The keys and the token in there guard nothing."""

import io
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from plangate.audit.evidence.verify import read_key, verify
from tests.erasure.traces import files_holding
from tests.stored.make import NUMBER, SINGLE_CALL, TEXT, TOOLS, held_frame
from tests.support.install import RemotePlan, ok, sign_in
from tests.support.seed import PASSWORD

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def test_its_evidence_pack_verifies(stored, install):
    install(empty=True).command("verify", stored / "pack.jsonl", "--key", stored / "key.pem")


def assert_later_features_go_on(opened, single_call, key):
    for name in ("confirmed", "kept", "instance"):
        assert verify(io.BytesIO(RemotePlan(opened, name).evidence()), read_key(key)).is_sealed
    previewed = RemotePlan(opened, "previewed")
    assert [call["says"] for call in previewed.get("/effects")["calls"] if call["says"]] == ["Pay 1200 cents"]
    ok(previewed.approve().start().post("run/confirm", "approver", frame=held_frame(previewed), verdict="confirm"))
    assert previewed.ends()["outcome"] == "completed"
    assert ok(opened.client("agent").post("/api/calls", json=SINGLE_CALL))["plan"] == single_call
    assert opened.client("auditor").get("/api/plans/erased").status_code == 410


@pytest.mark.parametrize("source", [pytest.param("home.zip", marks=pytest.mark.one_database), "backup.zip"])
def test_its_install_opens_whole_and_its_runs_go_on(stored, source, install, tmp_path):
    expected = json.loads((stored / "expected.json").read_text())
    opened = install(empty=True, PLANGATE_TOOLS=TOOLS, **({"DATABASE_URL": ""} if source == "home.zip" else {}))
    stored_at = datetime.fromisoformat(expected["events"]["crashed"][-1]["at"])
    an_hour_later = {"wrapper": "tests.stored.back_in_time", "TEST_NOW": str(stored_at + timedelta(hours=1))}
    if source == "home.zip":
        shutil.unpack_archive(stored / source, opened.home)
    else:
        opened.command("restore", stored / source, **an_hour_later)
    opened.serve(**an_hour_later)
    opened.credentials["agent"] = expected["token"]
    for name in ("approver", "auditor", "admin"):
        with opened.connect() as browser:
            assert sign_in(browser, name, PASSWORD).status_code == 302
            opened.credentials[name] = browser.cookies["sessionid"]
    plans = {name: RemotePlan(opened, name) for name in expected["plans"]}
    for name, then in expected["plans"].items():
        now, was_withdrawn = plans[name].get(), (name, source) == ("approved", "backup.zip")
        assert now["document"] == then["document"]
        # A restore withdraws an approval, which gives the plan a new revision.
        assert (now["decisions"][-1] if was_withdrawn else now)["digest"] == then["digest"]

    halted = plans["halted"].ends()
    (frame,) = halted["indeterminate"] + halted["answered"]
    ok(plans["halted"].post("run/resolve", "admin", frame=frame["frame"], verdict="did_not_happen", reason="Checked."))
    for name in ("halted", "crashed") if source == "backup.zip" else ("halted",):
        ok(plans[name].post("run/resume", "admin"))
    plans["waiting"].approve().start()
    # 0.1.0 could not fix an input, so its install has no such plan.
    if source == "home.zip" and "approved" in plans:
        assert plans["approved"].start().ends()["outcome"] == "completed"
        assert plans["approved"].events("run_started")[0]["input"] == {"n": 7}

    for name in ("completed", "halted", "crashed", "waiting"):
        assert plans[name].ends()["outcome"] == "completed"
        then = expected["events"].get(name, [])
        assert plans[name].events()[: len(then)] == then
        assert plans[name].events("node_settled")[-1]["value"] == [TEXT, NUMBER]
        (tmp_path / name).write_bytes(opened.client("auditor").get(f"/api/plans/{name}/evidence").content)
    for name in ("completed", "halted", "crashed"):
        opened.command("verify", tmp_path / name, "--key", stored / "key.pem")

    if "single_call" in expected:
        assert_later_features_go_on(opened, expected["single_call"], (stored / "key.pem").read_bytes())

    # What an earlier release wrote can be found and erased, down to the pages that it left in SQLite's file.
    found = ok(opened.client("admin").get("/api/plans", params={"mentions": TEXT}))["items"]
    assert {"completed", "halted", "crashed"} <= {each["id"] for each in found}
    for each in plans.values():
        assert each.post("erase", "admin", reason="Asked for.").status_code in (200, 410)
    assert files_holding(TEXT[-1], opened.home) == []
    (tombstone := tmp_path / "tombstone").write_bytes(opened.client("admin").get("/api/plans/completed").content)
    opened.command("verify", stored / "pack.jsonl", "--key", stored / "key.pem", "--tombstone", tombstone)


def connected_to(opened):
    url = opened.env.get("DATABASE_URL")
    return closing(psycopg.connect(url) if url else sqlite3.connect(opened.home / "plangate.sqlite3"))


def test_what_its_authors_stored_counts_towards_their_quota(stored, install):
    opened = install(empty=True, PLANGATE_TOOLS=TOOLS)
    opened.command("restore", stored / "backup.zip")
    with connected_to(opened) as database:
        sizes = Counter()
        for table in ("plans_planrecord", "plans_frozentext", "plans_previewtext"):
            for plan_id, text in database.execute(f"SELECT plan_id, text FROM {table}"):
                sizes[plan_id] += len(text.encode())
        assert dict(database.execute("SELECT id, stored_bytes FROM plans_plan WHERE NOT is_erased").fetchall()) == sizes
        assert sizes


def test_what_its_routines_had_used_still_counts(install):
    opened = install(empty=True, PLANGATE_TOOLS=TOOLS)
    opened.command("restore", Path(__file__).with_name("0.2.0.dev1") / "backup.zip")
    with connected_to(opened) as database:
        [(routine, charged)] = database.execute("SELECT routine_id, amounts FROM routines_charge").fetchall()
        [balance] = database.execute("SELECT routine_id, runs, amounts FROM routines_balance").fetchall()
    assert json.loads(charged)
    assert (*balance[:2], json.loads(balance[2])) == (routine, 1, json.loads(charged))
