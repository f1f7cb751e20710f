import json
import os
import re
import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from plangate.catalog.secrets import REFERENCE
from plangate.catalog.settings import CatalogSettings
from plangate.cli import build_app
from plangate.common import config
from plangate.common.environment import home
from plangate.common.errors import Refusal
from tests.agents import published

pytestmark = pytest.mark.one_database

GIT = {"command": "uvx", "args": ["mcp-server-git", "--repository", "/srv/café"]}
AS_IMPORTED = {"git": {"command": ["uvx", "mcp-server-git", "--repository", "/srv/café"]}}
TEXT = json.dumps({"mcpServers": {"git": GIT}}, indent=2, ensure_ascii=False)


@pytest.fixture
def imported(tmp_path, configure):
    """Runs the command, checks that Plangate takes the result, and gives its servers and all that was written."""

    def run(content, name="config.json", *options):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        printed = CliRunner().invoke(build_app(), ["import", str(file), *options], catch_exceptions=False).output
        config.forget()
        settings, text = CatalogSettings.from_file(), (home() / "plangate.toml").read_text()
        assert all(server.gate_reads and not server.tools for server in settings.mcp.values())
        assert set(re.findall(r"export (\w+)=", printed)) == settings.secret_names()
        return tomllib.loads(text).get("mcp"), printed + text

    return run


def one(**entry):
    return {"mcpServers": {"s": entry}}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        f"// mine\n{TEXT}".replace("]", ",] /* last */,").encode(),
        {"servers": {"git": GIT | {"type": "stdio"}}, "inputs": []},
        {"editor.fontSize": 12, "mcp": {"servers": {"git": GIT}}},
        {"mcpServers": {"git": {"command": "uvx mcp-server-git --repository '/srv/café'", "env": None}}},
    ],
    ids=["BOM", "UTF-16", "no BOM", "CRLF", "comments", "VS Code", "settings.json", "one line"],
)
def test_a_file_is_read_as_people_save_it(imported, content):
    assert imported(content)[0] == AS_IMPORTED


@pytest.mark.parametrize(
    ("entry", "written"),
    [
        ({"env": {"API_KEY": "hunter22"}}, "${S_API_KEY}"),
        ({"env": {"X": "q8Zr2mWx7LpB"}}, "${S_X}"),
        ({"env": {"DB": "postgresql://me:hunter22@db/shop"}}, "${S_DB}"),
        ({"env": {"PASSWORD": "${UNSET:-hunter22}"}}, "${S_PASSWORD}"),
        ({"env": {"TOKEN": "hunter22"}, "args": ["hunter22"]}, '"run", "${S_TOKEN}"'),
        ({"args": ["--token", "hunter22"]}, '"--token", "${S_TOKEN}"'),
        ({"args": ["--api-key=hunter22"]}, '"--api-key=${S_API_KEY}"'),
        ({"args": ["-e", "DB_PASSWORD=hunter22"]}, '"DB_PASSWORD=${S_DB_PASSWORD}"'),
        ({"args": ["--header", "Authorization: Bearer hunter22"]}, '"Authorization: Bearer ${S_AUTHORIZATION}"'),
        ({"args": ["--config", '{"apiKey": "hunter22"}']}, '"--config", "${S_CONFIG}"'),
        ({"args": ["mysql://me:hunter22@db/shop"]}, "${S_SECRET}"),
        ({"args": ["https://hunter22@git.example.com/repo"]}, "${S_SECRET}"),
        ({"args": ["sk-hunter22"]}, "${S_SECRET}"),
        ({"args": ["q8Zr2mWx7LpB=="]}, '"${S_SECRET}"'),
        ({"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer hunter22"}}, "Bearer ${S_AUTH"),
        ({"url": "https://example.com/mcp?v=2&apiKey=hunter22"}, "/mcp?v=2&apiKey=${S_APIKEY}"),
        ({"url": "https://example.com/q8Zr2mWx7LpB/mcp"}, "https://example.com/${S_URL_SECRET}/mcp"),
        ({"url": "https://me:hunter22@example.com/mcp"}, "Basic ${S_LOGIN}"),
        ({"env": {"A": "${env:TOKEN}", "B": "${input:api-key}"}}, 'env.A = "${TOKEN}"\nenv.B = "${API_KEY}"'),
        ({"env": {"DATABASE_URL": "${DATABASE_URL}"}}, "${MCP_DATABASE_URL}"),
    ],
)
def test_a_secret_is_written_as_a_name(imported, entry, written):
    _, output = imported(one(**entry) if "url" in entry else one(command="run", **entry))
    assert (written in output, re.findall("hunter22|q8Zr2mWx7LpB", output)) == (True, [])


def test_what_is_no_secret_stays(imported):
    args = [
        "-y",
        "@scope/server-s3@2026.8.31",
        "/Users/JSmith1985",
        "C:\\My Docs",
        "-e",
        "TOKEN",
        "x@sha256:" + "a1" * 32,
    ]
    env = {"REGION": "us-east-1", "AUTH_MODE": "oauth", "KEY_FILE": "/etc/k1e2y3.pem", "API": "https://example.com/v1"}
    more = {"PORT": 8080, "USE_AUTH": True, "DIR": "${HOME}/x", "LEVEL": "${UNSET:-warning}"}
    servers, _ = imported(one(command="npx", args=args, env=env | more))
    env |= {"PORT": "8080", "USE_AUTH": "true", "DIR": f"{os.environ['HOME']}/x", "LEVEL": "warning"}
    assert servers == {"s": {"command": ["npx", *args], "env": env}}


