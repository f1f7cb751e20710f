import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.documents import call, expr, look, plan, send
from tests.support.install import ROOT, RemotePlan, ok, sign_in
from tests.support.seed import PASSWORD

AWKWARD = {"z": 2**70, "a": "nul \0 and \u202e"}


def restored(install, source, file, **env):
    """Sessions are not restored, so its admin signs in again."""
    copy = install(empty=True, TEST_LEDGER=str(source.folder), **env)
    copy.printed = copy.command("restore", file).stdout
    copy.credentials = dict(source.credentials)
    copy.serve()
    for name in ("admin", "approver", "auditor"):
        assert copy.client(name).get("/api/plans").status_code == 401
        copy.client(name).cookies.clear()
        assert sign_in(copy.client(name), name, PASSWORD).status_code == 302
    return copy


@pytest.mark.parametrize("move_to_postgres", [False, pytest.param(True, marks=pytest.mark.one_database)])
def test_a_restored_copy_has_the_history_and_runs_nothing_by_itself(install, tmp_path, request, move_to_postgres):
    source, file = install(), tmp_path / "a backup.zip"
    source.configure("[policy]\napprovals = 1\n")
    source.serve()
    done = source.start(plan("start>a", a=look(AWKWARD)))
    done.ends()
    make, read = call("test.make_file", {"text": "kept"}), call("test.read_file", {"file": expr("make")})
    busy = source.start(plan("start>make>slow>read", make=make, slow=send(gate="slow"), read=read)).reaches("slow")
    approved = source.approve(plan("start>a"))
    source.command("backup", file)
    assert file.stat().st_mode & 0o777 == 0o600

    env = {"DATABASE_URL": request.getfixturevalue("postgres").new_database()} if move_to_postgres else {}
    copy = restored(install, source, file, **env)
    assert "held for an admin: 1" in copy.printed
    assert "sent back for review: 1" in copy.printed
    assert RemotePlan(copy, done.id).events() == done.events()
    assert RemotePlan(copy, done.id).get("/run")["digest"] == done.get()["digest"]
    for name in ("plangate.toml", "keys/signing.pem"):
        assert (copy.home / name).read_bytes() == (source.home / name).read_bytes()

    sent_back = RemotePlan(copy, approved.id)
    assert (sent_back.get()["state"], sent_back.post("run").status_code) == ("editable", 409)
    assert sent_back.freeze().approve().start().ends()["outcome"] == "completed"
    assert copy.start(plan("start>a")).ends()["outcome"] == "completed"

    held = RemotePlan(copy, busy.id)
    assert held.post("run/resume").status_code == 403
    (unsure,) = held.get("/run")["indeterminate"]
    ok(held.post("run/resolve", "admin", frame=unsure["frame"], verdict="happened", reason="It is in the ledger."))
    ok(held.post("run/resume", "admin"))
    assert held.ends()["outcome"] == "completed"
    assert [(call["node"], call["value"]) for call in busy.invocations()] == [
        ("make", "kept"),
        ("slow", None),
        ("read", "kept"),
    ]

    key, pack = tmp_path / "key.pem", tmp_path / "pack.jsonl"
    key.write_text(source.command("public-key").stdout)
    for checked in (done, busy, approved):
        pack.write_bytes(copy.client("auditor").get(f"/api/plans/{checked.id}/evidence").content)
        copy.command("verify", pack, "--key", key)


def test_a_backup_taken_under_load_is_of_one_instant(install, tmp_path):
    source, file, enough = install(), tmp_path / "backup.zip", Event()
    source.serve()
    source.start(plan("start>a")).ends()

    def keep_working():
        while not enough.is_set():
            source.start(plan("start>a>b"))

    with ThreadPoolExecutor() as pool:
        working = pool.submit(keep_working)
        try:
            source.command("backup", file)
        finally:
            enough.set()
        working.result()

    with zipfile.ZipFile(file) as archive:
        plans, records, runs = (rows(archive, table) for table in ("plans_plan", "plans_planrecord", "runs_run"))
    assert sum(row["log_length"] for row in plans) == len(records)
    assert {row["id"] for row in plans if row["has_run"]} == {row["plan_id"] for row in runs}


def rows(archive, table):
    columns, *values = map(json.loads, archive.read(f"tables/{table}.jsonl").splitlines())
    return [dict(zip(columns, row, strict=True)) for row in values]


def test_a_backup_of_older_tables_is_restored_and_brought_up_to_date(install, tmp_path):
    source, copy, file = install(), install(empty=True), tmp_path / "backup.zip"

    def manage(where, *arguments):
        return subprocess.run([sys.executable, ROOT / "manage.py", "migrate", *arguments], env=where.env).returncode

    assert manage(source, "socialaccount", "0003") == 0
    source.command("backup", file)
    copy.command("restore", file)
    assert (manage(source, "--check"), manage(copy, "--check")) == (1, 0)


def test_nothing_is_ever_replaced(install, tmp_path):
    source, file = install(), tmp_path / "backup.zip"
    (source.home / "keys/signing.pem").write_text("one key")
    source.command("backup", file)
    assert "exists already" in source.command("backup", file, check=False).stderr
    assert "already holds data" in source.command("restore", file, check=False).stderr

    other = install(empty=True)
    assert "holds no data" in other.command("backup", tmp_path / "nothing.zip", check=False).stderr
    (other.home / "keys/signing.pem").write_text("another key")
    assert "signing key of another install" in other.command("restore", file, check=False).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["backup.zip"]


@pytest.mark.one_database
def test_a_backup_that_is_terminated_leaves_no_file(install, tmp_path):
    program = """if True:
        import os, signal, zipfile
        from plangate.cli import main
        zipfile.ZipFile.writestr = lambda *_: (print("nearly done", flush=True), os.kill(os.getpid(), signal.SIGTERM))
        main()"""
    command = [sys.executable, "-c", program, "backup", tmp_path / "backup.zip"]

    done = subprocess.run(command, env=install().env, capture_output=True, text=True)

    assert (done.stdout, done.returncode != 0, list(tmp_path.iterdir())) == ("nearly done\n", True, [])


def test_a_damaged_backup_is_refused_and_leaves_the_install_empty(install, tmp_path):
    source, good, bad = install(), tmp_path / "good.zip", tmp_path / "bad.zip"
    source.configure("[policy]\n")
    source.command("backup", good)
    target = install(empty=True)

    def refusal(changed=None):
        if changed:
            with zipfile.ZipFile(good) as original, zipfile.ZipFile(bad, "w") as archive:
                for name, content in ({name: original.read(name) for name in original.namelist()} | changed).items():
                    archive.writestr(name, content)
        done = target.command("restore", bad, check=False)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 2), done.stderr
        assert not (target.home / "plangate.toml").exists()
        return done.stderr

    assert "No such file" in refusal()
    bad.write_bytes(good.read_bytes()[:-100])
    assert "damaged" in refusal()
    assert "outside the home" in refusal({"home/../escaped": ""})
    assert "rows of accounts_token are missing" in refusal({"tables/accounts_token.jsonl": '["id"]\n'})
    with zipfile.ZipFile(good) as original:
        newer = original.read("manifest.json").replace(b'["plans","0001_initial"]', b'["plans","0099_later"]')
    assert "A newer Plangate" in refusal({"manifest.json": newer})
    target.command("restore", good)
    assert "owned_agent" in target.command("user", "list").stdout
