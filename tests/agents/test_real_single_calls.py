"""Programs that know nothing of Plangate commit through `/mcp/tools` and the published git server.

Each is a process of its own, from `committers`. `uv run pytest -m every_client` adds the agent frameworks.
"""

import json
import re
import shutil
import subprocess
import sys
import uuid
from functools import cache
from itertools import product, starmap
from pathlib import Path

import pytest
from playwright.sync_api import expect

from plangate import Client
from tests.agents.published import GIT_SERVER, declared, require
from tests.support.browser import sign_in
from tests.support.install import PLANGATE, Process
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.one_database

COMMITTERS = Path(__file__).with_name("committers")
TYPESCRIPT_CLIENT = "@modelcontextprotocol/client@2.6.0"
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
FRAMEWORKS = ("openai_agent.py", "langgraph_agent.py")


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--quiet")

    def git(self, *arguments):
        return subprocess.check_output(["git", "-C", self.folder, *arguments], text=True).strip()

    def stage_a_file(self):
        """Gives its name, which also serves as the message of its commit."""
        (self.folder / (name := f"note-{uuid.uuid4().hex[:8]}")).write_text("Remember the milk.\n")
        self.git("add", name)
        return name

    def commits(self, message):
        return self.git("log", "--all", "--format=%H", f"--grep={message}").split()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def gateway(_new_install, repository):
    with _new_install(PLANGATE_LEASE_SECONDS="15") as own:
        server = declared("git", [*GIT_SERVER, "--repository", str(repository.folder)])
        own.configure(f'{server}tools.git_status = {{effect = "read", gated = false}}')
        own.serve()
        yield own


@pytest.fixture(scope="module")
def command_of(tmp_path_factory):
    @cache
    def command(program):
        if program == "langgraph_agent.py":
            return ["uv", "run", "--quiet", "--script", COMMITTERS / program]
        if program.endswith(".py"):
            return [sys.executable, COMMITTERS / program]
        require("npx")
        folder = tmp_path_factory.mktemp("node")
        options = ["--prefix", folder, "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *options, TYPESCRIPT_CLIENT], check=True)
        return ["node", shutil.copy(COMMITTERS / program, folder)]

    return command


@pytest.fixture
def committer(program, command_of, gateway, repository, tmp_path):
    """Starts the program, with an entry of `mcpServers` as its only setting."""
    started = []

    def start(entry, message):
        command = [*command_of(program), json.dumps(entry), repository.folder, message]
        env = gateway.env | NO_TRACING | {"PYTHONUNBUFFERED": "1"}
        started.append(Process(command, env, tmp_path / f"{len(started)}.log"))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def link_from(process):
    return re.search(r"http://\S+/plans/[\w-]+/", process.says("/plans/").output)[0]


def entry_for(gateway, transport):
    if transport == "http":
        return {"url": f"{gateway.url}/mcp/tools", "headers": {"Authorization": f"Bearer {gateway.token()}"}}
    env = {"PLANGATE_URL": gateway.url, "PLANGATE_TOKEN": gateway.token()}
    return {"command": str(PLANGATE), "args": ["mcp", "--tools"], "env": env}


def opt_in(*values):
    return pytest.param(*values, marks=pytest.mark.every_client)


@pytest.mark.parametrize(
    ("program", "transport", "approved"),
    [
        ("official_client.py", "http", "while it is dead"),
        ("official_client.mjs", "http", "while it asks again"),
        opt_in("official_client.py", "http", "while it asks again"),
        opt_in("official_client.mjs", "http", "while it is dead"),
        *starmap(opt_in, product(FRAMEWORKS, ("http", "stdio"), ("while it is dead", "while it asks again"))),
    ],
)
def test_a_commit_waits_for_a_person_and_is_made_once_though_its_client_is_killed(
    gateway, repository, committer, new_page, transport, approved
):
    entry = entry_for(gateway, transport)
    client, message = Client(gateway.url, gateway.token()), repository.stage_a_file()
    earlier_plans = client.plans()

    first = committer(entry, message)
    page = sign_in(new_page(), "approver", PASSWORD, gateway.url)
    page.goto(link := link_from(first))
    assert re.search(rf"new file: +{message}", first.output), "The status should pass without a person."
    assert first.alive
    first.kill()
    if approved == "while it asks again":
        assert link_from(second := committer(entry, message)) == link

    expect(page.get_by_role("main")).to_contain_text(message)
    assert repository.commits(message) == []
    page.get_by_role("button", name="Approve").click()
    if approved == "while it is dead":
        page.wait_for_url("**/run/")
        assert client.wait_for_run(link.split("/")[-2], 60)["outcome"] == "completed"
        second = committer(entry, message)

    assert second.wait() == 0, second.output
    [commit] = repository.commits(message)
    assert second.output.splitlines()[-1] == f"Changes committed successfully with hash {commit}"
    assert [plan["url"] for plan in client.plans() if plan not in earlier_plans] == [link]


@pytest.mark.parametrize("program", [opt_in(program) for program in FRAMEWORKS])
def test_the_same_agents_commit_with_no_plangate_in_between(gateway, repository, committer):
    program, *arguments = GIT_SERVER
    message = repository.stage_a_file()
    direct = committer({"command": program, "args": arguments, "env": gateway.env}, message)
    assert direct.wait() == 0, direct.output
    [commit] = repository.commits(message)
    assert direct.output.splitlines()[-1] == f"Changes committed successfully with hash {commit}"