def test_names_are_made_valid_and_secrets_are_kept_apart(imported):
    names = ["My Filés", "my-files", "github.com/a/b", "日本語", 'x"]\n[policy]']
    servers, _ = imported(
        {"mcpServers": {name: {"command": "run", "env": {"KEY": f"secret {name}"}} for name in names}}
    )
    assert list(servers) == ["my-files-2", "my-files", "github-com-a-b", "server", "x-policy"]
    assert len({server["env"]["KEY"] for server in servers.values()}) == len(names)


def test_a_relative_path_never_means_plangates_home(imported, tmp_path):
    servers, _ = imported(
        {"servers": {"s": {"command": "run", "args": [".", "${workspaceFolder}"]}}}, ".vscode/mcp.json"
    )
    assert servers == {"s": {"command": ["run", ".", str(tmp_path)], "cwd": str(tmp_path)}}


def test_each_project_of_claude_code_keeps_its_own_servers(imported):
    remote = {"docs": {"type": "http", "url": "https://example.com/mcp"}}
    projects = {folder: {"mcpServers": {"git": GIT} | remote} for folder in ("/a", "/b")}
    servers, _ = imported({"projects": projects | {"/c": {}}})
    assert {name: server.get("cwd") for name, server in servers.items()} == {"git": "/a", "docs": None, "git-2": "/b"}


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"command": "C:\\bin\\plangate.exe", "args": ["mcp", "--tools"]}, "it is Plangate itself"),
        (
            {"url": "http://127.0.0.1/mcp", "headers": {"Authorization": "Bearer plangate_" + "a" * 48}},
            "it is Plangate",
        ),
        ({"command": "run", "env": {"KEY": "hunter22"}, "disabled": True}, "it is switched off"),
        ({"type": "sse", "url": "https://example.com/events"}, "it uses SSE, and Plangate speaks only"),
        ({"type": "SSE", "url": "https://example.com/events"}, "it uses SSE"),
        ({"url": "https://example.com/sse?v=2"}, "it uses SSE"),
        ({"type": "websocket", "url": "https://example.com/mcp"}, "it uses WebSocket"),
        ({"url": "wss://example.com/mcp"}, "it uses WebSocket"),
        ({"url": "${BASE}/mcp"}, "its `url` must have"),
        ({"command": "run", "args": ["--key", "hunter22", "${config:port}"]}, "only your client knows"),
        ({}, "it has neither"),
    ],
)
def test_a_server_is_left_out_with_the_reason(imported, entry, why):
    servers, output = imported({"mcpServers": {"git": GIT, "other": entry}})
    assert (servers, f"`other` is left out: {why}" in output) == (AS_IMPORTED, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not JSON"),
        (b'{\n"mcpServers": {"a": hunter22}}', "is not JSON: line 2"),
        (b"[" * 5000, "is not JSON"),
        (TEXT.encode("cp1252"), "is not UTF-8"),
        ([], "lists no MCP servers"),
        (one(command="run", args="hunter22"), "`args` of the server `s`"),
        (one(command="plangate", args=["mcp"]), "No server in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cant_be_used_is_refused_and_nothing_is_written(imported, content, cause):
    with pytest.raises(Refusal) as refusal:
        imported(content)
    assert (cause in refusal.value.message, "hunter22" in refusal.value.message) == (True, False)
    assert not (home() / "plangate.toml").exists()


def test_a_file_that_is_there_is_never_replaced(imported, configure):
    configure("# mine")
    with pytest.raises(Refusal, match="exists already"):
        imported(one(**GIT))
    servers, output = imported(one(**GIT), "config.json", "--print")
    assert (servers, "[mcp.s]" in output, output.endswith("# mine")) == (None, True, True)


def test_an_imported_git_server_starts_with_every_tool_gated(install, tmp_path):
    published.require("uvx")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    env = tomllib.loads(published.registry_settings()).get("env", {}) | {"API_KEY": "hunter22"}
    command, *args = published.GIT_SERVER
    entry = {"command": command, "args": [*args, "--repository", "."], "env": env}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"My Git": entry}}))

    team = install(empty=True, PLANGATE_TOOLS="")
    printed = team.command("import", tmp_path / ".mcp.json").stdout
    assert json.loads(printed[printed.index("{\n") :])["mcpServers"]["plangate"]["args"] == ["mcp", "--tools"]
    text = (team.home / "plangate.toml").read_text()
    written = tomllib.loads(text)["mcp"]["my-git"]["env"]
    secrets = {found[1]: env[name] for name, value in written.items() if (found := REFERENCE.fullmatch(value))}
    team.configure(text + "start_seconds = 100\n")  # for its first download
    tools = json.loads(team.command("tools", "--json", **secrets).stdout)["tools"]
    assert {tool["gated"] for tool in tools} == {True}
    assert "my-git.git_commit" in {tool["name"] for tool in tools}
