"""An agent: the official MCP client, driven from a plain test."""

import json
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.install import PLANGATE


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def __call__(self, tool, /, **arguments):
        result = self._portal.call(partial(self._client.call_tool, tool, arguments))
        self.answer_size = len(result.content[0].text)
        answer = json.loads(result.content[0].text)
        assert result.is_error == ("error" in answer)
        return answer


@contextmanager
def _connected(transport, **options):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(transport, **options)) as client:
        yield Agent(portal, client)


def over_stdio(install, name="agent"):
    env = {"PLANGATE_URL": install.url, "PLANGATE_TOKEN": install.token(name)}
    return _connected(StdioServerParameters(command=str(PLANGATE), args=["mcp"], env=env))


def over_http(install, name="agent", **options):
    @asynccontextmanager
    async def transport():
        headers = {"Authorization": f"Bearer {install.token(name)}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
            streamable_http_client(f"{install.url}/mcp", http_client=http) as streams,
        ):
            yield streams

    return _connected(transport(), **options)
