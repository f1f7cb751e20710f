import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from plangate import OutcomeUnknown
from plangate.calls import offered
from plangate.catalog import http_client
from plangate.catalog.entries import CallFailed
from plangate.catalog.mcp import pacing, server
from plangate.catalog.registry import using
from plangate.plans.startup_checks import check_approvals_by_tool
from tests.support.documents import call, expr, plan, transform
from tests.support.plans import refused
from tests.support.programs import wait_for

ANYTHING = {"type": "object"}
TOOLS = [
    {"name": "look", "inputSchema": ANYTHING, "annotations": {"readOnlyHint": True}},
    {"name": "put", "inputSchema": ANYTHING, "annotations": {"destructiveHint": False, "idempotentHint": True}},
    {"name": "act", "inputSchema": ANYTHING, "description": "Acts."},
]
WITH_TOKEN = 'env.TOKEN = "${BOX_TOKEN}"'


class Box:
    def __init__(self, folder, load):
        self.folder, self._load = folder, load
        self.offer(TOOLS)

    def offer(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def catalog(self, settings=""):
        command = [sys.executable, "-S", str(Path(__file__).with_name("stdio_server.py")), str(self.folder)]
        return self._load(f"[mcp.box]\ncommand = {json.dumps(command)}\n{settings}")

    def tool(self, name, settings=""):
        return next(tool for tool in self.catalog(settings).tools() if tool.facts.name == f"box.{name}")

    def heard(self, method):
        path = self.folder / "heard"
        lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [line for line in lines if line.get("method") == method]


@pytest.fixture
def box(tmp_path, load):
    return Box(tmp_path, load)


def effects(catalog):
    return {name: (facts.effect, facts.replay_safe) for name, facts in catalog.facts().tools.items()}


def gives(*content, **result):
    return {"then": {"result": {"content": list(content), **result}}}


def text(words):
    return {"type": "text", "text": words}


def test_hints_count_only_when_the_operator_trusts_them(box):
    unsafe = ("destructive", False)
    assert effects(box.catalog()) == {"box.act": unsafe, "box.look": unsafe, "box.put": unsafe}
    trusting = box.catalog("trust_hints = true")
    assert effects(trusting) == {"box.act": unsafe, "box.look": ("read", True), "box.put": ("write", True)}


def test_the_operator_picks_tools_and_declares_their_effects(box):
    catalog = box.catalog('only = ["act", "putt"]\ntools.act.effect = "read"')
    assert effects(catalog) == {"box.act": ("read", True)}
    assert "does not offer" in catalog.facts().unavailable["box.putt"]


def test_a_server_starts_when_first_needed_is_asked_once_and_ends_with_the_catalog(box):
    catalog = box.catalog()
    assert (catalog.tool("box.act"), box.heard("started")) == (None, [])
    assert catalog.facts() == catalog.facts()
    assert len(box.heard("tools/list")) == 2  # Its two pages.
    catalog.close()
    with pytest.raises(ProcessLookupError):
        os.kill(box.heard("started")[0]["pid"], 0)


def test_a_call_carries_its_arguments_unchanged_and_its_key(box, ctx):
    args = {"big": 2**70, "none": None, "text": "\x00\u202e"}
    assert box.tool("act").invoke(ctx, args) == args
    assert box.heard("tools/call")[0]["params"]["_meta"]["plangate/idempotency-key"] == "key-1"


def test_content_becomes_text_or_files(box, ctx):
    act = box.tool("act")
    assert act.invoke(ctx, gives()) is None
    assert act.invoke(ctx, gives(text("[1]"))) == "[1]"
    words, image = act.invoke(ctx, gives(text("a"), {"type": "image", "data": "AP8=", "mimeType": "image/png"}))
    assert (words, image.read_bytes(), image.media_type) == ("a", b"\x00\xff", "image/png")


def test_structured_content_is_kept_beside_files_unless_it_only_repeats_them(box, ctx):
    act, image = box.tool("act"), {"type": "image", "data": "AP8=", "mimeType": "image/png"}
    for repeat in ({"content": [image]}, {"result": image}, image | {"annotations": None, "_meta": None}):
        assert act.invoke(ctx, gives(image, structuredContent=repeat)).read_bytes() == b"\x00\xff"
    for structured in (
        {},
        {"content": "A chart"},
        {"content": [image | {"width": 1}, image]},
        {"width": 1, "content": [image]},
    ):
        value = act.invoke(ctx, gives(image, image, structuredContent=structured))
        assert (len(value.pop("$files")), value) == (2, structured)
    assert act.invoke(ctx, gives(image, structuredContent={"$files": 1}))["result"] == {"$files": 1}


def test_a_file_that_is_not_base64_is_kept_as_it_came(box, ctx):
    act, image = box.tool("act"), {"type": "image", "mimeType": "image/png"}
    assert act.invoke(ctx, gives(image | {"data": "AP\n8="})).read_bytes() == b"\x00\xff"
    assert act.invoke(ctx, gives(image | {"data": "AP8A-_-_"})) == "AP8A-_-_"


def test_the_operator_sets_how_long_a_tool_remembers_keys(box):
    tools = box.catalog("tools.act.idempotency_hours = 2").tools()
    assert [tool.idempotency_hours for tool in tools] == [2, 24, 24]


@pytest.mark.parametrize(
    ("args", "ending"),
    [
        (gives(text("No such branch"), isError=True), CallFailed),
        ({"then": {"error": {"code": -32602, "message": "Bad arguments"}}}, CallFailed),
        ({"then": {"error": {"code": -32603, "message": "Crashed half-way"}}}, OutcomeUnknown),
        ({"then": {"error": {"code": -32602, "message": "Invalid structured content for tool act"}}}, OutcomeUnknown),
        ({"then": {"error": {"code": -32602, "message": "Expected string, got number"}}}, OutcomeUnknown),
        (gives(text("Error executing tool act: 1 validation error for actOutput"), isError=True), OutcomeUnknown),
        (gives(text("Error executing tool act: 1 validation error for actArguments"), isError=True), CallFailed),
        (gives({"type": "hologram"}), OutcomeUnknown),
        ({"then": "exit"}, OutcomeUnknown),
    ],
)
def test_a_fault_leaves_only_a_write_in_doubt_and_the_next_call_works(box, ctx, args, ending):
    act = box.tool("act")
    with pytest.raises(ending):
        act.invoke(ctx, args)
    assert act.invoke(ctx, {"n": 1}) == {"n": 1}
    with pytest.raises(CallFailed):
        box.tool("look", "trust_hints = true").invoke(ctx, args)
    assert len(box.heard("tools/call")) == 3


@pytest.mark.parametrize(("name", "ending"), [("look", CallFailed), ("act", OutcomeUnknown)])
def test_a_line_is_read_only_up_to_a_size_and_the_next_call_works(box, ctx, monkeypatch, name, ending):
    monkeypatch.setattr(http_client, "MOST_ANSWER_BYTES", 2**20)
    tool, large = box.tool(name, "trust_hints = true"), {"text": "é" * 120_000}
    assert [tool.invoke(ctx, large), tool.invoke(ctx, large)] == [large, large]
    with pytest.raises(ending, match="over 1 MiB, too much to read"):
        tool.invoke(replace(ctx, timeout=5), {"then": "flood", "stream": "stdout"})
    assert tool.invoke(ctx, {"n": 1}) == {"n": 1}


def test_a_line_on_standard_error_is_not_kept_until_it_ends(box, ctx, caplog):
    caplog.set_level("DEBUG", "plangate.catalog.mcp")
    with pytest.raises(OutcomeUnknown):
        box.tool("act").invoke(replace(ctx, timeout=0.3), {"then": "flood", "stream": "stderr"})
    wait_for(lambda: "MCP server box: aaa" in caplog.text, "the line's beginning")


def chatter(line, times, stream="stdout"):
    text = line if isinstance(line, str) else json.dumps({"jsonrpc": "2.0", **line})
    return {"then": "chatter", "line": text, "times": times, "stream": stream}


@pytest.fixture
def stopped_clock(monkeypatch):
    """With no burst allowed either, the first pause comes after 10 messages, or 200 lines on standard error."""
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(pacing, "BURST_SECONDS", 0)


@pytest.mark.parametrize(
    "flood",
    [
        chatter("junk", 11),
        chatter({"method": "notifications/message", "params": {"not": "valid"}}, 11),
        chatter({"method": "notifications/message", "params": {"level": "info", "data": "a" * 11_000}}, 1),
        chatter({"id": "unasked", "result": {}}, 11),
        chatter({"id": 1, "method": "ping"}, 11),
        chatter("A line of its log.", 201, "stderr"),
    ],
)
def test_a_server_that_writes_too_much_is_slowed_down_and_fills_no_log(box, ctx, caplog, stopped_clock, flood):
    act = box.tool("act")
    for n in range(11):
        assert act.invoke(ctx, {"n": n}) == {"n": n}
    assert not caplog.records
    act.invoke(ctx, flood)
    wait_for(lambda: "The MCP server `box` writes so much that it is read slowly" in caplog.text, "the warning")
    assert len(caplog.records) == 1 + (flood["line"] == "junk")


def test_a_burst_passes_at_once_and_the_rest_at_a_steady_pace(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    pace = pacing.Pace(10, warn=lambda _: None)
    for _ in range(10 * pacing.BURST_SECONDS + 50):
        clock.now += pace.pause_after("a line")
    assert clock.now == pytest.approx(5)


def test_the_requests_of_a_server_that_reads_no_answers_do_not_pile_up(box, ctx, monkeypatch):
    monkeypatch.setattr(pacing, "MOST_OPEN_REQUESTS", 3)
    act = box.tool("act")
    # Long ids, so that a few answers fill the pipe while the server is still writing.
    act.invoke(ctx, chatter({"id": "a" * 20_000, "method": "ping"}, 100))
    act.invoke(ctx, chatter({"id": "later", "method": "ping"}, 1))
    wait_for(lambda: box.heard(None)[-1]["id"] == "later", "the answer to a later request")
    assert len(box.heard(None)) < 50


def test_two_tools_of_a_server_with_one_mcp_name_stop_the_start(box):
    box.offer([{"name": "a.b"}, {"name": "a_b"}])
    with using(box.catalog()), refused("invalid_setting"):
        offered.check_names()
    with using(box.catalog('only = ["a_b"]')):
        offered.check_names()


def test_a_silent_server_does_not_hold_up_the_start(box, monkeypatch):
    monkeypatch.setattr(offered, "_SERVER_WAIT_SECONDS", 0)
    (box.folder / "silent").touch()
    with using(catalog := box.catalog()):
        offered.check_names()
        assert not catalog.is_out_of_reach("box.act")  # It has not yet been given up on.


def test_a_call_that_times_out_is_cancelled_at_the_server(box, ctx):
    with pytest.raises(OutcomeUnknown, match="no answer within 1 s"):
        box.tool("act").invoke(replace(ctx, timeout=1), {"then": "hang"})
    wait_for(lambda: box.heard("notifications/cancelled"), "the cancellation")


def test_a_server_that_died_while_idle_is_started_again_before_a_write(box, ctx, monkeypatch):
    monkeypatch.setattr(server, "FRESH_FOR_A_CALL_SECONDS", 0)
    act = box.tool("act")
    os.kill(box.heard("started")[0]["pid"], signal.SIGKILL)
    assert act.invoke(ctx, {"n": 1}) == {"n": 1}
    assert (len(box.heard("started")), len(box.heard("tools/call"))) == (2, 1)


def test_a_changed_schema_is_noticed_and_the_tool_is_not_called(box, ctx):
    catalog = box.catalog()
    frozen, act = catalog.facts(), catalog.tool("box.act")
    assert catalog.changed(frozen) is None
    box.offer([*TOOLS[:2], {"name": "act", "inputSchema": ANYTHING | {"required": ["force"]}}])
    assert "`box.act` has changed since the freeze: its argument schema" in catalog.changed(frozen)
    with pytest.raises(CallFailed, match="changed during the run"):
        act.invoke(ctx, {})
    assert not box.heard("tools/call")


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ({"inputSchema": ANYTHING | {"properties": {"a": {"$ref": "#/gone"}}}}, "argument schema"),
        ({"inputSchema": ANYTHING | {"properties": {"a": "string"}}}, "argument schema"),
        ({"inputSchema": ANYTHING | {"required": True}}, "argument schema"),
        ({"inputSchema": {"type": "array"}}, "does not describe an object"),
        ({"inputSchema": "object"}, "`inputSchema` is not valid"),
        ({"inputSchema": False}, "`inputSchema` is not valid"),
        ({"description": ["Odd."]}, "`description` is not valid"),
        ({"annotations": {"readOnlyHint": "perhaps"}}, "`annotations.readOnlyHint` is not valid"),
        ({"execution": {"taskSupport": "required"}}, "only as an MCP task"),
    ],
)
def test_an_unusable_tool_costs_only_itself(box, odd, why):
    box.offer([TOOLS[0], {"name": "odd", "inputSchema": ANYTHING} | odd, {"inputSchema": ANYTHING}, None, TOOLS[1]])
    facts = box.catalog().facts()
    assert (list(facts.tools), list(facts.unavailable)) == (["box.look", "box.put"], ["box.odd"])
    assert why in facts.unavailable["box.odd"]


