"""The client against a real server, as scripts, threads and notebooks use it."""

import asyncio
import io
import signal
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import anyio
import httpx2
import pytest

from plangate import AsyncClient, Client, Refusal
from plangate.client import connection
from tests.examples.test_docs import blocks
from tests.routines.support import live_on, routine
from tests.support.documents import call, expr, plan, send
from tests.support.install import Process, RemotePlan
from tests.support.plans import refused
from tests.support.programs import free_port

pytestmark = pytest.mark.one_database


@pytest.fixture
def client(server):
    return Client(server.url, server.token())


@pytest.fixture(params=["kept", "not kept"])
def either(request, client):
    if request.param == "kept":
        with client:
            yield client
    else:
        yield client


@pytest.fixture
def script(server, tmp_path):
    started = []

    def start(text):
        env = server.env | {"PLANGATE_TOKEN": server.token()}
        started.append(Process([sys.executable, "-uc", text], env, tmp_path / "script.log"))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def test_the_manual_s_examples_run_a_plan_once_and_load_no_django(server, script):
    text = "".join(blocks("client.md", "python")).replace("shop.refund", "test.pay").replace('"order_id": 1042, ', "")
    light = "import sys, plangate\nassert not {'httpx2', 'anyio', 'msgspec'} & sys.modules.keys()\n"
    running = script(f"{light}{text}assert 'django' not in sys.modules").says("Please review")
    remote = RemotePlan(server, "dented-kettle").approve()
    assert running.wait() == 0, running.output
    assert running.output.splitlines()[1:] == ["The run is completed", "run_exists", "start ok", "refund ok"]
    assert [each["value"] for each in remote.invocations()] == [900]


def test_a_list_that_stopped_half_way_is_finished_by_a_clone(server, client):
    def pay(bad):
        each = {"items": expr("known"), "max_items": 3, "max_parallel": 1}
        paying = call("test.send", {"value": expr("item"), "script": expr(f"['fail'] if item == {bad} else []")})
        return plan("start>known>pay", known=call("test.peek", {"value": [1, 2, 3]}), pay=paying | {"for_each": each})

    first = client.submit(pay(bad=2), plan_id := f"plan-{uuid.uuid4().hex}")
    assert (first["preview"]["state"], client.submit(pay(bad=2), plan_id)) == ("ready", first)
    assert [each["args"]["value"] for each in client.effects(plan_id)["calls"]] == [1, 2, 3]
    assert client.wait(plan_id, seconds=0)["state"] == "reviewable"
    RemotePlan(server, plan_id).approve()
    assert client.run(plan_id)["interruption"]["kind"] == "node_failed"
    assert [(each["item"], each["status"]) for each in client.items_left(plan_id)] == [
        (2, "failed"),
        (3, "unattempted"),
    ]

    clone = client.clone(plan_id)
    client.replace(clone["id"], pay(bad=0), clone["revision"])
    client.freeze(clone["id"], client.keep(clone["id"], ["pay"])["digest"])
    second = RemotePlan(server, clone["id"]).approve(acknowledge_repeats=True)
    client.start(second.id)
    followed = list(client.follow(second.id))
    assert [event for _, events in followed for event in events] == second.events()
    assert (followed[-1][0]["outcome"], [each["value"] for each in second.invocations()]) == ("completed", [2, 3])
    assert [run["plan"] for run in client.runs(outcome="failed", tool="test.send", limit=1)] == [plan_id]


def test_a_single_call_is_a_look_up_or_waits_for_a_person_under_its_key(server, client):
    assert client.call("test.peek", {"value": 2**70})["value"] == 2**70
    ask = partial(client.call, "test.send", key=uuid.uuid4().hex, reason="Asked for.")
    pending = ask({"value": None})
    RemotePlan(server, pending["plan"]).approve()
    done = ask({"value": None}, wait_seconds=60)
    assert (pending["status"], done["status"], done["value"]) == ("pending", "done", {"value": None})
    with refused("key_reused"):
        ask({"value": 1})


