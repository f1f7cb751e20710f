"""Aborts, resumes, and calls that may have happened."""

import pytest

from plangate.catalog.registry import catalog
from plangate.runs import control
from plangate.runs.models import Batch, Run
from tests.support.database import logs_unprotected
from tests.support.documents import expr, look, plan, send, store
from tests.support.plans import refused
from tests.support.programs import wait_for
from tests.support.tools import open_gate


def test_an_abort_cancels_the_call_records_its_result_and_resumes_after_it(runner):
    run = runner.start(plan("start>a>b", a=send(5, ["cancelled ok"]), b=look(expr("a.value")))).reaches("a")
    run.abort().ends("turn_abort")
    assert [frame.step.id for frame in run.history.open_frames()] == ["b"]
    assert run.resume().ends().got("b") == [5]


def test_an_abort_that_lands_just_before_a_commit_keeps_the_result_and_enters_nothing(runner, cast, at_fault_point):
    def enters_b(events):
        return any(getattr(event, "node", None) == "b" for event in events)

    at_fault_point("before_commit", lambda: control.abort(cast.agent, Run.objects.get().plan_id), enters_b)
    run = runner.run(plan("start>a>b", a=send(1), b=send()), "turn_abort")
    assert (run.called, run.value("a")) == (["a"], {"value": 1})


def test_an_abort_gets_in_between_the_commits_of_a_busy_run(runner):
    endless = look(for_each={"items": expr("start.items"), "max_items": 30_000})
    run = runner.start(plan("start>a", fields={"items": True}, a=endless), items=[0] * 30_000).reaches("a")
    assert run.abort().ends("turn_abort").history.loops


def test_a_final_abort_is_for_good_and_an_ordinary_one_leaves_a_stopped_run_alone(runner):
    run = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call")
    before = run.events()
    assert run.abort().events() == before
    run.abort(final=True).ends("cancelled").answer("did_not_happen").resume().ends("cancelled")
    assert run.called == ["a"]


def test_an_author_can_not_undo_another_s_abort_even_under_another_stop(runner, cast):
    run = runner.start(plan("start>a", a=send(script=["cancelled fail"]))).reaches("a")
    run.abort(cast.approver).ends("indeterminate_call").answer("did_not_happen")
    with refused("forbidden"):
        run.resume()
    assert run.resume(cast.approver).ends().called == ["a", "a"]


def test_a_completed_run_refuses_both(runner):
    run = runner.run(plan("start>a"))
    for request in (run.abort, run.resume):
        with refused("run_completed"):
            request()


def test_a_halting_stop_wins_and_the_unknown_calls_stay_answerable(runner):
    nodes = {"a": send(script=["fail"]), "b": store(script=["unknown"] * 5, gate="coincide")}
    run = runner.start(plan("start>a start>b", **nodes)).settles("a")
    open_gate("coincide")
    assert run.ends("node_failed").abort(final=True).ends("node_failed").row.needs_person
    assert not run.answer("happened").row.needs_person


@pytest.mark.parametrize(
    ("node", "stop", "attempts"),
    [
        (send(script=["drop"]), "indeterminate_call", 1),
        (send(script=["timeout"]), "indeterminate_call", 1),
        (send(script=["unknown"], on_indeterminate="skip"), None, 1),
        (store(script=["drop"]), None, 2),
        (store(script=["drop"], replay_safe=False), "indeterminate_call", 1),
        (store(script=["drop"], on_indeterminate="halt"), "indeterminate_call", 1),
        (store(script=["unknown"] * 9), "indeterminate_call", 5),
        (look(script=["drop"]), "node_failed", 1),
        (look(script=["unknown"]), None, 2),
    ],
)
def test_what_follows_an_unknown_outcome(runner, node, stop, attempts):
    assert len(runner.run(plan("start>a", a=node), stop).called) == attempts


@pytest.mark.parametrize(
    ("verdict", "called", "status"),
    [("happened", ["a", "on"], "ok"), ("did_not_happen", ["a", "a", "on"], "ok"), ("failed", ["a", "mend"], "failed")],
)
def test_an_answer_takes_effect_at_the_resume(runner, verdict, called, status):
    run = runner.run(plan("start>a>on a:error>mend", a=send(script=["unknown"])), "indeterminate_call")
    run.resume().ends("indeterminate_call").answer(verdict).ends("indeterminate_call")
    assert run.events("node_settled", node="a") == []
    assert run.resume().ends().called == called
    assert run.events("node_settled", node="a")[0]["status"] == status
    assert run.events("call_resolved")[0]["by"]["name"] == "admin"


def test_only_an_admin_answers_and_only_for_the_attempt_that_waits(runner, cast):
    run = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call")
    for account in (cast.agent, cast.approver, cast.auditor):
        with refused("forbidden"):
            control.resolve(account, run.id, 2, "happened", "Seen.")
    for frame, attempt in ((1, None), (2, 2)):
        with refused("not_indeterminate"):
            control.resolve(cast.admin, run.id, frame, "happened", "Seen.", attempt=attempt)
    run.answer("happened", attempt=1).resume().ends()
    with refused("not_indeterminate"):
        control.resolve(cast.admin, run.id, 2, "failed", "Changed my mind.")


@pytest.mark.parametrize("answered_first", [False, True])
def test_a_late_result_settles_nothing_and_overrules_did_not_happen(runner, answered_first):
    gate = f"late-{answered_first}"
    run = runner.run(plan("start>a", a=send("sent", gate=gate, timeout=0.05)), "indeterminate_call")
    if answered_first:
        run.answer("did_not_happen")
    open_gate(gate)
    (late,) = wait_for(lambda: run.events("late_result"), "the late result")
    assert late["value"] == {"value": "sent"}
    with refused("call_happened"):
        run.answer("did_not_happen")
    assert run.resume().ends("indeterminate_call").called == ["a"]


def test_a_timed_out_read_fails_and_gives_up_its_place(runner):
    run = runner.run(plan("start>a:error>b", limits={"max_parallel": 1}, a=look(gate="hung", timeout=0.05)))
    assert (run.value("a")["error"]["code"], run.called) == ("timeout", ["a", "b"])
    open_gate("hung")
    wait_for(lambda: run.events("late_result"), "the late result")
    assert run.row.outcome == "completed"


def test_after_a_restore_only_an_admin_lets_a_run_go_on(runner, cast):
    run = runner.start(plan("start>a>b", a=send(script=["cancelled ok"]))).reaches("a").abort().ends("turn_abort")
    assert control.stop_after_restore() == 1
    assert run.row.needs_person
    with refused("forbidden"):
        run.resume(cast.approver)
    assert run.resume(cast.admin).ends().called == ["a", "b"]


def test_a_history_that_was_cut_short_is_not_resumed(runner):
    run = runner.start(plan("start>a>b>c", a=send(script=["cancelled ok"]), b=send(script=["unknown"]))).reaches("a")
    first_stop = run.abort().ends("turn_abort").events()[-1]["seq"]
    run.resume().ends("indeterminate_call")
    with logs_unprotected():
        Batch.objects.filter(seq__gt=first_stop).delete()
    with refused("history_broken"):
        run.resume()
    assert run.called == ["a", "b"]


def test_a_call_that_happened_does_not_need_its_tool_any_more(runner, monkeypatch):
    run = runner.run(plan("start>a>b", a=send(script=["unknown"])), "indeterminate_call").answer("happened")
    monkeypatch.delitem(catalog().python.listing.tools, "test.send")
    assert run.resume().ends().called == ["a", "b"]
