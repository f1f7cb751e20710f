"""The manual's links, and its examples that no other test follows."""

import re
import shutil
import subprocess

import pytest

from plangate.catalog.python.functions import LocalTools
from plangate.common.config import section
from plangate.notices.receivers import Notices
from plangate.plans.policy import policy
from plangate.runs.artifacts.resolvers import ArtifactSettings
from plangate.toolkit import Artifact, CallContext
from tests.examples.test_docs import blocks
from tests.support.install import ROOT, RemotePlan

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_settings_for_policy_notices_and_artifacts_are_valid(configure):
    configure("\n".join(blocks("policy.md", "toml") + blocks("artifacts.md", "toml")))
    assert policy().approvals_by_tool == {"shop.refund": 2}
    assert section("notices", Notices).waiting
    assert section("artifacts", ArtifactSettings).resolvers == {"bucket": "my_storage:Bucket"}


def test_the_artifact_tools_load_and_read(tmp_path, monkeypatch):
    (tmp_path / "manual_artifacts.py").write_text(*blocks("artifacts.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    _, count_lines = LocalTools(["manual_artifacts"], tmp_path).listing.tools.values()
    assert count_lines.invoke(CallContext("plan", "node", 1, "key"), {"file": Artifact.from_text("a\nb\n")}) == 2


def test_the_api_walk_runs_a_plan(server):
    if not shutil.which("curl"):
        pytest.skip("curl is missing: apt install curl")
    (script,) = blocks("api.md", "sh")
    script = script.replace("shop.get_order", "test.look").replace('"id": 1042', '"value": 1042')
    *until_approval, start = script.splitlines()
    env = server.env | {"PLANGATE_TOKEN": server.token()}
    subprocess.run(["bash", "-ec", "\n".join(until_approval)], env=env, check=True)
    approved = RemotePlan(server, "order-1042").approve()
    subprocess.run(["bash", "-ec", f"{until_approval[0]}\n{start}"], env=env, check=True)
    assert (approved.ends()["outcome"], approved.invocations()[0]["value"]) == ("completed", 1042)
