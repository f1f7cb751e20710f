"""Servers that are built on the TypeScript SDK."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from plangate import OutcomeUnknown
from plangate.catalog.entries import CallFailed
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.registry import Catalog
from plangate.catalog.settings import CatalogSettings, McpSettings
from plangate.common.environment import home
from plangate.common.schemas import Schema
from tests.agents.published import require
from tests.support.programs import free_port, listens, wait_for

PACKAGES = ["@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/server@2.6.0", "zod@4.6.7"]


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    require("npx")
    folder = tmp_path_factory.mktemp("typescript")
    options = ["--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(["npm", "install", *options, *PACKAGES], check=True, capture_output=True)
    return str(shutil.copy(Path(__file__).with_name("typescript_server.mjs"), folder))


@pytest.fixture(scope="module", params=["1", "2"])
def _started(request, script):
    ledger = Path(script).with_name(f"ledger-{request.param}")
    server = McpSettings(command=["node", script, request.param, str(ledger)])
    with closing(Catalog(LocalTools([], home()), CatalogSettings(mcp={"bank": server}))) as catalog:
        yield SimpleNamespace(facts=catalog.facts(), tool=catalog.tool, ledger=ledger)


@pytest.fixture
def bank(_started):
    _started.ledger.write_text("")
    return _started


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        *(("pay", result) for result in ("wrong_structure", "no_structure", "wrong_block", "bare_value", "nothing")),
        *(("pay_untyped", result) for result in ("wrong_block", "bare_value", "nothing", "timeout")),
    ],
)
def test_a_payment_without_a_valid_result_is_in_doubt(bank, ctx, tool, result):
    with pytest.raises(OutcomeUnknown):
        bank.tool(f"bank.{tool}").invoke(ctx, {"result": result})
    assert bank.ledger.read_text() == "paid\n"


@pytest.mark.parametrize(("result", "message"), [("declined", "card was declined"), (5, "Input validation error")])
def test_the_tools_own_error_and_refused_arguments_are_failures(bank, ctx, result, message):
    with pytest.raises(CallFailed, match=message):
        bank.tool("bank.pay").invoke(ctx, {"result": result})
    assert bank.ledger.read_text() == ""


def test_structured_content_stays_the_value_when_an_image_comes_with_it(bank, ctx):
    assert bank.tool("bank.pay").invoke(ctx, {"result": "good"}) == {"cents": 5}
    value = bank.tool("bank.pay").invoke(ctx, {"result": "with_an_image"})
    assert ([file.read_bytes() for file in value.pop("$files")], value) == ([b"\x00\xff"], {"cents": 5})


def test_zods_patterns_for_emails_and_host_names_are_enforced(bank, ctx):
    definition, good = bank.facts.tools["bank.invite"].args_schema, {"email": "ann@example.com", "host": "example.com"}
    assert "(?=" in definition["properties"]["host"]["pattern"]
    patterns = {name: {"pattern": schema["pattern"]} for name, schema in definition["properties"].items()}
    for schema in (Schema(definition), Schema({"properties": patterns})):
        assert schema.problem(good) is None
        assert "email" in schema.problem(good | {"email": "ann..b@example.com"})
        assert "host" in schema.problem(good | {"host": "a." * 130 + "com"})
    assert bank.tool("bank.invite").invoke(ctx, good) == "Sent."


def test_a_tool_that_needs_tasks_is_named_at_start_up(script, load, tmp_path, caplog):
    catalog = load(f"[mcp.bank]\ncommand = {json.dumps(['node', script, '1', str(tmp_path / 'ledger')])}")
    catalog.check_servers()
    wait_for(lambda: "`bank.audit` can't be used: it runs only as an MCP task" in caplog.text, "the warning")
    assert (list(catalog.facts().unavailable), len(catalog.facts().tools)) == (["bank.audit"], 3)


def test_a_server_that_pays_and_dies_on_a_resumable_stream_leaves_doubt(script, load, ctx, tmp_path):
    port, ledger = free_port(), tmp_path / "ledger"
    with subprocess.Popen(["node", script, "1", ledger, str(port)]) as server:
        try:
            wait_for(lambda: listens(port), "the server's start")
            catalog = load(f'[mcp.bank]\nurl = "http://127.0.0.1:{port}/mcp"')
            catalog.facts()
            with pytest.raises(OutcomeUnknown, match="reconnection attempts were exhausted"):
                catalog.tool("bank.pay").invoke(ctx, {"result": "death"})
        finally:
            server.kill()
    assert ledger.read_text() == "paid\n"
