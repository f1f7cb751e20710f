"""The adapters under the real executor."""

import json

import pytest

from plangate.catalog.core.facts import Facts
from plangate.catalog.registry import using
from plangate.runs import control, tasks
from tests.catalog.endpoint import DROP, HANG, completion, reply
from tests.support.documents import call, expr, plan
from tests.support.install import ok
from tests.support.plans import approved
from tests.support.programs import wait_for
from tests.support.runs import Started

TOKEN = "token-0123456789"
GREET = {"kind": "reason", "prompt": "Greet.", "output": {"type": "string"}}
HELLO = completion('{"answer": "Hello"}')


def settings(endpoint):
    return f"""
        [http."crm.note"]
        method = "POST"
        url = "{endpoint.url}/notes?key=${{CRM_TOKEN}}"
        effect = "write"
        args.text = {{ type = "string" }}
        [models.small]
        url = "{endpoint.url}/v1"
        model = "small"
        api_key = "${{CRM_TOKEN}}"
    """


def test_a_secret_that_is_echoed_is_stored_nowhere_and_a_dropped_write_waits_for_a_person(install, endpoint):
    own = install()
    own.configure(settings(endpoint))
    server = own.serve(CRM_TOKEN=TOKEN)
    endpoint.script = [HELLO, reply({"key": TOKEN}), reply(f"Bad: {TOKEN}", 403), DROP]
    note = call("crm.note", {"text": expr("draft")}, guards={"text": True})
    remote = own.start(plan("start>draft>a>b b:error>c", draft=GREET, a=note, b=note, c=note))
    assert [place["node"] for place in remote.ends()["indeterminate"]] == ["c"]
    assert (endpoint.requests[1].path, endpoint.requests[1].body) == (f"/notes?key={TOKEN}", {"text": "Hello"})
    shown = json.dumps([remote.events(), remote.get(), ok(own.client("agent").get("/api/tools"))]) + server.output
    assert (shown.count("[secret:CRM_TOKEN]"), TOKEN in shown) == (2, False)
    assert not [file for file in own.home.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]


def test_the_tools_command_lists_the_catalog_and_says_what_is_down(install, endpoint):
    own = install()
    own.configure(settings(endpoint) + '[mcp.gone]\ncommand = ["no-such-program"]')
    listed = own.command("tools", check=False)
    assert (listed.returncode, "`gone` is unavailable" in listed.stderr) == (1, True)
    assert listed.stdout.splitlines()[1].split() == ["crm.note", "write", "yes", "no"]
    assert json.loads(own.command("tools", "--json", check=False).stdout)["models"][0]["default"] is True


def with_headers(endpoint, tool="staging", model="staging", more=""):
    return f"""
        [http."crm.note"]
        method = "POST"
        url = "{endpoint.url}/notes"
        headers = {{ X-Stage = "{tool}", X-Api-Key = "letmein" }}
        {more}
        [models.small]
        url = "{endpoint.url}/v1"
        model = "small"
        headers.X-Stage = "{model}"
        attempts = 1
    """


def test_the_approver_and_the_evidence_see_the_target_and_every_exchange_but_no_credential(install, endpoint, tmp_path):
    own = install()
    own.configure(with_headers(endpoint, model="rehearsal"))
    own.serve()
    remote = own.submit(plan("start>draft>note", draft=GREET | {"retries": 1}, note=call("crm.note"))).freeze()
    review = own.client("approver").get(f"/plans/{remote.id}/").text
    assert ("staging" in review, "rehearsal" in review, "letmein" in review) == (True, True, False)

    endpoint.script = [completion("A first try"), HELLO]
    assert remote.approve().start().ends()["outcome"] == "completed"
    assert endpoint.requests[-1].headers["X-Api-Key"] == "letmein"
    assert "A first try" in own.client("approver").get(f"/plans/{remote.id}/run/frames/2/").text
    pack = own.client("auditor").get(f"/api/plans/{remote.id}/evidence").content
    assert (b"staging" in pack, b"A first try" in pack, b"letmein" in pack) == (True, True, False)
    (tmp_path / "pack").write_bytes(pack)
    (tmp_path / "key").write_text(own.command("public-key").stdout)
    own.command("verify", tmp_path / "pack", "--key", tmp_path / "key")