def test_a_list_comes_whole_or_from_an_offset_whatever_the_size_of_its_pages(server, client, monkeypatch):
    routine_id = live_on(server, routine()).id
    made = [client.use(routine_id, {"cents": cents})["id"] for cents in range(1, 6)][::-1]
    monkeypatch.setattr(connection, "_LARGEST_PAGE", 2)
    for offset, limit in [(0, None), (1, 3), (1, 4), (4, 9), (9, None), (0, 0)]:
        found = client.instances(routine_id, offset=offset, limit=limit)
        assert [each["id"] for each in found] == made[offset:][:limit]
    client.unfreeze(routine_id)


def test_a_refusal_is_raised_with_its_code_its_fix_and_its_details(either):
    with pytest.raises(Refusal) as raised:
        either.submit(plan("start>a", a=call("test.lok")))
    refusal = raised.value
    assert (refusal.code, refusal.details["issues"][0]["code"]) == ("blocking_issues", "unknown_tool")
    assert refusal.__notes__ == [f"blocking_issues: {refusal.fix}"]
    with refused("forbidden"):
        either.export(either.plans(limit=1)[0]["id"], pack := io.BytesIO())
    with refused("not_found"):
        next(either.follow("absent"))
    assert pack.getvalue() == b""


@pytest.mark.parametrize("value", [float("nan"), {1: 2}, {1, 2}, "\ud800"])
def test_what_json_can_t_hold_is_refused_and_never_changed(client, value):
    with refused("invalid_request"):
        client.create(plan("start>a", a=send(value)))


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [("localhost:8000", "a", "`url` is not a URL"), ("", "a", "`url` is not a URL"), (None, "", "`token` holds no")],
)
def test_a_wrong_argument_is_named_and_the_environment_does_not_stand_in(monkeypatch, url, token, message):
    monkeypatch.setenv("PLANGATE_TOKEN", "another")
    with pytest.raises(Refusal, match=message):
        Client(url, token)


def test_a_wait_for_a_server_that_never_answered_ends_at_once():
    with refused("unavailable"):
        Client(f"http://127.0.0.1:{free_port()}", "token").wait("any")


def test_it_works_in_a_running_loop_and_from_threads_while_one_of_them_waits(server, either):
    waiting = server.submit(plan("start>a")).freeze()

    async def notebook_cell():
        return either.status(waiting.id)["state"]

    with ThreadPoolExecutor(5) as threads:
        decision = threads.submit(either.wait, waiting.id, 60)
        assert list(threads.map(lambda _: asyncio.run(notebook_cell()), range(4))) == ["reviewable"] * 4
        waiting.approve()
    assert decision.result()["state"] == "executable"


def test_ctrl_c_ends_a_wait_and_its_polling_and_the_client_goes_on(server, either, monkeypatch):
    waiting, polling_ended = server.submit(plan("start>a")).freeze(), threading.Event()
    # Other tests import polars, which installs a handler under which Ctrl-C interrupts no wait for a lock.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    async def interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            await anyio.Event().wait()
        finally:
            polling_ended.set()

    with monkeypatch.context() as patch:
        patch.setattr(anyio, "sleep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            either.wait(waiting.id)
    assert polling_ended.wait(30)
    assert either.status(waiting.id)["state"] == "reviewable"


def test_a_script_ends_although_it_left_a_client_open_and_a_run_half_followed(server, script):
    run = server.start(plan("start>a"))
    text = f"from plangate import Client\nleft = Client().__enter__()\nsteps = Client().follow({run.id!r})\nnext(steps)"
    ended = script(text)
    assert (ended.wait(), ended.output) == (0, "")


def test_a_wait_whose_time_runs_out_during_a_request_gives_things_as_they_stand(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(connection, "time", clock)

    def answer_late(request):
        clock.monotonic = lambda: 2
        return httpx2.Response(200, json={"state": "reviewable"})

    client = AsyncClient(http=httpx2.AsyncClient(transport=httpx2.MockTransport(answer_late), base_url="http://test"))
    assert asyncio.run(client.wait("a", seconds=1)) == {"state": "reviewable"}
