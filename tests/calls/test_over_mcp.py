"""`/mcp/tools` and `plangate mcp --tools` on a real server, driven by the official client."""

import base64
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.install import PLANGATE, RemotePlan, ok
from tests.support.programs import wait_for

pytestmark = pytest.mark.one_database

ANYTHING = {"type": "object", "properties": {"then": {"description": "What to answer."}}}
LOOK = {
    "name": "look",
    "title": "Look in the box",
    "description": "Looks.\n\n  With `details`.",
    "inputSchema": ANYTHING,
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
COUNT = LOOK | {"name": "count", "outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}}}
TOOLS = [
    LOOK,
    COUNT,
    {"name": "act", "inputSchema": ANYTHING},
    {"name": "odd", "inputSchema": {"type": "object", "properties": {"x": True}}, "outputSchema": {"type": "array"}},
]
PIXEL = base64.b64encode(b"\x89PNG a pixel").decode()
TEXT, IMAGE = {"type": "text", "text": "14 kettles"}, {"type": "image", "data": PIXEL, "mimeType": "image/png"}
RESULTS = [
    {"content": [TEXT]},
    {"content": []},
    {"content": [TEXT], "structuredContent": {"result": "14 kettles"}},
    {"content": [TEXT | {"annotations": {"audience": ["user"]}}, IMAGE, TEXT], "structuredContent": {"n": 14}},
    {
        "content": [
            {"type": "resource", "resource": {"uri": "file:///a.txt", "mimeType": "text/plain", "text": "Hello"}},
            {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": PIXEL}},
            {"type": "resource_link", "uri": "file:///b", "name": "b"},
            {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        ]
    },
    {"content": [TEXT], "isError": True},
    {"content": [TEXT, IMAGE], "structuredContent": {"code": 7}, "isError": True},
]


@pytest.fixture(scope="module")
def gateway(_new_install):
    with _new_install() as install:
        (install.folder / "tools.json").write_text(json.dumps(TOOLS))
        command = [
            sys.executable,
            "-S",
            str(Path(__file__).parents[1] / "catalog/stdio_server.py"),
            str(install.folder),
        ]
        install.configure(
            f"[mcp.box]\ncommand = {json.dumps(command)}\ntrust_hints = true\ngate_reads = false\n"
            '[[policy.rules]]\ntools = ["test.erase"]\nauthors = ["staff"]'
        )
        install.serve()
        yield install


@contextmanager
def connected(install, how="http", query="", **options):
    @asynccontextmanager
    async def over_http():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {install.token()}"}, trust_env=False) as http,
            streamable_http_client(f"{install.url}/mcp/tools{query}", http_client=http) as streams,
        ):
            yield streams

    env = {"PLANGATE_URL": install.url, "PLANGATE_TOKEN": install.token()}
    stdio = StdioServerParameters(command=str(PLANGATE), args=["mcp", "--tools"], env=env)
    client = Client(over_http() if how == "http" else stdio, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield lambda method, *args, **more: portal.call(partial(getattr(client, method), *args, **more))


def dumped(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def approve_at(install, url):
    plan = RemotePlan(install, url.split("/plans/")[1].split("/")[0])
    ok(plan.post("approve", "approver", digest=plan.get()["digest"]))
    return plan


def rpc(name, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, **params}}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_callers_tools_are_listed_as_their_server_lists_them(gateway, mode):
    with connected(gateway, mode=mode) as agent:
        tools = {tool.name: dumped(tool) for tool in agent("list_tools").tools}
        assert (tools["box_look"], tools["box_count"]) == (LOOK | {"name": "box_look"}, COUNT | {"name": "box_count"})
        assert "outputSchema" not in tools["box_odd"]
        assert tools["test_pay"]["inputSchema"]["required"] == ["cents"]
        assert "test_erase" not in tools
        assert "may not use" in agent("call_tool", "test_erase", {}).content[0].text
        assert "do not fit" in agent("call_tool", "test_pay", {"cents": "5"}).content[0].text
        with pytest.raises(MCPError, match="no tool"):
            agent("call_tool", "nothing", {})


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_results_come_through_as_the_tool_gave_them(gateway, mode):
    with connected(gateway, query="?wait_seconds=0", mode=mode) as agent:

        def approved(arguments):
            approve_at(gateway, agent("call_tool", "box_act", arguments).meta["plangate/url"]).ends()
            return agent("call_tool", "box_act", arguments)

        for given in RESULTS:
            arguments = {"then": {"result": given}}
            for result in (
                agent("call_tool", "box_look", arguments),
                *([approved(arguments)] if mode == "auto" else []),
            ):
                got = dumped(result)
                if got["isError"] and got["_meta"].get("plangate/plan"):
                    assert got["content"].pop()["text"].startswith("Plangate: failed")
                assert {name: got.get(name) for name in ("content", "structuredContent", "isError")} == {
                    "structuredContent": None,
                    "isError": False,
                } | given


def test_a_python_tools_value_is_text_json_or_a_file(gateway):
    with connected(gateway, query="?wait_seconds=0") as agent:
        assert agent("call_tool", "test_peek", {"value": "Hello"}).content[0].text == "Hello"
        record = agent("call_tool", "test_peek", {"value": {"n": 1}})
        assert (record.content[0].text, record.structured_content) == ('{"n":1}', {"n": 1})
        plan = approve_at(gateway, agent("call_tool", "test_make_file", {"text": "minutes"}).meta["plangate/url"])
        plan.ends()
        assert (
            base64.b64decode(agent("call_tool", "test_make_file", {"text": "minutes"}).content[0].resource.blob)
            == b"minutes"
        )
        # A handle that a tool only repeats opens nothing.
        handle = plan.events("node_settled")[-1]["value"]
        assert json.loads(agent("call_tool", "test_peek", {"value": handle}).content[0].text) == handle


@pytest.mark.parametrize(("how", "mode"), [("http", "legacy"), ("stdio", "auto")])
def test_progress_gives_the_link_and_the_same_request_gets_the_result(gateway, how, mode):
    plans = []

    async def on_progress(progress, total, message):
        if not plans:
            plans.append(approve_at(gateway, message))

    with connected(gateway, how, mode=mode) as agent:
        assert "test_send" in {tool.name for tool in agent("list_tools").tools}
        meta = {"plangate/reason": "The customer asked."}
        result = agent("call_tool", "test_send", {"value": [how, mode]}, progress_callback=on_progress, meta=meta)
    assert result.structured_content == {"value": [how, mode]}
    assert len(plans[0].invocations()) == 1
    assert plans[0].get()["document"]["goal"] == "The customer asked."


@pytest.mark.parametrize(("how", "mode"), [("http", "auto"), ("stdio", "legacy")])
def test_a_client_that_opens_links_is_handed_the_page(gateway, how, mode):
    async def open_link(context, params):
        approve_at(gateway, params.url)
        return types.ElicitResult(action="accept")

    with connected(gateway, how, mode=mode, elicitation_callback=open_link) as agent:
        assert agent("call_tool", "test_store", {"value": [how, mode]}).structured_content == {"value": [how, mode]}


@pytest.mark.parametrize("path", ["/mcp/tools", "/api/calls"])
def test_an_answer_that_nobody_waited_for_is_kept(gateway, path):
    args = {"value": path, "gate": path[1:4]}
    ask = partial(gateway.client("agent").post, "/api/calls", json={"tool": "test.send", "args": args})
    plan = approve_at(gateway, ok(ask())["url"]).reaches("call")
    request = {"tool": "test.send", "args": args, "wait_seconds": 30}
    body = json.dumps(request if path == "/api/calls" else rpc("test_send", arguments=args))
    headers = f"Authorization: Bearer {gateway.token()}\r\nAccept: application/json\r\nContent-Type: application/json"
    with socket.create_connection(("127.0.0.1", gateway.port)) as line:
        line.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
        line.sendall(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        assert ok(ask())["status"] == "pending"
    assert ok(ask())["status"] == "pending"
    gateway.open_gate(args["gate"])
    plan.ends()
    assert ok(ask())["status"] == "done"


def test_a_request_that_its_client_cancels_takes_no_answer(gateway):
    post, request = gateway.client("agent").post, rpc("test_send", arguments={"value": "cancelled"})
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request["id"]}}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, "/mcp/tools?wait_seconds=50", json=request)
        wait_for(lambda: post("/mcp/tools", json=notice).is_success and waiting.done(), "the end of its wait")
    assert "request was cancelled" in ok(waiting.result())["result"]["content"][0]["text"]


def test_large_arguments_reach_an_ungated_tool(gateway):
    value = "x" * 300_000
    answer = ok(gateway.client("agent").post("/api/calls", json={"tool": "test.peek", "args": {"value": value}}))
    assert (answer["status"], answer["value"], answer["plan"]) == ("done", value, None)
    assert (
        gateway.client("agent").post("/mcp/tools", json=rpc("test_peek", arguments={"value": value * 15})).status_code
        == 413
    )


def test_it_takes_only_an_agents_token_from_no_other_site(gateway):
    def status(name, query="", **headers):
        return gateway.client(name).post(f"/mcp/tools{query}", json=rpc("test_peek"), headers=headers).status_code

    assert [status(name) for name in (None, "approver", "admin", "agent")] == [401, 401, 401, 200]
    assert status("agent", Origin="https://elsewhere.example") == status("agent", Host="elsewhere.example") == 403
    assert status("agent", "?wait_seconds=nan") == 422
