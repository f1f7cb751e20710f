"""A worker's runs and calls are bounded, and shared between authors."""

import random
import threading
from collections import Counter
from functools import partial

import pytest

from plangate.runs import control, offloading, presence, tasks
from plangate.runs.executor import pauses, skipped
from plangate.runs.executor.slots import CallSlots
from plangate.runs.executor.threads import Threads
from plangate.runs.executor.worker import Worker
from plangate.runs.models import Run
from tests.console.pages import addresses, words
from tests.support.documents import call, expr, look, plan, send, transform
from tests.support.plans import approved, no_python_tools, tool_upgraded
from tests.support.programs import wait_for
from tests.support.runs import Runner, Started
from tests.support.tools import open_gate


@pytest.fixture
def limited(cast, configure, monkeypatch):
    """Starts a worker with these `[limits]`."""
    workers = []
    monkeypatch.setattr(tasks, "local_workers", workers)
    monkeypatch.setattr(pauses, "LONGEST_BACKOFF_SECONDS", 0.001)

    def start(limits="", **options):
        configure(f"[limits]\n{limits}")
        workers.append(Worker(30, **options))
        workers[-1].start()
        return Runner(cast, workers[-1])

    yield start
    for worker in workers:
        worker.stop(grace_seconds=0.2)


def start_as_rival(runner, document):
    rival = runner.cast.owned_agent
    plan_id = approved(runner.cast, document, by=rival).pk
    control.start(rival, plan_id, {})
    return Started(runner, plan_id)


def each(count, node, **fields):
    listed = node(expr("item"), for_each={"items": list(range(count)), "max_items": count}, **fields)
    return plan("start>each", limits={"max_parallel": count}, each=listed)


def says(run, text):
    wait_for(lambda: text in presence.why_waiting(run.row.pk), f"{text!r} on the run's page")


def test_one_authors_slow_runs_leave_room_for_anothers(limited):
    runner = limited(concurrency=10)
    slow = [runner.start(plan("start>a", a=look(gate="crowded"))) for _ in range(12)]
    wait_for(lambda: sum(bool(run.called) for run in slow) == 9, "nine slow calls")
    assert start_as_rival(runner, plan("start>a")).ends().called == ["a"]
    assert (
        sorted(presence.why_waiting(run.row.pk) for run in slow)
        == [""] * 9 + ["This run waits its turn for a worker."] * 3
    )
    open_gate("crowded")
    assert [run.ends().called for run in slow] == [["a"]] * 12


def test_a_freed_slot_goes_to_the_author_who_has_waited_for_one(limited):
    runner = limited(concurrency=1)
    first = runner.start(plan("start>a", a=look(gate="only-slot"))).reaches("a")
    mine = [runner.start(plan("start>a")) for _ in range(2)]
    theirs = start_as_rival(runner, plan("start>a"))
    open_gate("only-slot")
    expected = [run.ends().id for run in (first, theirs, *mine)]
    assert list(Run.objects.order_by("stopped_at").values_list("plan", flat=True)) == expected


def test_a_long_run_makes_way_between_two_calls_for_an_author_who_has_none(limited, monkeypatch):
    monkeypatch.setattr("plangate.runs.executor.worker._STARVED_SECONDS", 0)
    runner = limited(concurrency=2)
    long = plan("start>a>b", a=send(gate="make-way"), b=send(gate="made-way"))
    mine = [runner.start(long).reaches("a") for _ in range(2)]
    theirs = start_as_rival(runner, plan("start>a"))
    wait_for(lambda: any(driver.is_handing_over for driver in runner.worker._all_drivers()), "a hand-over")
    open_gate("make-way")
    theirs.ends()
    open_gate("made-way")
    assert [(run.ends().called, run.events("run_interrupted")) for run in mine] == [(["a", "b"], [])] * 2


def test_a_call_that_waits_its_turn_is_not_entered_and_says_so(limited):
    runner = limited('calls_by_tool = {"test.s*" = 2}')
    holder = runner.start(each(5, send, gate="two-at-once"))
    wait_for(lambda: len(holder.called) == 2, "two calls")
    waiter = runner.start(plan("start>pay", pay=send(timeout=0.3)))
    says(waiter, 'A call of `test.send` waits its turn under `[limits] calls_by_tool."test.s*"`, which is 2.')
    assert runner.run(plan("start>other")).called == ["other"]
    assert (len(holder.history.in_flight), waiter.events("node_entered", node="pay")) == (2, [])

    assert waiter.abort().ends("turn_abort").history.indeterminate() == []
    waiter.resume()
    open_gate("two-at-once")
    assert (sorted(holder.ends().got("each")), waiter.ends().called) == ([0, 1, 2, 3, 4], ["pay"])


