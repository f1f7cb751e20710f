import json
from datetime import UTC, datetime, timedelta

from tests.support.documents import plan, send

SECRET = "s3cret-of-the-worker"


def test_a_pack_is_exported_and_checked_with_no_server_across_time_zones_and_without_secrets(install, tmp_path):
    team = install()
    team.configure('[secrets]\nnames = ["PAYMENTS_KEY"]')
    (tmp_path / "leaky.py").write_text(
        "import os, plangate\n"
        "@plangate.tool(name='leak', effect='read')\n"
        "def leak(fail: bool):\n"
        "    if fail: raise RuntimeError(os.environ['PAYMENTS_KEY'])\n"
        "    return {'z': os.environ['PAYMENTS_KEY'], 'a': {'y': 1, 'b': 2}}\n"
    )
    team.env |= {
        "PLANGATE_TOOLS": f"{team.env['PLANGATE_TOOLS']},leaky",
        "PYTHONPATH": f"{team.env['PYTHONPATH']}:{tmp_path}",
    }
    web, worker = team.web(TZ="America/New_York"), team.worker(TZ="Asia/Kolkata", PAYMENTS_KEY=SECRET)
    leaks = {name: {"kind": "call", "tool": "leak", "args": {"fail": name == "b"}} for name in "ab"}
    began = datetime.now(UTC)
    run = team.start(plan("start>a>b:error>c", c=send(), **leaks))
    assert run.ends()["outcome"] == "completed"
    assert all(began < datetime.fromisoformat(e["at"]) < began + timedelta(minutes=5) for e in run.events())

    pack, key = tmp_path / "pack.jsonl", tmp_path / "key.pem"
    denied = team.command("export", run.id, "--output", pack, check=False, PLANGATE_TOKEN=team.token())
    assert ("Only an auditor" in denied.stderr, pack.exists()) == (True, False)
    token = team.command("agent", "add", "checker", "--owner=admin", "--role=auditor").stdout.split()[-1]
    team.command("export", run.id, "--output", pack, PLANGATE_TOKEN=token)
    key.write_text(team.command("public-key").stdout)

    pages = [f"/plans/{run.id}/{tail}" for tail in ("run/", "run/events/", "run/frames/2/", "run/frames/3/")]
    shown = [team.client("auditor").get(path).raise_for_status().text for path in (*pages, "/runs/calls.csv")]
    assert SECRET not in "".join([*shown, pack.read_text(), json.dumps(run.events()), web.output, worker.output])
    assert all("[secret:PAYMENTS_KEY]" in text for text in (*shown[1:], pack.read_text()))
    web.kill()

    nowhere = {"PLANGATE_HOME": str(tmp_path / "nowhere"), "DATABASE_URL": "", "TZ": "Australia/Adelaide"}
    said = team.command("verify", pack, "--key", key, **nowhere).stdout
    assert said.startswith("Verified:")
    assert " UTC by approver" in said
    assert not (tmp_path / "nowhere").exists()
    pack.write_text(pack.read_text().replace("PAYMENTS_KEY", "PAYMENTS_KEX", 1))
    failed = team.command("verify", pack, "--key", key, check=False, **nowhere)
    assert (failed.returncode, "(batch 4) is wrong" in failed.stderr) == (1, True), failed.stderr
