"""Servers that are built on the Python SDK, behind a gateway that can refuse requests."""

import gzip
import threading
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated

import anyio
import pytest
import uvicorn
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from plangate import OutcomeUnknown, TryLater
from plangate.catalog import http_client
from plangate.catalog.entries import CallFailed, NothingSent
from plangate.catalog.mcp import server as mcp_server
from plangate.catalog.registry import using
from tests.support.documents import call, plan
from tests.support.programs import free_port, wait_for

TOKEN = "token-0123456789"


@contextmanager
def serving(port, **options):
    """Its `refusals` are responses that the gateway gives in the server's place, by method and in order."""
    server, notes = MCPServer("notes", **options), SimpleNamespace(refusals={}, paid=[], heard=[])

    @server.tool()
    def repeat(text: str, times: int) -> str:
        return text * times

    @server.tool()
    def pay(result: int | str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "") -> int:
        if result == "declined":
            raise ToolError("The card was declined.")
        notes.paid.append(result)
        return result

    app = server.streamable_http_app()

    async def gateway(scope, receive, send):
        answer = app
        if scope["type"] == "http":
            headers = Request(scope).headers
            notes.heard.append(headers)
            if headers.get("Authorization") != f"Bearer {TOKEN}":
                answer = Response(status_code=401)
            elif waiting := notes.refusals.get(headers.get("Mcp-Method")):
                answer = waiting.pop(0)
        await answer(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(gateway, port=port, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=web.run)
    thread.start()
    try:
        wait_for(lambda: web.started, "the server's start")
        yield notes
    finally:
        web.should_exit = True
        thread.join()


def declared(port):
    return f'[mcp.notes]\nurl = "http://127.0.0.1:{port}/mcp"\nheaders.Authorization = "Bearer ${{NOTES_TOKEN}}"'


def busy(seconds):
    return Response(status_code=429, headers={"Retry-After": seconds})


@pytest.fixture(scope="module")
def _running():
    with serving(port := free_port()) as notes:
        notes.port = port
        yield notes


@pytest.fixture
def notes(_running, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    _running.refusals, _running.paid, _running.heard = {}, [], []
    return _running


@pytest.fixture
def catalog(notes, load):
    catalog = load(declared(notes.port))
    catalog.facts()
    return catalog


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


def test_a_server_that_was_down_at_start_up_is_asked_again_at_first_need(load, monkeypatch, caplog):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    catalog = load(declared(port := free_port()))
    catalog.check_servers()
    wait_for(lambda: "`notes` is unavailable" in caplog.text, "the warning")
    with serving(port):
        assert "notes.pay" in catalog.facts().tools


def test_a_wrong_token_is_named_as_the_cause(notes, load, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "an-old-token")
    assert "HTTP 401 Unauthorized" in load(declared(notes.port)).facts().unavailable["notes"]


def test_a_server_that_needs_oauth_says_so_at_start_up(install):
    class RefusesAll:
        async def verify_token(self, token):
            return None

    origin = f"http://127.0.0.1:{(port := free_port())}"
    auth = AuthSettings(issuer_url=origin, resource_server_url=f"{origin}/mcp", validate_token_resource=True)
    with serving(port, auth=auth, token_verifier=RefusesAll()):
        own = install()
        own.configure(declared(port))
        own.serve(NOTES_TOKEN=TOKEN).says("`notes` is unavailable: it asks for OAuth (HTTP 401 Unauthorized)")


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        *((status, CallFailed) for status in (301, 400, 401, 403, 404, 409, 413)),
        *((status, OutcomeUnknown) for status in (202, 303, 500, 503)),
        (429, TryLater),
    ],
)
def test_an_http_status_means_what_it_does_for_any_endpoint(notes, catalog, ctx, status, ending):
    notes.refusals["tools/call"] = [Response(status_code=status, headers={"Retry-After": "7"})]
    with pytest.raises(ending) as setback:
        catalog.tool("notes.pay").invoke(ctx, {"result": 1})
    assert setback.value.retry_after == (None if status == 202 else 7)
    assert catalog.tool("notes.pay").invoke(ctx, {"result": 2}) == {"result": 2}
    assert notes.paid == [2]