def test_a_call_that_got_no_thread_uses_the_slot_that_it_is_granted(limited, monkeypatch):
    runner, submit, taken = limited("calls = 2"), Threads.submit, []
    slots, _ = runner.worker.shared_with_lookups

    def no_thread_once(self, work):
        if isinstance(work, partial) and not taken:
            # Another author is next in line, and keeps the slot that this call gives back.
            assert not slots.acquire(0, "test.look", -1, taken.append)
            raise RuntimeError("can't start new thread")
        submit(self, work)

    monkeypatch.setattr(Threads, "submit", no_thread_once)
    run = runner.start(each(2, send, gate="one-thread"))
    says(run, "`[limits] calls`, which is 2")
    open_gate("one-thread")
    assert sorted(run.ends().got("each")) == [0, 1]


def test_calls_that_hang_past_their_timeout_keep_their_slots_and_leave_some_for_others(limited, client):
    runner = limited("calls = 10")
    hung = runner.start(each(12, look, gate="past-timeout", timeout=0.05, retries=5))
    wait_for(lambda: client.get("/healthz").text.endswith("still run: 9\n"), "/healthz showing them")
    says(hung, "`[limits] calls`, which is 10")
    assert start_as_rival(runner, plan("start>a")).ends().called == ["a"]
    assert len(hung.called) == 9
    client.force_login(runner.cast.auditor)
    page = words(client.get(f"/plans/{hung.id}/run/"))
    assert "past the timeout: 9 calls of test.look" in page
    assert "waits its turn" in page

    open_gate("past-timeout")
    hung.ends()
    wait_for(lambda: client.get("/healthz").text == "ok\n", "/healthz recovering")


def test_an_open_page_learns_that_the_wait_is_over_and_only_a_reader_may_ask(cast, client, limited):
    run = Runner(cast, worker=None).start(plan("start>a", a=look(gate="open-page")))
    client.force_login(cast.auditor)
    (poll,) = (address for address in addresses(client.get(f"/plans/{run.id}/run/")) if "?run=" in address)
    assert client.get(poll).status_code == 204
    limited()
    run.reaches("a")
    assert words(client.get(poll)) == ""
    client.force_login(cast.author)
    assert client.get(poll).status_code == 404
    open_gate("open-page")
    run.ends()


def test_a_call_that_is_never_made_gives_its_slot_back(limited):
    runner = limited("calls = 1")
    runner.run(plan("start>a", a=look(expr("1 / len([])"))), "node_failed")
    assert runner.run(each(3, look)).got("each") == [0, 1, 2]


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_calls_passes_a_limit_or_strands_a_waiter(seed):
    chance, slots, running, waiting = random.Random(seed), CallSlots(5, {"a.*": 3, "a.x": 1}), [], set()

    def ask(run_id, author, tool):
        def granted(_):
            waiting.remove(run_id)
            running.append((author, tool))

        waiting.add(run_id)
        if slots.acquire(author, tool, run_id, granted):
            granted(tool)

    for run_id in range(200):
        ask(run_id, chance.randrange(3), chance.choice(["a.x", "a.y", "b"]))
        while running and (chance.random() < 0.4 or run_id == 199):
            slots.release(*running.pop(chance.randrange(len(running))))
        tools = Counter(tool for _, tool in running)
        assert (tools["a.x"] <= 1, tools["a.x"] + tools["a.y"] <= 3, tools.total() <= 5) == (True, True, True)
    assert (waiting, set(slots.report().calls_in_flight.values())) == (set(), {0})


def test_authors_take_turns_at_a_tool():
    slots, served = CallSlots(100, {"pay": 1}), [1]
    for run_id, author in enumerate([1, 1, 1, 1, 2, 2, 3]):
        slots.acquire(author, "pay", run_id, lambda _, author=author: served.append(author))
    for turn in range(6):
        slots.release(served[turn], "pay")
    assert served == [1, 2, 3, 1, 2, 1, 1]


