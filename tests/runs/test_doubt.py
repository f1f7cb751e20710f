"""After a write that may have happened, only a success or a person settles the call."""

import dataclasses
import threading
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import time_machine

from plangate import OutcomeUnknown, TryLater
from plangate.audit.evidence.report import report
from plangate.catalog.entries import CallFailed, NothingSent
from plangate.catalog.registry import catalog
from plangate.runs.core.evaluation import Evaluator, NodeFailed
from plangate.runs.core.frames import Frame
from plangate.runs.executor import pauses
from plangate.runs.executor.driver import Driver
from plangate.runs.executor.threads import Threads
from plangate.runs.executor.worker import Worker
from tests.evidence.packs import exported, verified
from tests.support.documents import expr, look, plan, send, store
from tests.support.tools import open_gate

PAY = "start>pay:error>voucher"

pytestmark = pytest.mark.usefixtures("every_history_verifies")


@pytest.fixture
def answers(behave):
    """Makes a tool raise these errors, one an attempt, and then succeed."""

    def script(name, *errors):
        left = list(errors)

        def behaviour():
            if left:
                raise left.pop(0)
            return "paid"

        behave(name, behaviour)

    return script


@pytest.fixture
def long_pauses(monkeypatch):
    for name in ("FIRST_BACKOFF_SECONDS", "FIRST_DOUBT_SECONDS", "LONGEST_BACKOFF_SECONDS"):
        monkeypatch.setattr(pauses, name, 600)


def later(**span):
    return time_machine.travel(datetime.now(UTC) + timedelta(**span))


def attempts(run):
    return len(run.events("node_entered", node="pay"))


@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.parametrize(
    "failure",
    [
        RuntimeError("declined"),
        ConnectionRefusedError(),
        CallFailed("409 Conflict"),
        CallFailed("no", "invalid_args", final=True),
        TryLater("429"),
    ],
    ids=repr,
)
def test_no_failure_settles_it(runner, answers, failure, retries):
    answers("test.store", TimeoutError(), *[failure] * 4)
    run = runner.run(plan(PAY, pay=store(retries=retries), voucher=send()), "indeterminate_call")
    assert (attempts(run), run.called) == (5, [])
    assert "Attempt 1 may have happened, and attempt 5 failed" in run.history.stop.message


def test_a_success_settles_it(runner):
    run = runner.run(plan(PAY, pay=store(script=["timeout", "fail", "fail"]), voucher=send()))
    assert run.called == ["pay"] * 4


@pytest.mark.parametrize("verdict", ["did_not_happen", "failed"])
def test_a_person_ends_the_doubt(runner, verdict):
    run = runner.run(plan(PAY, pay=store(script=["drop"] + ["fail"] * 5), voucher=send()), "indeterminate_call")
    assert run.answer(verdict).resume().ends().called[-1] == "voucher"


def test_a_read_has_no_effect_to_doubt(runner):
    assert runner.run(plan(PAY, pay=look(script=["unknown", "fail"]))).called == ["pay", "pay", "voucher"]


def test_it_outlasts_a_tool_that_was_away(runner, answers):
    answers("test.store", TimeoutError(), NothingSent("It is down."))
    run = runner.run(plan(PAY, pay=store(), voucher=send()), "tool_changed")
    assert [frame.step.id for frame in run.abort(final=True).history.indeterminate()] == ["pay"]


def test_it_outlasts_the_worker_that_saw_it(runner, monkeypatch):
    monkeypatch.setattr(pauses, "MOST_EXTRA_SECONDS", 0)
    run = runner.start(plan(PAY, pay=store(script=["cancelled unknown"] + ["fail"] * 4), voucher=send())).reaches("pay")
    with monkeypatch.context() as abruptly:
        abruptly.setattr("plangate.runs.executor.driver.Driver.cancel_calls", lambda _: None)
        runner.worker.stop(grace_seconds=0)
    successor = Worker(lease_seconds=30)
    successor.start()
    try:
        assert run.ends("indeterminate_call").called == ["pay"] * 5
    finally:
        for driver in runner.worker._all_drivers():
            driver.read_log()
        run.until(lambda history: history.frames[2].attempts[0].late_status)
        successor.stop(grace_seconds=1)
    assert run.events("run_interrupted")[0]["kind"] == "process_death"


def test_arguments_that_no_longer_pass_put_it_to_a_person(runner, monkeypatch):
    run = runner.start(plan(PAY, pay=store(script=["cancelled drop"]), voucher=send())).reaches("pay")
    run.abort().ends("turn_abort")

    def refuse(self, frame):
        raise NodeFailed("guard_failed", "It is out of bounds.")

    with monkeypatch.context() as stricter:
        stricter.setattr(Evaluator, "arguments", refuse)
        assert run.resume().ends("indeterminate_call").called == ["pay"]
    assert run.history.indeterminate()[0].cause.code == "guard_failed"


@pytest.mark.parametrize(
    ("hours", "waited", "stop"), [(None, 23, None), (None, 25, "indeterminate_call"), (72, 25, None)]
)
def test_a_retry_is_made_only_while_the_service_remembers_the_key(runner, monkeypatch, hours, waited, stop):
    if hours:
        tool = dataclasses.replace(catalog().tool("test.store"), idempotency_hours=hours)
        monkeypatch.setitem(catalog().python.listing.tools, "test.store", tool)
    run = runner.start(plan("start>pay", pay=store(script=["cancelled drop", "drop"]))).reaches("pay")
    run.abort().ends("turn_abort")
    with later(hours=waited):
        run.resume().ends(stop)
        if stop:
            assert (run.called, run.history.indeterminate()[0].cause.code) == (["pay"], "key_expired")
            run.answer("did_not_happen").resume().ends()
    assert run.called == ["pay"] * 3


