"""Races between workers, starts and commits, each forced at a fault point."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import db
from django.db import transaction
from django.db.backends.signals import connection_created

from plangate.common.caches import clear_content_caches
from plangate.runs import control, faults
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.events import AttemptEnded
from plangate.runs.executor.takeover import Takeover
from plangate.runs.executor.threads import Threads
from plangate.runs.executor.worker import Worker
from plangate.runs.models import Run
from plangate.runs.store.sql import SqlStore
from tests.support.database import logs_unprotected
from tests.support.documents import expr, look, plan, send, store
from tests.support.plans import approved, refused
from tests.support.programs import wait_for
from tests.support.runs import Runner, Started
from tests.support.tools import open_gate

PAY_THEN_TELL = plan("start>pay>tell", pay=send(5), tell=look(expr("pay.value")))


def settles(node):
    return lambda events: any(type(event).__name__ == "NodeSettled" and event.node == node for event in events)


def take_lease(run_id):
    return Takeover.prepare(SqlStore(), run_id).commit(SqlStore(), "dead", seconds=-1)


def die_holding(run):
    """Takes the lease as a worker would that dies at once."""
    assert take_lease(run.row.pk)


def taken_over():
    Run.objects.update(due_at=0)
    assert take_lease(Run.objects.get().pk)


@pytest.fixture
def unattended(cast):
    """Starts plans while no worker runs."""
    return Runner(cast, worker=None)


def test_of_two_sweeps_that_read_the_same_abandoned_run_one_wins(unattended, monkeypatch):
    run = unattended.start(PAY_THEN_TELL)
    die_holding(run)
    both_have_read = threading.Barrier(2)
    monkeypatch.setattr(faults, "listeners", [lambda point, *_: point == "before_take" and both_have_read.wait(30)])
    workers = [Worker(30), Worker(30)]

    def sweep(worker):
        worker.sweep()
        db.connections.close_all()

    with ThreadPoolExecutor() as threads:
        list(threads.map(sweep, workers))
    assert (run.ends().called, len(run.events("run_interrupted"))) == (["pay", "tell"], 1)
    for worker in workers:
        worker.stop(5)


def test_a_start_runs_only_once_its_transaction_commits(runner, cast):
    kept, dropped = (Started(runner, approved(cast, PAY_THEN_TELL).pk) for _ in range(2))
    with transaction.atomic():
        control.start(cast.agent, dropped.id, {})
        transaction.set_rollback(True)
    with transaction.atomic(), ThreadPoolExecutor() as elsewhere:
        control.start(cast.agent, kept.id, {})
        elsewhere.submit(lambda: (runner.worker.sweep(), db.connections.close_all())).result()
        assert len(kept.events()) == 1
    assert (kept.ends().called, dropped.called, Run.objects.count()) == (["pay", "tell"], [], 1)


@pytest.mark.parametrize("did_commit", [False, True])
def test_a_connection_lost_during_a_commit_loses_and_repeats_nothing(runner, monkeypatch, did_commit):
    append_all, tried = SqlStore.append_all, []

    def flaky(self, appends):
        tried.extend(appends)
        if did_commit:
            append_all(self, appends)
        raise db.OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(SqlStore, "append_all", flaky)
    run = runner.run(PAY_THEN_TELL)
    assert (run.called, run.got("tell"), len(tried)) == (["pay", "tell"], [5], 3)


def test_while_nothing_can_be_stored_no_call_is_made(runner, monkeypatch, at_fault_point):
    refusals = []

    def full_disk(*_):
        refusals.append(True)
        raise db.OperationalError("database or disk is full")

    with monkeypatch.context() as outage:
        at_fault_point(
            "after_call", lambda: [outage.setattr(SqlStore, it, full_disk) for it in ("append", "append_all")]
        )
        run = runner.start(PAY_THEN_TELL)
        wait_for(lambda: len(refusals) > 2, "a further try at the commit")
        assert run.called == ["pay"]
    assert run.ends().got("tell") == [5]


def test_a_result_that_loses_the_race_with_a_takeover_is_kept_as_late(runner, at_fault_point):
    at_fault_point("before_commit", taken_over, settles("pay"))
    run = runner.run(PAY_THEN_TELL, "indeterminate_call")
    assert (run.called, run.events("late_result")[0]["value"]) == (["pay"], {"value": 5})


def test_five_takeovers_with_nothing_settled_halt_the_run_until_it_is_resumed(unattended, request):
    run = unattended.start(plan("start>a", a=store()))
    for _ in range(5):
        die_holding(run)
    request.getfixturevalue("worker")
    assert run.ends("crash_loop").called == []
    assert len(run.events("run_interrupted", kind="process_death")) == 5
    assert run.resume().ends().called == ["a"]


def test_a_run_that_no_worker_has_taken_is_aborted_at_once(unattended):
    assert unattended.start(PAY_THEN_TELL).abort().ends("turn_abort").called == []


def test_a_damaged_history_is_not_run_and_holds_up_no_other(unattended, request):
    damaged, sound = unattended.start(PAY_THEN_TELL), unattended.start(PAY_THEN_TELL)
    with logs_unprotected():
        damaged.row.batches.update(hash="0" * 64)
    request.getfixturevalue("worker")
    assert (sound.ends().called, damaged.called) == (["pay", "tell"], [])


def test_a_timeout_that_loses_the_race_with_a_takeover_does_not_hide_the_real_result(runner, at_fault_point):
    at_fault_point("before_commit", taken_over, lambda events: isinstance(events[0], AttemptEnded))
    run = runner.run(plan("start>pay", pay=send(5, gate="fenced", timeout=0.05)), "indeterminate_call")
    open_gate("fenced")
    assert [late["status"] for late in wait_for(lambda: run.events("late_result"), "the late result")] == ["ok"]
    with refused("call_happened"):
        run.answer("did_not_happen")


def test_a_run_goes_on_after_a_thread_could_not_be_started(runner, monkeypatch):
    submit, failures = Threads.submit, [RuntimeError("can't start new thread")]

    def scarce(self, work):
        if failures:
            raise failures.pop()
        submit(self, work)

    monkeypatch.setattr(Threads, "submit", scarce)
    assert runner.run(PAY_THEN_TELL).called == ["pay", "tell"]


def test_a_run_that_breaks_its_executor_at_every_takeover_ends_in_a_crash_loop(runner, monkeypatch):
    def out_of_memory(*_):
        Run.objects.update(due_at=0)
        db.connections.close_all()
        raise MemoryError

    ready = approved(runner.cast, plan("start>all", all=look(for_each={"items": [], "max_items": 1})))
    monkeypatch.setattr(Evaluator, "loop_result", out_of_memory)
    control.start(runner.cast.agent, ready.pk, {})
    Started(runner, ready.pk).ends("crash_loop")


def test_runs_that_a_worker_has_never_seen_open_no_connection_each(unattended, request):
    runs, opened = [unattended.start(plan("start>a", a=send(gate="crowd"))) for _ in range(12)], []
    clear_content_caches()

    def note(connection, **_):
        if threading.current_thread().name in ("plangate-task", "plangate-call") and connection.alias == "default":
            opened.append(connection)

    connection_created.connect(note)
    request.getfixturevalue("worker")
    wait_for(lambda: all(run.called for run in runs), "every run's call")
    open_gate("crowd")
    assert ([run.ends().called for run in runs], opened) == ([["a"]] * 12, [])
