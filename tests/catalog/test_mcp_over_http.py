import threading
from contextlib import contextmanager

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

from plangate.catalog.entries import CallFailed
from tests.support.programs import free_port, wait_for

TOKEN = "token-0123456789"


@contextmanager
def serving(port):
    server = MCPServer("notes")

    @server.tool()
    def repeat(text: str, times: int) -> str:
        return text * times

    app = server.streamable_http_app()

    async def behind_a_token(scope, receive, send):
        allowed = scope["type"] == "lifespan" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(behind_a_token, port=port, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=web.run)
    thread.start()
    try:
        wait_for(lambda: web.started, "the server's start")
        yield
    finally:
        web.should_exit = True
        thread.join()


def declared(port):
    return f'[mcp.notes]\nurl = "http://127.0.0.1:{port}/mcp"\nheaders.Authorization = "Bearer ${{NOTES_TOKEN}}"'


def test_a_server_is_called_goes_down_and_comes_back(load, ctx, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    port, args = free_port(), {"text": "ab", "times": 1_000_000}
    with serving(port):
        catalog = load(declared(port))
        frozen, repeat = catalog.facts(), catalog.tool("notes.repeat")
        assert repeat.invoke(ctx, args) == {"result": "ab" * 1_000_000}
    with pytest.raises(CallFailed):
        repeat.invoke(ctx, args)
    assert "`notes` is unavailable" in catalog.changed(frozen)
    with serving(port):
        assert catalog.tool("notes.repeat").invoke(ctx, args | {"times": 1}) == {"result": "ab"}
        assert catalog.changed(frozen) is None


def test_a_wrong_token_is_named_as_the_cause(load, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "an-old-token")
    with serving(port := free_port()):
        assert "HTTP 401 Unauthorized" in load(declared(port)).facts().unavailable["notes"]
