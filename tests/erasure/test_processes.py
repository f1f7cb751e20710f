"""Erasure with real processes: kills, other processes' caches, backups, commands and MCP."""

import os

import httpx
import psutil
import pytest

from plangate.audit.erasure import families, upkeep
from plangate.common.offload import OffloadProcess
from plangate.plans.content import content_of
from tests.agents.agent import over_http
from tests.erasure.traces import ADDRESS, REASON, erase, files_holding, modules_holding, personal
from tests.permissions.table import MCP
from tests.support.documents import plan, send
from tests.support.install import ok
from tests.support.plans import frozen
from tests.support.programs import wait_for


def test_a_killed_erasure_leaves_a_family_whole_or_gone_and_finishes_by_itself(install, tmp_path):
    site = install()

    def serve_until(step):
        return site.spawn("serve", f"--port={site.port}", wrapper="tests.erasure.dying", TEST_DIE_BEFORE=step)

    def erase_and_die(process):
        with pytest.raises(httpx.TransportError):
            run.post("erase", "admin", reason=REASON)
        assert process.wait() == -9

    # 1. With every row removed, and the transaction still open.
    process = serve_until("cleanup.schedule").says("Plangate is at")
    run = site.start(personal())
    run.ends()
    clone, pack = run.clone(), run.evidence()
    erase_and_die(process)
    # 2. Just after the commit.
    process = serve_until("cleanup._remove_artifacts").says("Plangate is at")
    assert run.evidence().splitlines()[1:-1] == pack.splitlines()[1:-1]
    assert ADDRESS in clone.get()["document"]["title"]
    erase_and_die(process)
    assert any("artifacts" in path for path in files_holding(ADDRESS, site.home))
    # 3. A backup from this moment carries the tombstones, and what is still to do.
    site.command("backup", backup := tmp_path / "backup.zip")
    copy = install(empty=True)
    copy.command("restore", backup)
    copy.credentials = site.credentials
    for each in (site, copy):
        each.serve()
    for each in (site, copy):
        wait_for(lambda: not files_holding(ADDRESS, each.home), "the end of the erasure")  # noqa: B023
        assert [each.client("agent").get(f"/api/plans/{it.id}").status_code for it in (run, clone)] == [410, 410]

    files = {"pack": pack, "tombstone": copy.client("agent").get(f"/api/plans/{run.id}").content}
    for name, content in (files | {"key": site.command("public-key").stdout.encode()}).items():
        (tmp_path / name).write_bytes(content)
    printed = site.command(
        "verify", tmp_path / "pack", "--key", tmp_path / "key", "--tombstone", tmp_path / "tombstone"
    )
    assert "The pack holds the whole history that was erased." in printed.stdout


@pytest.mark.one_database
def test_commands_and_mcp_tools_answer_erased(server):
    gone = server.submit(plan("start>a"))
    [tombstone] = ok(gone.post("erase", "admin", reason=REASON))["tombstones"]
    with over_http(server) as agent:
        for row in (row for row in MCP if "plan_id" in (row.body or {})):
            answer = agent(row.request, **row.body | {"plan_id": gone.id})["error"]
            assert (answer["code"], answer["tombstone"]) == ("erased", tombstone), row
    shown = server.command("show", gone.id, check=False, PLANGATE_TOKEN=server.token())
    assert (shown.returncode, REASON in shown.stderr, tombstone["digest"] in shown.stderr) == (2, True, True)


@pytest.mark.one_database
def test_a_process_forgets_what_another_has_erased_and_ends_its_children(cast, monkeypatch):
    monkeypatch.setattr(upkeep, "WATCH_SECONDS", 0.01)
    monkeypatch.setattr(upkeep.Upkeep, "_work", lambda _: None)
    monkeypatch.setattr(families.cleanup, "finish", lambda _: None)  # as if it ran elsewhere
    text, child, watching = ADDRESS[::-1], OffloadProcess(), upkeep.Upkeep()
    stored = frozen(cast, plan("start>a", a=send(text)))
    content_of(stored)
    pid = child.call(os.getpid)
    erase(cast, stored.pk)
    assert modules_holding(text)
    watching.start()
    try:
        wait_for(lambda: not psutil.pid_exists(pid), "the child's end")
    finally:
        watching.stop()
    assert (modules_holding(text), child.call(os.getpid) != pid) == ([], True)
    child.close()