@pytest.mark.parametrize(("theirs", "ours"), [("payments", "plangate"), ("plangate", "payments")])
def test_a_worker_that_lacks_the_tool_of_another_queue_leaves_its_run_waiting(cast, limited, configure, theirs, ours):
    run = Runner(cast, worker=None).start(plan("start>a"))
    configure('python.queue = "payments"' if theirs == "payments" else "")
    with no_python_tools():
        worker = limited(queues=[ours]).worker
        wait_for(lambda: run.row.outcome != "running" or theirs in presence.why_waiting(run.row.pk), "the worker")
        worker.stop(grace_seconds=0.2)
    assert run.row.outcome == "running"
    limited()
    assert run.ends().called == ["a"]


def test_a_run_names_all_its_queues_though_the_workers_are_too_busy_to_decline_it(cast, configure):
    endpoint = 'description = "Close."\nmethod = "POST"\nurl = "http://127.0.0.1/never-called"\neffect = "write"'
    configure("".join(f'[http."{name}.close"]\n{endpoint}\nqueue = "{name}"\n' for name in ("bank", "crm")))
    with no_python_tools():
        run = Runner(cast, worker=None).start(plan("start>a>b", a=call("bank.close"), b=call("crm.close")))
        for queue in ("bank", "crm"):
            presence.report(queue, 30, presence.Report(queues=[queue]))
        assert presence.why_waiting(run.row.pk) == (
            "No live worker can take this run. "
            "It needs one worker that serves the queues `bank` (for `bank.close`) and `crm` (for `crm.close`)."
        )
        presence.report("both", 30, presence.Report(queues=["bank", "crm"]))
        assert presence.why_waiting(run.row.pk) == "This run waits its turn for a worker."


def test_only_a_worker_of_its_queue_keeps_a_run_from_halting_for_a_changed_tool(cast, monkeypatch):
    run, worker = Runner(cast, worker=None).start(plan("start>a")), Worker(30, queues=["plangate"])
    monkeypatch.setattr(worker, "wake", worker.drive)
    for queue in ("plangate", "payments"):
        presence.report(queue, 30, presence.Report(queues=[queue]))  # too busy to have looked at the run
    with tool_upgraded("test.look"):
        worker.sweep()
        outcomes = [run.row.outcome]
        presence.remove("plangate")
        worker.sweep()
        worker.stop(grace_seconds=0.2)
    assert [*outcomes, run.row.stop_kind] == ["running", "tool_changed"]


def test_the_runs_of_another_queue_keep_no_newer_run_from_its_slot(cast, configure, monkeypatch):
    monkeypatch.setattr(skipped, "_SKIP_DECLINED_SECONDS", 0)  # as when there are too many to get through in that time
    configure('python.queue = "payments"')
    idle = Runner(cast, worker=None)
    theirs, ours = idle.start(plan("start>a")), idle.start(plan("start>a", a=transform(1)))
    worker = Worker(30, concurrency=1, queues=["plangate"])
    monkeypatch.setattr(worker, "wake", worker.drive)
    with no_python_tools():
        worker.sweep()
        worker.sweep()
        worker.stop(grace_seconds=0.2)
    assert (theirs.row.outcome, ours.row.outcome) == ("running", "completed")


def test_a_stopping_worker_does_not_wait_for_an_expression_to_record_a_result(limited, monkeypatch):
    asked, may_answer, call = threading.Event(), threading.Event(), offloading._SHORT_JOBS.call
    monkeypatch.setattr(offloading._SHORT_JOBS, "call", lambda *job: asked.set() or (may_answer.wait() and call(*job)))
    leaving = limited()
    nodes = {"pay": send(gate="paid"), "sum": transform(expr("len(start.text * 2000000)"))}
    run = leaving.start(plan("start>pay start>sum", fields={"text": {"type": "string", "default": "x"}}, **nodes))
    try:
        assert asked.wait(30)
        open_gate("paid")
        leaving.worker.stop(grace_seconds=3)
        assert len(run.events("node_settled", node="pay")) == 1
    finally:
        may_answer.set()
    limited()
    assert (run.ends().called, run.value("sum"), run.events("run_interrupted")) == (["pay"], 2_000_000, [])
