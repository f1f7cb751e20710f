# /// script
# dependencies = ["langgraph==1.3.6", "langchain-mcp-adapters==0.3.2"]
# ///
"""A committer on LangGraph. Its adapter needs an older MCP SDK than ours, so it has an environment of its own."""

import asyncio
import json
import sys

from langchain_core.messages import AIMessage, ToolMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from script import next_call


async def main(server):
    transport = "streamable_http" if "url" in server else "stdio"
    tools = await MultiServerMCPClient({"git": server | {"transport": transport}}).get_tools()

    def model(state):
        answers = [message.text for message in state["messages"] if isinstance(message, ToolMessage)]
        call = next_call([tool.name for tool in tools], answers)
        calls = [{"name": call[0], "args": call[1], "id": f"call-{len(answers)}"}] if call else []
        return {"messages": [AIMessage("", tool_calls=calls)]}

    graph = StateGraph(MessagesState).add_node(model).add_node(ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    await graph.compile().ainvoke({"messages": ["Commit it."]})


asyncio.run(main(json.loads(sys.argv[1])))