def test_a_tool_is_usable_whatever_is_wrong_with_parts_that_do_not_matter(box, ctx):
    either = {"anyOf": [{"required": ["id"]}, {"required": ["mail"]}]}
    odd = {
        "either": {"inputSchema": either},
        "empty": {"inputSchema": {}},
        "null": {"inputSchema": None},
        "php": {"inputSchema": []},
        "go": {"inputSchema": ANYTHING | {"properties": None, "required": None}},
        "absent": {},
        "nullable": {"inputSchema": {"type": ["object", "null"]}},
        "lists": {"inputSchema": ANYTHING, "outputSchema": {"type": "array"}, "icons": "none", "title": 5},
    }
    box.offer([{"name": name} | fields for name, fields in odd.items()])
    catalog = box.catalog()
    schemas = {name.removeprefix("box."): facts.args_schema for name, facts in catalog.facts().tools.items()}
    assert schemas == dict.fromkeys(odd, ANYTHING) | {"either": either | ANYTHING}
    assert [catalog.tool(f"box.{name}").invoke(ctx, {"id": 1}) for name in odd] == [{"id": 1}] * len(odd)


def test_a_policy_may_name_a_faulty_tool_but_not_one_that_does_not_exist(box):
    box.offer([{"name": "odd", "inputSchema": {"type": "array"}}])
    with using(box.catalog('[policy.approvals_by_tool]\n"box.odd" = 2')):
        check_approvals_by_tool()
    misspelt = box.catalog('tools.od.effect = "write"\n[policy.approvals_by_tool]\n"box.od" = 2')
    with using(misspelt), refused("invalid_setting"):
        check_approvals_by_tool()


