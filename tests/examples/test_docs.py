"""The examples in docs/tools.md and docs/agents.md, as written."""

import json
import re
import textwrap

import pytest

from plangate.catalog.settings import CatalogSettings
from tests.agents.agent import over_stdio
from tests.agents.published import registry_settings, require
from tests.examples.authors import pytest_says
from tests.support.install import ROOT, RemotePlan


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("toml", blocks("tools.md", "toml"), ids=lambda toml: toml.split()[0])
def test_each_setting_is_valid(configure, toml):
    configure(toml)
    assert CatalogSettings.from_file() != CatalogSettings()


def test_the_python_tool_passes_its_test(tmp_path):
    files = ("shop_tools.py", "test_shop.py", "refund.yaml")
    for name, text in zip(files, blocks("tools.md", "python") + blocks("tools.md", "yaml"), strict=True):
        (tmp_path / name).write_text(text)
    assert "\n1 passed" in (output := pytest_says(tmp_path)), output


def test_the_walk_to_a_first_approved_plan_ends_with_the_file(install):
    require("npx")
    own, (toml,), (plan,) = install(), blocks("agents.md", "toml"), blocks("agents.md", "yaml")
    own.configure(toml.replace("trust_hints", f"{registry_settings()}trust_hints"))
    (own.home / "notes").mkdir()
    (own.home / "notes/draft.txt").write_text("Hello")
    own.serve()
    stdio, _ = (json.loads(block)["mcpServers"]["plangate"] for block in blocks("agents.md", "json"))
    assert (stdio["args"], set(stdio["env"])) == (["mcp"], {"PLANGATE_URL", "PLANGATE_TOKEN"})
    with over_stdio(own, "owned_agent") as agent:
        described = set(re.findall(r"`(\w+)`", (ROOT / "docs/agents.md").read_text()))
        assert {tool.name for tool in agent.tools()} <= described
        plan_id = agent("submit_plan", document=plan)["id"]
        (shown,) = agent("freeze_plan", plan_id=plan_id)["preview"]["calls"]
        assert (shown["says"], shown["args"]["content"]) == ("Write 5 characters to hello.txt", "Hello")
        RemotePlan(own, plan_id).approve("author_approver")
        assert agent("start_run", plan_id=plan_id)["outcome"] == "completed"
    assert (own.home / "notes/hello.txt").read_text() == "Hello"
