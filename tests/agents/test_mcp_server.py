import asyncio
import json
import re
from unittest.mock import AsyncMock

import pytest

from plangate.agents import mcp_tools
from plangate.agents.summaries import PAGE_BYTES
from plangate.catalog.core.facts import Facts, ToolFacts
from plangate.plans.core import checks
from plangate.plans.core.document import parse_document
from tests.agents.agent import over_http
from tests.support.documents import call, look, plan, send
from tests.support.install import RemotePlan, ok

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture(scope="module")
def agent(server):
    with over_http(server) as connected:
        yield connected


def approved(agent, server, document):
    plan_id = agent("submit_plan", document=document)["id"]
    agent("freeze_plan", plan_id=plan_id)
    return RemotePlan(server, plan_id).approve().id


def test_no_tool_decides_and_each_description_is_short_enough_for_any_client(agent):
    tools = agent.tools()
    assert not [tool.name for tool in tools if re.search("approve|reject|confirm|decline|resolve|answer", tool.name)]
    assert all(0 < len(tool.description) <= 2048 for tool in tools)


def test_the_plan_that_teaches_the_format_has_no_issue():
    example, _ = json.JSONDecoder().raw_decode("{" + mcp_tools.submit_plan.__doc__.partition("{")[2])
    effects = {"shop.get_order": "read", "shop.refund": "write"}
    facts = Facts({name: ToolFacts(name, {}, effect, False, "1", "") for name, effect in effects.items()})
    assert checks.check(parse_document(example), facts, []) == []


def test_an_agent_finds_tools_by_name_or_by_word(agent):
    found = agent("list_tools", search="test.look charges")["tools"]
    assert [tool["name"] for tool in found] == ["test.charge", "test.look"]
    assert found[0]["args_schema"]["required"] == ["cents"]


def test_a_large_catalog_comes_without_schemas_until_a_tool_is_named():
    tools = [{"name": f"crm.t{n}", "description": "Long. " * 99, "args_schema": {}} for n in range(50)]
    client = AsyncMock(**{"tools.return_value": tools, "models.return_value": []})
    outline = asyncio.run(mcp_tools.list_tools(client))["tools"]
    assert [set(line) for line in outline] == [{"name", "description"}] * 50
    assert asyncio.run(mcp_tools.list_tools(client, "crm.t1"))["tools"] == [tools[1]]


def test_a_plan_in_yaml_runs_with_its_input_and_keeps_every_digit(agent, server):
    document = """
    nodes:
      start: {kind: entry, fields: {n: {type: integer}}}
      a: {kind: call, tool: test.look, args: {value: [{$expr: start.n}, 9007199254740993]}}
    edges: [{from: start, to: a}]
    """
    run = agent("start_run", plan_id=approved(agent, server, document), input={"n": 2**70})
    assert (run["outcome"], run["settled"][-1]["value"]) == ("completed", {"value": [2**70, 2**53 + 1]})


def test_a_plan_waits_until_a_person_decides_and_can_be_withdrawn(agent):
    plan_id = agent("submit_plan", document=plan("start>a"))["id"]
    assert agent("freeze_plan", plan_id=plan_id)["url"].endswith(f"/plans/{plan_id}/")
    assert agent("wait_for_decision", plan_id=plan_id, wait_seconds=0.1)["state"] == "reviewable"
    assert agent("start_run", plan_id=plan_id)["error"]["code"] == "not_executable"
    ops = [{"op": "set_field", "node": "gone", "field": "label", "value": "x"}]
    assert agent("edit_plan", plan_id=plan_id, ops=ops)["error"]["code"] == "not_editable"
    edited = agent("edit_plan", plan_id=plan_id, ops=ops, unfreeze=True)
    assert (edited["state"], [issue["code"] for issue in edited["issues"]]) == ("editable", ["op_ignored"])
    assert [line["id"] for line in agent("list_plans", search=plan_id)["plans"]] == [plan_id]


@pytest.mark.parametrize(
    "edit",
    [{"document": "nodes: ["}, {"document": "steps: []"}, {"document": {"steps": []}}, {"ops": [{"op": "put_nod"}]}],
)
def test_a_malformed_edit_does_not_cost_a_plan_its_approval(agent, server, edit):
    plan_id = approved(agent, server, plan("start>a"))
    assert agent("edit_plan", plan_id=plan_id, unfreeze=True, **edit)["error"]["code"] == "invalid_document"
    assert agent("get_plan", plan_id=plan_id)["state"] == "executable"