def test_a_plan_reads_both_the_fields_and_the_files_of_a_result(box, runner):
    image = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
    chart = call("box.act", gives(image, structuredContent={"total": 5}))
    both = transform(expr("[chart.total, read_text(chart['$files'][0])]"))
    with using(box.catalog()):
        assert runner.run(plan("start>chart>both", chart=chart, both=both)).value("both") == [5, "hi"]


def test_a_name_that_stands_for_two_tools_is_not_offered(box):
    box.offer([*TOOLS, TOOLS[0], TOOLS[1] | {"inputSchema": ANYTHING | {"required": ["force"]}}])
    facts = box.catalog().facts()
    assert (list(facts.tools), list(facts.unavailable)) == (["box.act", "box.look"], ["box.put"])


def page(tools, **more):
    return {"result": {"tools": tools, **more}}


@pytest.mark.parametrize(
    "pages",
    [
        {"first": page(TOOLS, nextCursor=""), "": page(TOOLS, nextCursor="")},
        {"first": page(TOOLS, nextCursor=""), "": {"error": {"code": -32602, "message": "Bad cursor"}}},
        {"first": page(TOOLS[:1], nextCursor=""), "": page(TOOLS[1:])},
        {"first": page(TOOLS[:1], nextCursor="end"), "end": page(TOOLS[1:], nextCursor="end")},
        {"first": page(TOOLS, nextCursor=None)},
    ],
)
def test_a_list_is_read_to_its_end_whatever_its_last_cursor(box, pages):
    (box.folder / "pages.json").write_text(json.dumps(pages))
    facts = box.catalog().facts()
    assert (list(facts.tools), facts.unavailable) == (["box.act", "box.look", "box.put"], {})