@pytest.mark.parametrize("changed", ["tool", "model"])
def test_a_worker_with_another_header_sends_nothing(load, endpoint, runner, monkeypatch, changed):
    with using(load(with_headers(endpoint))), monkeypatch.context() as web:
        web.setattr(tasks, "local_workers", [])
        run = runner.start(plan("start>draft>note", draft=GREET, note=call("crm.note")))
    with using(load(with_headers(endpoint, **{changed: "production"}))):
        runner.worker.wake(run.row.pk)
        assert "production" in run.ends("tool_changed").history.stop.message
    assert not endpoint.requests


def test_a_plan_whose_facts_are_in_format_1_starts_and_resumes(load, endpoint, runner, monkeypatch):
    with using(catalog := load(with_headers(endpoint))):
        tool, model = catalog.tool("crm.note"), catalog.model("small")
        earlier = Facts({"crm.note": tool.facts_in_format_1}, {"small": model.facts_in_format_1})
        with monkeypatch.context() as before:
            before.setattr(catalog, "facts", lambda: earlier)
            made = approved(runner.cast, plan("start>note>draft", draft=GREET, note=call("crm.note")))
        endpoint.script = [DROP, reply({}), HELLO]
        control.start(runner.cast.agent, made.pk, {})
        run = Started(runner, made.pk).ends("indeterminate_call")
        assert run.history.program.frozen.tools["crm.note"].target == f"POST {endpoint.url}/notes"
        assert run.answer("did_not_happen").resume().ends().value("draft") == "Hello"


def test_a_rate_limited_write_is_sent_again_with_its_key(load, endpoint, runner):
    endpoint.script = [reply("Slow down.", 429, retry_after="0.01")]
    with using(load(with_headers(endpoint))):
        runner.run(plan("start>note", note=call("crm.note")))
    first, second = (sent.headers["Idempotency-Key"] for sent in endpoint.requests)
    assert first == second


def test_a_conflict_after_a_dropped_write_takes_no_error_edge(load, endpoint, runner):
    endpoint.script = [DROP, *[reply("In progress.", 409, retry_after="0")] * 50]
    note = call("crm.note", on_indeterminate="retry")
    with using(load(with_headers(endpoint, more="replay_safe = true"))):
        run = runner.run(plan("start>note note:error>other", note=note, other=call("crm.note")), "indeterminate_call")
    assert (len(endpoint.requests) > 1, run.events("node_entered", node="other")) == (True, [])


@pytest.mark.parametrize(
    "answer",
    [
        completion('{"ans', "length"),
        completion(None, "content_filter"),
        reply({"error": {"code": "content_filter"}}, 400),
    ],
)
def test_a_nodes_retries_do_not_repeat_what_was_filtered_or_cut_off(load, endpoint, runner, answer):
    endpoint.script = [answer, HELLO]
    with using(load(with_headers(endpoint))):
        run = runner.run(plan("start>draft", draft=GREET | {"retries": 2}), "node_failed")
    assert (len(endpoint.requests), run.value("draft")["error"]["code"]) == (1, "model_failed")


def exchanges(run):
    return [each["exchange"]["messages"][-1]["content"] for each in run.events("attempt_ended")]


def test_an_attempt_that_timed_out_or_was_aborted_keeps_its_exchange(load, endpoint, runner):
    with using(load(with_headers(endpoint))):
        endpoint.script = [HANG, HELLO]
        assert exchanges(runner.run(plan("start>draft", draft=GREET | {"retries": 1, "timeout": 2}))) == ["Greet."]
        endpoint.script = [HANG, HELLO]
        run = runner.start(plan("start>draft", draft=GREET))
        wait_for(lambda: len(endpoint.requests) == 3, "the request")
        run.abort().ends("turn_abort").resume().ends()
        assert (exchanges(run), run.value("draft")) == (["Greet."], "Hello")