@pytest.mark.parametrize(
    ("status", "media_type"), [(200, "application/json"), (200, "text/event-stream"), (500, "application/json")]
)
def test_an_answer_is_read_only_up_to_a_size(notes, catalog, ctx, monkeypatch, status, media_type):
    monkeypatch.setattr(http_client, "MOST_ANSWER_BYTES", 2**20)
    body = gzip.compress(b"data: " + b"a" * 2**20)
    notes.refusals["tools/call"] = [Response(body, status, {"Content-Encoding": "gzip"}, media_type)]
    with pytest.raises(OutcomeUnknown, match="over 1 MiB, too much to read"):
        catalog.tool("notes.pay").invoke(ctx, {"result": 1})
    assert catalog.tool("notes.pay").invoke(ctx, {"result": 2}) == {"result": 2}


def test_the_status_after_a_redirect_is_the_one_that_counts(notes, catalog, ctx):
    notes.refusals["tools/call"] = [Response(status_code=307, headers={"Location": "/mcp"}), Response(status_code=502)]
    with pytest.raises(OutcomeUnknown, match="502"):
        catalog.tool("notes.pay").invoke(ctx, {"result": 1})


def test_a_rate_limit_on_the_listing_delays_a_call_and_takes_no_tool_away(notes, catalog, ctx, monkeypatch):
    monkeypatch.setattr(mcp_server, "FRESH_FOR_A_CALL_SECONDS", 0)
    frozen, notes.refusals["tools/list"] = catalog.facts(), [busy("3"), busy("3")]
    with pytest.raises(TryLater) as setback:
        catalog.tool("notes.pay").invoke(ctx, {"result": 1})
    assert (setback.value.retry_after, catalog.changed(frozen), notes.paid) == (3, None, [])
    assert catalog.tool("notes.pay").invoke(ctx, {"result": 2}) == {"result": 2}


def test_the_retry_after_a_rate_limit_spends_no_request_on_a_listing(notes, catalog, ctx, monkeypatch):
    monkeypatch.setattr(mcp_server, "FRESH_FOR_A_CALL_SECONDS", 0)
    notes.refusals["tools/call"] = [busy("0")]
    with pytest.raises(TryLater):
        catalog.tool("notes.pay").invoke(ctx, {"result": 1})
    catalog.tool("notes.pay").invoke(ctx, {"result": 1})
    assert [headers["Mcp-Method"] for headers in notes.heard[-3:]] == ["tools/list", "tools/call", "tools/call"]


def test_a_write_is_made_once_after_a_rate_limit(notes, catalog, runner):
    notes.refusals["tools/call"] = [busy("0"), busy("0")]
    with using(catalog):
        run = runner.run(plan("start>pay", pay=call("notes.pay", {"result": 5})))
    assert (run.value("pay"), notes.paid) == ({"result": 5}, [5])


def test_a_rate_limit_on_the_first_listing_is_waited_out_if_it_is_short(notes, load):
    notes.refusals["tools/list"] = [busy("0")]
    assert "notes.pay" in load(declared(notes.port)).facts().tools
    notes.refusals["tools/list"] = [busy("3600")]
    assert "429 Too Many Requests" in load(declared(notes.port)).facts().unavailable["notes"]


def test_a_call_that_waits_in_vain_for_the_listing_was_never_sent(notes, catalog, ctx, monkeypatch):
    async def silence(scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            await anyio.lowlevel.checkpoint()

    monkeypatch.setattr(mcp_server, "FRESH_FOR_A_CALL_SECONDS", 0)
    notes.refusals["tools/list"] = [silence]
    with pytest.raises(NothingSent):
        catalog.tool("notes.pay").invoke(replace(ctx, timeout=0.5), {"result": 1})


def test_a_payment_whose_result_the_sdk_refuses_is_in_doubt_and_its_own_error_is_not(notes, catalog, ctx):
    with pytest.raises(OutcomeUnknown):
        catalog.tool("notes.pay").invoke(ctx, {"result": "no number"})
    for refused in ("declined", []):
        with pytest.raises(CallFailed):
            catalog.tool("notes.pay").invoke(ctx, {"result": refused})
    assert notes.paid == ["no number"]


def test_an_argument_is_repeated_in_a_header_where_its_schema_asks_for_that(notes, catalog, ctx):
    catalog.tool("notes.pay").invoke(ctx, {"result": 1, "region": "north"})
    assert notes.heard[-1]["Mcp-Param-Region"] == "north"