def test_servers_that_are_down_say_why_and_cost_only_their_own_tools(box):
    catalog = box.catalog(f"""
[mcp.absent]
command = ["no-such-program"]
[mcp.broken]
command = [{json.dumps(sys.executable)}, "-c", "import nowhere"]
""")
    facts = catalog.facts()
    assert len(facts.tools) == 3
    assert "no-such-program" in facts.unavailable["absent"]
    assert "No module named 'nowhere'" in facts.unavailable["broken"]
    assert catalog.changed(facts) is None


def test_a_hanging_server_is_waited_for_once_and_comes_back_by_itself(box, monkeypatch):
    (box.folder / "silent").touch()
    catalog = box.catalog("start_seconds = 2")
    assert "no answer within 2 s" in catalog.facts().unavailable["box"]
    monkeypatch.setattr(server, "FRESH_SECONDS", 0)
    assert not any(catalog.facts().tools for _ in range(50))
    assert len(box.heard("started")) <= 2
    (box.folder / "silent").unlink()
    wait_for(lambda: catalog.facts().tools, "the server's return")


def test_a_child_gets_only_the_environment_that_it_is_given(box, ctx, monkeypatch):
    monkeypatch.setenv("BOX_TOKEN", "token-0123456789")
    seen = box.tool("act", WITH_TOKEN).invoke(ctx, {"then": "environment"})
    assert seen["TOKEN"] == "token-0123456789"
    assert not {"BOX_TOKEN", "PLANGATE_HOME"} & seen.keys()


def test_a_process_without_the_secret_gets_the_same_facts_from_one_that_has_it(box, ctx, monkeypatch):
    box.offer([{"name": "act", "inputSchema": ANYTHING | {"description": "Uses token-0123456789"}}])
    web = box.catalog(WITH_TOKEN)
    assert "BOX_TOKEN is not set here" in web.facts().unavailable["box"]
    with monkeypatch.context() as worker:
        worker.setenv("BOX_TOKEN", "token-0123456789")
        facts = box.catalog(WITH_TOKEN).facts()
    assert facts.tools["box.act"].args_schema["description"] == "Uses [secret:BOX_TOKEN]"
    assert (web.facts(), web.changed(facts), len(box.heard("started"))) == (facts, None, 1)
    with pytest.raises(CallFailed, match="BOX_TOKEN is not set"):
        web.tool("box.act").invoke(ctx, {})