def test_a_failed_run_leads_to_a_clone_that_marks_its_repeats(agent, server):
    plan_id = approved(agent, server, plan("start>a>b", a=send(), b=send(script=["fail"])))
    run = agent("start_run", plan_id=plan_id)
    assert (run["interruption"]["kind"], "clone_plan" in run["next"]) == ("node_failed", True)
    issues = agent("clone_plan", plan_id=plan_id)["issues"]
    assert {issue["node"] for issue in issues if issue["code"] == "repeats_effect"} == {"a", "b"}


def test_an_agent_aborts_and_resumes_its_run(agent, server):
    plan_id = approved(agent, server, plan("start>a>b", a=send(gate="mcp-abort")))
    assert agent("start_run", plan_id=plan_id, wait_seconds=0)["outcome"] == "running"
    RemotePlan(server, plan_id).reaches("a")
    agent("abort_run", plan_id=plan_id)
    server.open_gate("mcp-abort")
    assert agent("get_run", plan_id=plan_id)["outcome"] == "aborted"
    agent("resume_run", plan_id=plan_id)
    assert agent("get_run", plan_id=plan_id)["outcome"] == "completed"


def pages(agent, tool, cursor, **arguments):
    while True:
        yield (page := agent(tool, **arguments))
        assert agent.answer_size < 2 * PAGE_BYTES
        if f"next_{cursor}" not in page:
            return
        arguments[cursor] = page[f"next_{cursor}"]


def test_a_large_plan_and_history_come_in_slices_that_miss_nothing(agent, server):
    names, long = [f"n{number}" for number in range(600)], "é" * 40_000
    plan_id = approved(agent, server, plan(">".join(["start", *names]), n0=look(long)))
    agent("start_run", plan_id=plan_id, wait_seconds=50)
    outline = [line["id"] for page in pages(agent, "get_plan", "offset", plan_id=plan_id) for line in page["outline"]]
    steps = [step for page in pages(agent, "get_run", "after", plan_id=plan_id) for step in page["settled"]]
    assert [step["node"] for step in steps] == ["start", *names]
    assert sorted(outline) == sorted(["start", *names])
    assert "$abridged" in steps[1]["value"]

    def in_full(**what):
        slices = pages(agent, "read_in_full", "offset", plan_id=plan_id, **what)
        return json.loads("".join(part["text"] for part in slices))

    assert in_full(seq=steps[1]["seq"])["value"] == {"value": long}
    assert in_full(node="n0")["definition"] == look(long)


def test_a_long_list_of_issues_is_cut_and_counted(agent):
    nodes = {f"n{number}": call("test.nothing") for number in range(45)}
    draft = agent("submit_plan", document=plan("start>a", **nodes))
    for answer in (draft, agent("freeze_plan", plan_id=draft["id"])["error"]):
        assert len(answer["issues"]) + answer["more_issues"] == 90  # Each is unreachable too.
        assert answer["more_issues"] > 0


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("get_plan", {}, "invalid_request"),
        ("get_plan", {"plan_id": "a", "id": "a"}, "invalid_request"),
        ("get_plan", {"plan_id": "../tools"}, "not_found"),
        ("freeze_plan", {"plan_id": "a/approve?"}, "not_found"),
        ("list_plans", {"search": "x" * 100_000}, "invalid_request"),
        ("edit_plan", {"plan_id": "a"}, "invalid_request"),
        ("submit_plan", {"document": "nodes: ["}, "invalid_document"),
        ("submit_plan", {"document": {"steps": []}}, "invalid_document"),
        ("wait_for_decision", {"plan_id": "a", "wait_seconds": 3600}, "invalid_request"),
    ],
)
def test_bad_arguments_get_an_error_with_a_fix(agent, tool, arguments, code):
    error = agent(tool, **arguments)["error"]
    assert (error["code"], bool(error["fix"])) == (code, True)


def test_an_agent_with_an_older_client_sees_only_its_own_plans(agent, server):
    plan_id = agent("submit_plan", document=plan("start>a"))["id"]
    with over_http(server, "owned_agent", mode="legacy") as other:
        assert other("get_plan", plan_id=plan_id)["error"]["code"] == "not_found"


def test_the_endpoint_takes_a_token_and_nothing_else(server):
    def post(name, **headers):
        return server.client(name).post("/mcp", json=LIST, headers={"Accept": "application/json"} | headers)

    assert ok(post("agent"))["result"]["tools"]
    assert post(None).headers["WWW-Authenticate"] == "Bearer"
    refused = [post(None), post(None, Authorization="Bearer wrong"), post("approver")]
    assert [response.status_code for response in refused] == [401, 401, 401]
    assert post("agent", Origin="https://elsewhere.example").status_code == 403
