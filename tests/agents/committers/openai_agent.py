"""A committer on the OpenAI Agents SDK, with its default timeouts."""

import asyncio
import json
import sys

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from script import next_call

MOST_TURNS = 50


def respond(request):
    outputs = [item["output"] for item in request.input if item.get("type") == "function_call_output"]
    answers = [output if isinstance(output, str) else output[0]["text"] for output in outputs]
    call = next_call([tool.name for tool in request.tools], answers)
    return [function_call(*call, call_id=f"call-{len(answers)}") if call else assistant_message("Done.")]


async def main(server):
    async with (MCPServerStreamableHttp if "url" in server else MCPServerStdio)(server) as git:
        model = ScriptedModel([ModelStep.respond(respond)] * MOST_TURNS)
        await Runner.run(Agent("committer", model=model, mcp_servers=[git]), "Commit it.", max_turns=MOST_TURNS)


set_tracing_disabled(True)
asyncio.run(main(json.loads(sys.argv[1])))
