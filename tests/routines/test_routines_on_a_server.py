"""With real processes: the commands, MCP, a restart and a restore."""

import pytest

from tests.operations.test_back_up_and_restore import restored
from tests.routines.support import CENTS, live_on, napping
from tests.support.documents import call, expr
from tests.support.install import RemotePlan, ok

pytestmark = pytest.mark.one_database


def test_a_restart_with_a_changed_tool_and_a_restore_each_end_a_routine_and_its_instance(install, tmp_path):
    source, file = install(), tmp_path / "backup.zip"
    serving, document = source.serve(), napping()
    document["nodes"]["pay"] = call("test.charge", {"cents": expr("start.cents")}, guards={"cents": CENTS})
    plan = live_on(source, document)
    instance = ok(plan.post("instances", input={"cents": 1}))["id"]
    source.command("backup", file)
    serving.stop()
    source.serve(TEST_CHARGE_VERSION="2")
    for where, why in {source: "`test.charge` has changed", restored(install, source, file): "restored"}.items():
        assert RemotePlan(where, plan.id).get()["state"] == "editable"
        stop = RemotePlan(where, instance).ends()["interruption"]
        assert (stop["kind"], why in stop["message"]) == ("cancelled", True), stop
