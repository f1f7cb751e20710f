"""A committer on the official Python client."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from script import next_call


async def show_progress(progress, total, message):
    print(message)


async def main(server):
    async with (
        httpx2.AsyncClient(headers=server["headers"], timeout=60) as http,
        Client(streamable_http_client(server["url"], http_client=http)) as client,
    ):
        names, answers = [tool.name for tool in (await client.list_tools()).tools], []
        while call := next_call(names, answers):
            result = await client.call_tool(*call, progress_callback=show_progress)
            answers.append(result.content[0].text)


asyncio.run(main(json.loads(sys.argv[1])))
