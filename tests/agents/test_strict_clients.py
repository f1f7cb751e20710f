"""Clients whose models may send only what a strict schema allows."""

import asyncio
import json

import agents
import pytest
from agents.mcp import MCPServerStdio, MCPUtil
from agents.tool_context import ToolContext

from plangate.common.schemas import Schema
from tests.agents.agent import over_http
from tests.support.documents import expr, look, plan
from tests.support.install import PLANGATE, RemotePlan

agents.set_tracing_disabled(True)


def test_openai_s_agents_take_every_tool_as_strict_and_run_a_plan_with_text_alone(server):
    async def session():
        env = {"PLANGATE_URL": server.url, "PLANGATE_TOKEN": server.token()}
        params = {"command": str(PLANGATE), "args": ["mcp"], "env": env}
        async with MCPServerStdio(params, client_session_timeout_seconds=90) as mcp:
            tools = {tool.name: MCPUtil.to_function_tool(tool, mcp, True) for tool in await mcp.list_tools()}
            assert [name for name, tool in tools.items() if not tool.strict_json_schema] == []

            async def use(name, **given):
                schema = tools[name].params_json_schema
                arguments = dict.fromkeys(schema["required"]) | given
                assert Schema(schema).problem(arguments) is None
                text = json.dumps(arguments)
                context = ToolContext(None, tool_name=name, tool_call_id="1", tool_arguments=text)
                return json.loads((await tools[name].on_invoke_tool(context, text))["text"])

            plan_id = (await use("submit_plan", document=json.dumps(plan("start>a", fields={"n": True}))))["id"]
            ops = [{"op": "put_node", "node": "a", "definition": look(expr("start.n"))}]
            assert (await use("edit_plan", plan_id=plan_id, ops=json.dumps(ops)))["issues"] == []
            await use("freeze_plan", plan_id=plan_id)
            RemotePlan(server, plan_id).approve()
            return await use("start_run", plan_id=plan_id, input=json.dumps({"n": 2**70}))

    assert asyncio.run(session())["settled"][-1]["value"] == {"value": 2**70}


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("edit_plan", {"ops": "[{"}, "ops: Value error, Expecting property name"),
        ("edit_plan", {"ops": "{}"}, "ops: Input should be a valid"),
        ("start_run", {"input": '{"n": 1, "n": 2}'}, "written twice"),
        ("start_run", {"input": '{"n": NaN}'}, "not a finite number"),
    ],
)
def test_text_that_is_not_the_json_asked_for_is_refused_with_its_cause(server, tool, arguments, cause):
    with over_http(server) as agent:
        error = agent(tool, plan_id="any", **arguments)["error"]
    assert (error["code"], cause in error["message"]) == ("invalid_request", True), error
