"""What a single call becomes, and what its caller is told."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from mcp import types
from msgspec import structs

from plangate.agents.single_calls import server
from plangate.calls import placing, waiting
from plangate.calls.lookups import start_lookup
from plangate.calls.models import SingleCall
from plangate.calls.offered import tools_of
from plangate.calls.placing import CallRequest, place
from plangate.catalog.registry import catalog
from plangate.plans import lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.runs import control
from plangate.runs.executor import pauses
from plangate.runs.models import Lookup
from tests.console.pages import words
from tests.erasure.traces import erase
from tests.evidence.packs import exported, verified
from tests.routines.support import CENTS, NAP, live, member, routine
from tests.support.api import Api, error, ok
from tests.support.documents import call, expr, plan, transform
from tests.support.plans import refused, tool_upgraded
from tests.support.programs import wait_for
from tests.support.races import just_before, together
from tests.support.runs import Started

one_database = pytest.mark.one_database


@pytest.fixture
def send(cast):
    def send(tool="test.pay", by=None, key=None, reason=None, **args):
        return Api(by or cast.agent).post("/calls", tool=tool, args=args, key=key, reason=reason)

    return send


@pytest.fixture
def ask(send):
    return lambda *args, **fields: ok(send(*args, **fields))


@pytest.fixture
def approve(runner):
    def approve(answer, by=None):
        plan = Plan.objects.get(pk=answer["plan"])
        gate.approve(by or runner.cast.approver, plan.pk, plan.digest)
        return Started(runner, plan.pk)

    return approve


def told(answer):
    return answer["status"], answer["error"] and answer["error"]["code"]


def is_instance(answer):
    return bool(Plan.objects.get(pk=answer["plan"]).routine_id)


def test_the_last_vote_starts_it_and_its_evidence_verifies(cast, configure, ask, approve):
    configure("[policy]\napprovals = 2")
    first = ask(cents=500)
    approve(first)
    assert ask(cents=500.0) == first
    assert not Plan.objects.get().has_run
    run = approve(first, cast.second_approver).ends()
    assert ask(cents=500)["value"] == {"value": 500}
    assert len(run.invocations) == 1
    assert verified(exported(cast, run.id))


@one_database
@pytest.mark.parametrize(
    "value", [{"$expr": "1 + 1"}, [{"a": {"$literal": 1}}], {"$expr": 1, "b": None}, {"$artifact": {"tag": "file"}}]
)
def test_arguments_are_only_data(ask, approve, value):
    assert approve(ask("test.send", value=value)).ends().got("call") == [value]


@one_database
def test_a_key_finds_its_plan_for_good_and_only_for_its_caller(cast, ask, send, approve):
    run = approve(first := ask(key="k", cents=5)).ends()
    assert [ask(key="k", cents=5)["plan"] for _ in range(2)] == [first["plan"]] * 2
    error(send(key="k", cents=6), "key_reused")
    error(send("test.peek", key="k"), "key_reused")
    assert ask(key="k", by=cast.owned_agent, cents=5)["plan"] != first["plan"] != ask(key="other", cents=5)["plan"]
    erase(cast, run.id)
    error(send(key="k", cents=5), "erased", 410)
    error(send(key="k", cents=6), "key_reused")


@one_database
def test_an_answer_is_delivered_though_its_tool_has_gone_since(ask, send, approve, monkeypatch):
    approve(ask(cents=5)).ends()
    monkeypatch.delitem(catalog().python.listing.tools, "test.pay")
    assert ask(cents=5)["status"] == "done"
    error(send(cents=5), "not_found", 404)


@pytest.mark.parametrize("meta", [{}, {"plangate/idempotency-key": "k"}])
def test_a_call_is_found_by_its_mcp_name_though_its_tool_has_gone_since(cast, monkeypatch, meta):
    params = types.CallToolRequestParams(name="test_make_file", arguments={"text": "a"}, _meta=meta)
    first = server._place(cast.agent, params)
    monkeypatch.delitem(catalog().python.listing.tools, "test.make_file")
    monkeypatch.setattr(catalog(), "_cached_facts", ([], None))
    assert server._place(cast.agent, params) == first
    with refused("not_found"):
        server._place(cast.owned_agent, params)


@one_database
def test_a_call_is_done_while_its_routine_still_waits(runner, cast, ask):
    live(cast, routine("start>pay>nap", {"nap": NAP}))
    Started(runner, place(CallRequest(cast.agent, "test.pay", {"cents": 5})).plan_id).waits("time")
    assert told(ask(cents=5)) == ("done", None)


@one_database
@pytest.mark.parametrize("status", ["pending", "rejected", "failed"])
def test_a_call_that_was_not_made_says_that_its_clone_has_run(runner, cast, configure, ask, approve, status):
    ask = partial(ask, key="k", cents=5)
    first = ask()
    if status == "rejected":
        lifecycle.unfreeze(cast.agent, first["plan"])
    elif status == "failed":
        configure('[[policy.rules]]\ntools = ["test.pay"]\nconfirm = true')
        approve(first).waits("confirm").abort()
        configure("")
    clone, _ = clones.clone(cast.agent, first["plan"])
    gate.approve(cast.approver, clone.pk, lifecycle.freeze(cast.agent, clone.pk).digest)
    assert "clone" not in ask()["message"]
    control.start(cast.agent, clone.pk, {})
    Started(runner, clone.pk).ends()
    answer = ask()
    assert answer["status"] == status
    assert answer["message"].startswith("A clone of this call's plan has been started")


@one_database
def test_a_twin_goes_to_a_person_for_24_hours_after_the_delivery(runner, cast, ask):
    def completed(**fields):
        placed = place(CallRequest(cast.agent, "test.pay", {"cents": 5}, **fields))
        Started(runner, placed.plan_id).ends()
        assert placed.plan.routine_id
        assert ask(cents=5, **fields)["status"] == "done"

    live(cast, routine())
    first = place(CallRequest(cast.agent, "test.pay", {"cents": 5}))
    Started(runner, first.plan_id).ends()
    start = timezone.now()
    with time_machine.travel(start + timedelta(hours=30)):
        assert ask(cents=5)["status"] == "done"
    with time_machine.travel(start + timedelta(hours=53)):
        twin = Plan.objects.get(pk=ask(cents=5)["plan"])
        assert (twin.routine_id, SingleCall.objects.get(plan=twin).twin_id) == (None, first.plan_id)
        gate.reject(cast.approver, twin.pk, twin.digest, "It has been paid.")
        assert ask(cents=5)["error"] == {"code": "rejected", "message": "It has been paid."}
        completed(key="a new call")
    with time_machine.travel(start + timedelta(hours=78)):
        completed()


@one_database
def test_a_routine_takes_only_the_very_call_that_it_would_make(cast, ask):
    doubled = call("test.pay", {"cents": expr("start.cents * 2")}, guards={"cents": CENTS})
    live(cast, routine(nodes={"pay": doubled}))
    live(cast, routine("start>pay>more", {"more": call("test.pay", {"cents": 1})}))
    live(cast, routine("start>a>pay start>b>pay", {"a": transform(1), "b": transform(2)}))
    assert not is_instance(ask(cents=5))
    live(cast, routine(runs_per_day=2, callers=["support"]))
    assert not is_instance(ask(cents=5001))
    assert not is_instance(ask(by=cast.owned_agent, cents=6))
    assert is_instance(ask(cents=6))
    assert is_instance(ask(by=member(cast, "helper", "support"), cents=6))
    assert not is_instance(ask(cents=7))


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("has_routine", [False, True])
def test_the_same_call_from_many_at_once_makes_one_plan(cast, key, has_routine):
    if has_routine:
        live(cast, routine())
    calls = together(*[lambda: place(CallRequest(cast.agent, "test.pay", {"cents": 5}, key))] * 6)
    assert len({each.plan_id for each in calls}) == 1 == Plan.objects.filter(is_routine=False).count()


def test_a_request_that_is_overtaken_by_a_whole_call_does_not_pay_again(runner, cast, ask, monkeypatch):
    def whole_call():
        Started(runner, place(CallRequest(cast.agent, "test.pay", {"cents": 5})).plan_id).ends()
        assert ask(cents=5)["status"] == "done"

    live(cast, routine())
    just_before(monkeypatch, placing, "_start_instance", whole_call)
    assert ask(cents=5)["status"] == "done"
    assert Plan.objects.filter(is_routine=False).count() == 1


@one_database
def test_a_refused_call_leaves_nothing(cast, configure, send, ask):
    configure('[limits]\nwaiting_plans = 1\n[[policy.rules]]\ntools = ["test.erase"]\nauthors = ["staff"]')
    error(send(cents="5"), "invalid_input", 422)
    error(send(key="", cents=5), "invalid_request", 422)
    error(send("test.pya"), "not_found", 404)
    error(send("test.erase"), "forbidden", 403)
    ask(cents=1)
    error(send(cents=2), "quota_exceeded", 429)
    assert Plan.objects.count() == SingleCall.objects.count() == 1


@one_database
def test_a_call_that_was_unfrozen_is_over_and_its_plan_is_ordinary(runner, cast, ask):
    plan_id = ask(key="k", cents=5)["plan"]
    lifecycle.unfreeze(cast.agent, plan_id)
    again = lifecycle.freeze(cast.agent, plan_id)
    assert not gate.approve(cast.approver, plan_id, again.digest).has_run
    assert told(ask(key="k", cents=5)) == ("rejected", "withdrawn")
    control.start(cast.agent, plan_id, {})
    assert told(ask(key="k", cents=5)) == ("unknown", "plan_changed")


@one_database
@pytest.mark.parametrize("key", [None, "k"])
def test_a_call_whose_tool_changed_while_it_waited_says_why_nobody_can_approve_it(cast, ask, key):
    first = ask(key=key, cents=5)
    with tool_upgraded("test.pay"):
        stuck = ask(key=key, cents=5)
    assert (stuck["plan"], told(stuck)) == (first["plan"], ("pending", "tool_changed"))
    assert "nobody can approve" in stuck["message"]
    assert "`test.pay` has changed" in stuck["error"]["message"]
    assert ask(key=key, cents=5) == first


@one_database
def test_a_waiting_call_says_that_its_caller_may_no_longer_use_the_tool(configure, ask):
    ask(key="k", cents=5)
    configure('[[policy.rules]]\ntools = ["test.pay"]\nauthors = ["staff"]')
    assert told(ask(key="k", cents=5)) == ("pending", "tool_not_allowed")


@one_database
def test_a_call_in_doubt_stays_unknown_until_an_admin_answers(ask, approve):
    ask = partial(ask, "test.send", script=["unknown"])
    run = approve(ask()).ends("indeterminate_call")
    assert told(ask()) == told(ask()) == ("unknown", "outcome_unknown")
    run.answer("happened", value="sent")
    assert ask()["value"] == "sent"


@one_database
def test_a_failure_and_an_erasure_are_each_told_once(cast, ask, send, approve):
    failed = approve(ask("test.send", script=["fail"])).ends("node_failed")
    assert ask("test.send", script=["fail"])["error"]["message"] == "RuntimeError: scripted fail"
    assert ask("test.send", script=["fail"])["plan"] != failed.id
    erase(cast, approve(ask(cents=5)).ends().id)
    error(send(cents=5), "erased", 410)
    assert SingleCall.objects.get(pk=ask(cents=5)["plan"]).twin.is_erased


@one_database
def test_a_call_that_is_cancelled_before_its_retry_was_made_and_failed(runner, cast, ask, monkeypatch):
    monkeypatch.setattr(pauses, "FIRST_BACKOFF_SECONDS", 60)
    monkeypatch.setattr(pauses, "LONGEST_BACKOFF_SECONDS", 60)
    args = {"script": ["fail"]}
    live(cast, plan("start>a", a=call("test.store", args, retries=1)) | {"routine": routine()["routine"]})
    ask = partial(ask, "test.store", **args)
    run = Started(runner, ask()["plan"])
    wait_for(lambda: any(frame.status == "retrying" for frame in run.history.frames.values()), "the failure")
    run.abort(final=True).ends("cancelled")
    assert (told(answer := ask()), answer["message"]) == (("failed", "tool_failed"), "The call was made, and failed.")


@one_database
def test_a_call_that_is_held_stopped_declined_or_cancelled(configure, ask, approve):
    configure('[[policy.rules]]\ntools = ["test.pay"]\nconfirm = true')
    run = approve(ask(cents=5)).waits("confirm")
    assert "confirm" in ask(cents=5)["message"]
    assert ask(cents=5)["url"].endswith("/run/")
    run.votes("decline", comment="Not today.").ends("node_failed")
    assert told(answer := ask(cents=5)) == ("rejected", "declined")
    assert "Not today." in answer["error"]["message"]
    run = approve(ask(cents=6)).waits("confirm").abort()
    assert told(ask(cents=6)) == ("pending", None)
    assert "resumes" in ask(cents=6)["message"]
    run.abort(final=True)
    assert told(ask(cents=6)) == ("failed", "cancelled")


@one_database
def test_a_waiting_request_is_woken_and_need_not_poll(cast, approve, monkeypatch):
    monkeypatch.setattr(waiting, "_FIRST_PAUSE_SECONDS", 60)
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE_SECONDS", 60)
    placed, looks = place(CallRequest(cast.agent, "test.pay", {"cents": 5})), []

    def look(function, *args):
        looks.append(function(*args))
        if len(looks) == 1:
            approve({"plan": placed.plan_id})
        connection.close()
        return looks[-1]

    reply = waiting.Waiter(lambda answer: answer, 60, 60).reply(placed, partial(asyncio.to_thread, look))
    assert asyncio.run(asyncio.wait_for(reply, 20)).value == {"value": 5}
    assert len(looks) <= 3


def test_a_look_up_is_recorded_and_is_placed_with_no_query(runner, cast):
    with CaptureQueriesContext(connection) as queries:
        wanted = place(CallRequest(cast.agent, "test.peek", {"value": "stock"}))
    assert (len(queries), start_lookup(wanted).result().value) == (0, "stock")
    assert list(Lookup.objects.values_list("account", "args")) == [(cast.agent.pk, '{"value":"stock"}')]


@one_database
def test_the_page_tells_of_the_twin_and_of_look_ups_that_its_reader_may_see(
    runner, cast, configure, client, ask, approve
):
    approve(ask(cents=5)).ends()
    ask(cents=5)
    start_lookup(place(CallRequest(cast.agent, "test.peek", {"value": "order 1042"}))).result()
    url = ask(reason="It was <b>chipped</b>.", cents=5)["url"]
    client.force_login(cast.approver)
    page = client.get(url).text
    for phrase in ("asked for this very call before", "order 1042", "&lt;b&gt;chipped", "makes this call at once"):
        assert phrase in page
    assert "Step by step" not in page
    assert "to run later" not in page
    configure('[[policy.rules]]\ntools = ["test.peek"]\napprovers = ["finance"]')
    assert "order 1042" not in client.get(url).text


@one_database
def test_calls_on_one_page_are_each_decided_by_their_own_digest(runner, cast, client, ask):
    first, second = (Plan.objects.get(pk=ask(cents=cents)["plan"]) for cents in (500, 700))
    client.force_login(cast.approver)
    page = client.get(path := f"/calls/{cast.agent.pk}/").text
    assert "Pay $5.00" in page
    assert "Pay $7.00" in page
    assert client.post(path, {"do": "approve", "plan": second.pk, "seen": f"1-{first.digest}"}).status_code == 409
    client.post(path, {"do": "approve", "plan": first.pk, "seen": f"1-{first.digest}"})
    assert list(Plan.objects.filter(has_run=True)) == [first]
    client.force_login(cast.author)
    assert "Pay $7.00" not in client.get(path).text
    assert client.get(f"/calls/{10**30}/").status_code == 404


@one_database
def test_the_operator_is_told_of_a_clash_that_a_server_brings(cast, client, caplog, monkeypatch):
    pay = catalog().tool("test.pay")
    for name in ("files.a.b", "files.a_b"):
        monkeypatch.setitem(
            catalog().python.listing.tools, name, replace(pay, facts=structs.replace(pay.facts, name=name))
        )
    assert not any(tool.facts.name.startswith("files.") for _ in range(2) for tool in tools_of(cast.agent))
    assert caplog.text.count("`files.a.b`, `files.a_b` would have the same name") == 1
    monkeypatch.setattr(catalog(), "_cached_facts", ([], None))
    with refused("invalid_setting"):
        server._place(cast.agent, types.CallToolRequestParams(name="files_a_b"))
    client.force_login(cast.admin)
    assert "would have the same name for MCP clients, files_a_b" in words(client.get("/tools/"))


@one_database
def test_two_tools_with_one_mcp_name_stop_the_start(install):
    clashing = install()
    clashing.configure('[http."test_pay"]\nurl = "http://127.0.0.1:9/pay"\nmethod = "POST"\neffect = "write"')
    done = clashing.command("serve", f"--port={clashing.port}", check=False)
    assert done.returncode
    assert "`test.pay`, `test_pay`" in done.stderr