def test_any_tool_is_tried_again_when_nothing_happened(runner, answers):
    answers("test.send", *[TryLater("429")] * 6)
    assert runner.run(plan(PAY, pay=send())).value("pay") == "paid"
    answers("test.send", *[TryLater("429")] * 7)
    assert runner.run(plan(PAY, pay=send())).value("pay")["error"] == {"code": "rate_limited", "message": "429"}


@pytest.mark.parametrize("kind", [TryLater, CallFailed, OutcomeUnknown])
def test_retry_after_holds_across_an_abort_and_a_resume(runner, answers, kind):
    answers("test.store", kind("busy", retry_after=600))
    run = runner.start(plan("start>pay", pay=store(retries=1))).until(lambda history: history.stalled)
    run.abort().ends("turn_abort")
    assert pauses.Pauses().is_paused(run.history.stalled[2])
    with later(seconds=601):
        assert attempts(run.resume().ends()) == 2


@pytest.mark.parametrize(("kind", "stop"), [(TryLater, "node_failed"), (OutcomeUnknown, "indeterminate_call")])
def test_a_wait_of_more_than_an_hour_is_neither_sat_out_nor_cut_short(runner, answers, kind, stop):
    answers("test.store", kind("busy", retry_after=86_400))
    assert attempts(runner.run(plan("start>pay", pay=store(retries=3)), stop)) == 1


def test_a_final_failure_uses_no_retries_and_any_other_keeps_its_exchange(runner, answers):
    answers("test.store", CallFailed("garbled", exchange={"n": 1}), CallFailed("filtered", final=True))
    run = runner.run(plan("start>pay", pay=store(retries=5)), "node_failed")
    assert attempts(run) == 2
    assert [e["exchange"] for e in run.events("attempt_ended")] == [{"n": 1}]


def test_pauses_double_and_are_longer_in_doubt(runner, long_pauses, monkeypatch):
    nodes = {"plain": store(script=["fail"], retries=1), "unsure": store(script=["drop"])}
    run = runner.start(plan("start>plain start>unsure", **nodes)).until(lambda history: len(history.stalled) == 2)
    plain, unsure = sorted(run.abort().ends("turn_abort").history.stalled.values(), key=lambda frame: frame.id)
    monkeypatch.undo()

    def schedule(frame, **doubt):
        frame = dataclasses.replace(frame, doubt=frame.doubt and frame.doubt._replace(**doubt))
        return [pauses.pause_seconds(dataclasses.replace(frame, attempt=attempt)) for attempt in (1, 2, 3, 4, 5000)]

    assert schedule(plain) == [0.25, 0.5, 1, 2, 60]
    assert schedule(unsure, seconds=0.01) == [1, 2, 4, 8, 60]
    assert schedule(unsure, seconds=30) == [30, 30, 30, 30, 60]


def test_a_retry_waits_for_the_attempt_that_still_runs_here(runner, monkeypatch):
    monkeypatch.setattr(pauses, "MOST_EXTRA_SECONDS", 600)
    nodes = {"pay": store(gate="overrun", timeout=0.5), "clock": look(gate="overrun", timeout=0.8)}
    run = runner.start(plan("start>pay start>clock:error>end", **nodes)).settles("clock")
    assert attempts(run) == 1
    open_gate("overrun")
    steps = [event["type"] for event in run.ends().events(node="pay")]
    assert steps == ["node_entered", "attempt_ended", "late_result", "node_entered", "node_settled"]


@pytest.fixture
def no_more_threads(monkeypatch):
    """No thread starts for a call that is handed to another thread, until the event is set."""
    relief, submit = threading.Event(), Threads.submit

    def starved(self, work):
        if isinstance(work, partial) and not relief.is_set():
            raise RuntimeError("can't start new thread")
        submit(self, work)

    monkeypatch.setattr(Threads, "submit", starved)
    return relief


def test_calls_that_get_no_thread_wait_for_one(runner, no_more_threads):
    run = runner.run(plan("start>pay", pay=send(expr("item"), for_each={"items": [1, 2, 3, 4], "max_items": 4})))
    assert (sorted(run.got("pay")), run.events("run_interrupted")) == ([1, 2, 3, 4], [])


def test_an_abort_records_that_they_were_never_sent(runner, no_more_threads, monkeypatch):
    monkeypatch.setattr(Driver, "check_timers", lambda *_: None)  # or each check would make one more of the calls
    each = send(expr("item"), gate="starved", for_each={"items": [1, 2, 3], "max_items": 3})
    run = runner.start(plan("start>pay", pay=each)).reaches("pay").abort()
    open_gate("starved")
    assert (len(run.ends("turn_abort").called), run.history.indeterminate()) == (1, [])
    no_more_threads.set()
    assert sorted(run.resume().ends().got("pay")) == [1, 2, 3]


def test_a_history_in_which_a_failure_settled_it_still_verifies_and_says_so(runner, cast, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(Frame, "may_have_happened", False)
        run = runner.run(plan(PAY, pay=store(script=["drop"] + ["fail"] * 7, retries=6)))
    assert "May have happened: `pay`" in "".join(report(verified(exported(cast, run.id))))
