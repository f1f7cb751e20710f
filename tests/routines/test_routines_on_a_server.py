"""With real processes: the commands, MCP, a restart and a restore."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.agents.agent import over_http
from tests.examples.test_docs import blocks
from tests.operations.test_back_up_and_restore import restored
from tests.routines.support import CENTS, live_on, napping, routine
from tests.support.documents import call, expr, plan, send
from tests.support.install import RemotePlan, ok
from tests.support.tools import open_gate

pytestmark = pytest.mark.one_database


def test_a_restart_with_a_changed_tool_and_a_restore_each_end_a_routine_and_its_instance(install, tmp_path):
    source, file = install(), tmp_path / "backup.zip"
    serving, document = source.serve(), napping()
    document["nodes"]["pay"] = call("test.charge", {"cents": expr("start.cents")}, guards={"cents": CENTS})
    payments = live_on(source, document)
    instance = ok(payments.post("instances", input={"cents": 1}))["id"]
    source.command("backup", file)
    serving.stop()
    source.serve(TEST_CHARGE_VERSION="2")
    copy = restored(install, source, file)
    for count in ("for an admin: 0", "plans sent back for review: 0", "live routines ended", "instances cancelled: 1"):
        assert count in copy.printed
    for where, why in {source: "`test.charge` has changed", copy: "restored"}.items():
        assert RemotePlan(where, payments.id).get()["state"] == "editable"
        stop = RemotePlan(where, instance).ends()["interruption"]
        assert (stop["kind"], why in stop["message"]) == ("cancelled", True), stop


def test_a_command_that_ends_a_routine_cancels_a_busy_instance_though_it_can_not_load_the_tools(install):
    site = install()
    site.serve()
    payments = live_on(site, routine("start>slow>pay", {"slow": send(gate="busy")}))
    instance = RemotePlan(site, ok(payments.post("instances", input={"cents": 1}))["id"]).reaches("slow")
    site.command("user", "deactivate", "approver", PLANGATE_TOOLS="no_such_module")
    open_gate("busy", site.folder)
    assert instance.ends()["outcome"] == "aborted"
    assert [each["node"] for each in instance.invocations()] == ["slow"]


def test_the_manuals_line_for_cron_runs_once_a_night(server, tmp_path):
    document = plan("start>sweep", sweep=send()) | {"routine": {"days": 7, "runs_per_day": 2}}
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/plangate").symlink_to(Path(sys.executable).with_name("plangate"))
    (tmp_path / ".plangate-token").write_text(server.token())
    ok(server.client("agent").post("/api/plans", json={"id": "sweep", "document": document}))
    RemotePlan(server, "sweep").freeze().approve(acknowledge_routine=True)
    line = blocks("routines.md", "crontab")[0].splitlines()[-1].split(maxsplit=5)[-1].replace(r"\%", "%")
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "PLANGATE_URL": server.url}
    for _ in range(2):
        said = subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True, check=True).stdout
        assert "Run: completed" in said
    [instance] = RemotePlan(server, "sweep").get("/instances")["items"]
    assert len(RemotePlan(server, instance["id"]).invocations()) == 1


def test_submitting_a_routine_gives_its_limits(server, tmp_path):
    (file := tmp_path / "routine.json").write_text(json.dumps(routine(amount_per_day={"USD": 3}, callers=["support"])))
    said = server.command("submit", file, PLANGATE_TOKEN=server.token()).stdout
    assert "at most 50 runs and $3.00 a day. Its author and `support` may use it." in said


def test_an_agent_finds_and_uses_a_routine_until_it_is_exhausted(server):
    payments = live_on(server, routine(amount_per_day={"USD": 3}))
    with over_http(server, "agent") as agent:
        assert "use_routine" in agent("get_plan", plan_id=payments.id)["next"]
        [listed] = [each for each in agent("list_routines")["routines"] if each["id"] == payments.id]
        assert listed["fields"] == {"cents": CENTS}
        assert "On its worst day" in agent("list_routines", routine_id=payments.id)["steps"][1]
        request = {"routine_id": payments.id, "input": '{"cents": 250}'}
        for _ in range(2):
            assert agent("use_routine", instance_id=f"{payments.id}-1", **request)["outcome"] == "completed"
        assert agent("use_routine", instance_id=f"{payments.id}-2", **request)["error"]["code"] == "routine_exhausted"
    command = partial(server.command, check=False, PLANGATE_TOKEN=server.token())
    assert "1 of 50 runs, 2.5 of 3 USD" in command("routines").stdout
    refusal = command("use", payments.id, "--input", '{"cents": 51}')
    assert (refusal.returncode, "allows $3.00 a day" in refusal.stderr) == (2, True)
    assert (
        f"an instance of the routine {payments.id}, which approver approved"
        in command("show", f"{payments.id}-1").stdout
    )
