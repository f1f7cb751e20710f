"""The whole job with real parts: the official MCP client, Chromium, and published MCP servers."""

import re
import subprocess

from playwright.sync_api import expect

from tests.agents.agent import over_stdio
from tests.agents.published import FILE_SERVER, GIT_SERVER, declared
from tests.support.browser import sign_in
from tests.support.documents import call, expr, plan
from tests.support.seed import PASSWORD


def test_an_agent_mends_its_plan_until_it_is_approved_and_the_commit_is_there(install, new_page, tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True).strip()

    git("init", "--quiet")
    (tmp_path / "notes.txt").write_text("Remember the milk.\n")
    own, repo = install(), {"repo_path": str(tmp_path)}
    server = declared("git", [*GIT_SERVER, "--repository", str(tmp_path)])
    own.configure(f'{server}tools.git_status.effect = "read"')
    own.serve()
    page = sign_in(new_page(), "approver", PASSWORD, own.url)

    with over_stdio(own) as agent:
        effects = {tool["name"]: tool["effect"] for tool in agent("list_tools", search="git.")["tools"]}
        assert (effects["git.git_status"], effects["git.git_log"]) == ("read", "destructive")
        faulty = plan(
            "start>status>add>commit",
            status=call("git.git_status", repo),
            add=call("git.add", repo | {"files": ["notes.txt"]}),
            commit=call("git.git_commit", repo | {"message": expr("status")}),
        )
        plan_id = agent("submit_plan", document=faulty)["id"]

        def edit(node, field, value):
            return agent(
                "edit_plan", plan_id=plan_id, ops=[{"op": "set_field", "node": node, "field": field, "value": value}]
            )

        issues = {issue["code"]: issue for issue in agent("freeze_plan", plan_id=plan_id)["error"]["issues"]}
        unknown, unguarded = issues.pop("unknown_tool"), issues.pop("unguarded_argument")
        edit(unknown["node"], "tool", re.search(r"Did you mean `(.+?)`", unknown["fix"])[1])
        assert "guards" in unguarded["fix"]
        assert edit(unguarded["node"], "guards", {"message": {"type": "string"}})["issues"] == []

        page.goto(agent("freeze_plan", plan_id=plan_id)["url"])
        page.locator("#comment").fill("Use the message: Add the notes")
        page.get_by_role("button", name="Reject", exact=True).click()
        decision = agent("wait_for_decision", plan_id=plan_id)["decision"]
        assert (decision["type"], decision["by"]) == ("rejected", "approver")
        edit("commit", "args", repo | {"message": decision["comment"].partition(": ")[2]})

        page.goto(agent("freeze_plan", plan_id=plan_id)["url"])
        expect(page.get_by_role("main")).to_contain_text("Add the notes")
        page.get_by_role("button", name="Approve, to run later").click()
        assert agent("wait_for_decision", plan_id=plan_id)["state"] == "executable"
        assert git("rev-list", "--all") == ""
        run = agent("start_run", plan_id=plan_id)

    assert run["outcome"] == "completed"
    assert git("log", "--format=%s", "--name-only").split("\n\n") == ["Add the notes", "notes.txt"]
    assert git("rev-parse", "HEAD") in run["settled"][-1]["value"]


def test_a_plan_copies_text_and_reads_an_image_through_the_file_server(install, tmp_path):
    (tmp_path / "from.txt").write_text("Grüße")
    (tmp_path / "dot.png").write_bytes(b"\x89PNG\x00")
    own = install()
    own.configure(declared("files", [*FILE_SERVER, str(tmp_path)]) + "trust_hints = true")
    own.serve()
    copy = {"path": str(tmp_path / "to.txt"), "content": expr("upper(read.content)")}
    document = plan(
        "start>read>write>image>absent absent:error>noted",
        read=call("files.read_text_file", {"path": str(tmp_path / "from.txt")}),
        write=call("files.write_file", copy, guards={"content": {"type": "string", "maxLength": 10}}),
        image=call("files.read_media_file", {"path": str(tmp_path / "dot.png")}),
        absent=call("files.read_text_file", {"path": str(tmp_path / "absent.txt")}),
    )
    remote = own.start(document)
    assert remote.ends()["outcome"] == "completed"
    values = {event["node"]: event["value"] for event in remote.events("node_settled")}
    assert (tmp_path / "to.txt").read_text() == "GRÜSSE"
    assert (values["image"]["$artifact"]["size"], values["image"]["$artifact"]["media_type"]) == (5, "image/png")
    assert "ENOENT" in values["absent"]["error"]["message"]
