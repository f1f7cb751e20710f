"""Runs that wait: for a time, for a condition, and for a person."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest
import time_machine
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.audit.run_calls import run_calls
from plangate.runs.models import Run
from tests.support.documents import JOIN, expr, look, plan, send, store, transform
from tests.support.plans import refused, tool_upgraded
from tests.support.programs import wait_for
from tests.support.tools import open_gate

pytestmark = pytest.mark.usefixtures("every_history_verifies")

HOUR = {"kind": "wait", "seconds": 3600}


@contextmanager
def later(**duration):
    """Moves the workers' clock. The database's can't be moved, so every waiting run is made due."""
    with time_machine.travel(timezone.now() + timedelta(**duration)):
        Run.objects.filter(outcome="running", holder="").update(due_at=0)
        yield


def until(run):
    return [frame.until for frame in run.history.waiting()]


def test_a_wait_holds_back_no_other_branch_and_leaves_the_worker(runner, worker):
    run = runner.start(plan("start>nap>late start>a>b>c", nap=HOUR)).waits("time")
    parked = run.events("node_parked")[0]
    assert datetime.fromisoformat(parked["until"]) - datetime.fromisoformat(parked["at"]) == timedelta(hours=1)
    assert (run.called, run.row.holder, run.row.waits_until) == (["a", "b", "c"], "", until(run)[0])
    wait_for(lambda: not worker._drivers, "the driver's end")
    with later(hours=1):
        assert run.ends().called == ["a", "b", "c", "late"]
    assert (run.value("nap"), run.events("run_interrupted"), run.row.waits_until) == (None, [], None)


def test_a_run_that_is_taken_early_goes_back_to_sleep(runner):
    run = runner.start(plan("start>nap>late", nap=HOUR)).waits("time")
    due, events = until(run), len(run.events())
    with later(minutes=59):
        wait_for(lambda: len(run.events()) == events + 2, "the second sleep")
    assert (until(run), run.called, run.row.holder) == (due, [], "")
    run.abort(final=True)


def test_a_wait_in_the_past_ends_at_once(runner):
    assert runner.run(plan("start>nap>a", nap={"kind": "wait", "until": "2020-01-01T00:00:00+01:00"})).called == ["a"]


def test_a_resume_does_not_start_the_clock_again(runner):
    run = runner.start(plan("start>nap>a", nap=HOUR)).waits("time")
    due = until(run)
    assert until(run.abort().ends("turn_abort")) == []
    assert until(run.resume()) == due
    run.abort().ends("turn_abort")
    with later(hours=1):
        assert run.resume().ends().called == ["a"]


def test_a_join_waits_for_a_route_that_waits(runner):
    run = runner.start(plan("start>nap>x>both>z start>a>both", nap=HOUR, both=JOIN, z=look(expr("[a, x]"))))
    run.until(lambda history: history.only_waits)
    with later(hours=1):
        assert run.ends().called == ["a", "x", "z"]


def test_a_halting_stop_ends_all_waits(runner):
    run = runner.run(plan("start>nap>x start>a>b", nap=HOUR, b=send(script=["fail"])), "node_failed")
    assert (until(run), run.row.due_at, run.history.frames[3].status) == ([], None, "unfinished")


def test_a_wait_counts_toward_max_steps_and_not_max_parallel(runner):
    naps = {f"nap{n}": HOUR for n in range(3)}
    paths = " ".join(f"start>{nap}" for nap in naps) + " start>z>last"
    run = runner.run(plan(paths, limits={"max_parallel": 1, "max_steps": 5}, **naps), "budget_exhausted")
    assert run.called == ["z"]


def test_a_wait_ends_while_a_call_is_in_flight(runner):
    run = runner.start(plan("start>nap start>slow", nap={"kind": "wait", "seconds": 0.05}, slow=send(gate="slow-1")))
    run.settles("nap")
    open_gate("slow-1")
    run.ends()


def polled(condition, **poll):
    return {"poll": {"until": condition, "every": 60, "max_seconds": 150} | poll}


def test_a_poll_goes_on_to_its_deadline_and_then_fails(runner):
    document = plan("start>up:error>why", up=look(False, **polled("result.value")), why=look(expr("up.error.code")))
    run = runner.start(document).waits("time")
    for seconds, polls in ((60, 2), (121, 3)):
        with later(seconds=seconds):
            run.until(lambda history, polls=polls: len(history.calls) == polls and history.only_waits)
    assert until(run) == [run.history.calls[0].attempt.entered_at + timedelta(seconds=150)]
    with later(seconds=150):
        assert run.ends().got("why") == ["poll_timeout"]
    assert [call.status for call in run.history.calls] == ["not_yet"] * 4 + ["ok"]
    assert len({line["key"] for line in run.invocations}) == 5


def test_each_poll_has_its_own_retries(runner):
    up = look(False, ["fail", "ok", "fail", "ok", "fail", "fail"], retries=1, **polled("result.value", every=0.1))
    assert runner.run(plan("start>up", up=up), "node_failed").called == ["up"] * 6


def test_a_poll_settles_with_the_result_for_which_its_condition_held(runner):
    up = look(expr("item"), for_each={"items": [1, 2], "max_items": 2}, **polled("result.value == item"))
    assert runner.run(plan("start>up", up=up)).value("up") == [{"value": 1}, {"value": 2}]


def test_a_condition_that_is_no_boolean_fails_the_node(runner):
    run = runner.run(plan("start>up", up=look(3, **polled("result.value"))), "node_failed")
    assert "`poll.until` must give a boolean, and gave 3" in run.history.stop.message


def asking(runner, **fields):
    pay = send(expr("a * 7"), confirm=True, guards={}, **fields)
    document = plan("start>a>pay:error>no", a=transform(100), pay=pay, no=look(expr("pay.error")))
    return runner.start(document).waits("confirm")


def test_a_person_confirms_the_real_arguments(runner, cast):
    run = asking(runner)
    assert (run.events("node_parked")[0]["calls"], run.called) == ([{"value": 700}], [])
    assert (run.row.held_tools, run.row.holder) == (" test.send ", "")
    assert [(line["value"], line["attempt"]) for line in run.votes().ends().invocations] == [(700, 1)]
    assert (run.row.held_since, run.events("confirmation_vote")[0]["by"]["name"]) == (None, cast.approver.username)
    with refused("not_waiting") as raised:
        run.votes("decline", cast.second_approver)
    assert f"already been confirmed by {cast.approver.username}" in raised.value.message


def test_a_decline_fails_the_node(runner, cast):
    run = asking(runner).votes("decline", comment="Wrong order.").ends()
    assert run.got("no") == [{"code": "declined", "message": f"{cast.approver.username} declined it: Wrong order."}]


def test_no_answer_within_the_lifetime_of_an_approval_is_a_decline(runner):
    run = asking(runner)
    with time_machine.travel(timezone.now() + timedelta(days=7)), refused("not_waiting"):
        run.votes()
    with later(days=7):
        assert (run.ends().got("no")[0]["code"], run.got("pay")) == ("declined", [])


def test_a_stopped_run_takes_no_answer_until_it_is_resumed(runner):
    run = asking(runner).abort()
    with refused("not_waiting"):
        run.votes()
    assert run.row.held_since is None
    assert run.resume().votes().ends().called == ["pay"]


def test_it_takes_the_votes_that_the_policy_asks_for_the_tool(runner, cast, configure):
    run = asking(runner)
    configure("[policy]\napprovals = 2")
    run.votes().votes()
    assert (len(run.events("confirmation_vote")), len(run.history.held)) == (1, 1)
    Account.objects.filter(pk=cast.approver.pk).update(is_active=False)
    assert len(run.votes(by=cast.second_approver).history.held) == 1
    Account.objects.filter(pk=cast.approver.pk).update(is_active=True)
    assert run.votes(by=cast.second_approver).ends().called == ["pay"]


def test_an_author_may_decline_and_not_confirm(runner, cast):
    run, owner = asking(runner), cast.agent.owner
    owner.roles = ["approver"]
    with refused("self_approval"):
        run.votes(by=owner)
    assert run.votes("decline", owner).ends().called == ["no"]


def test_an_answer_that_comes_as_the_run_leaves_its_worker_is_not_missed(runner, at_fault_point):
    run = runner.start(plan("start>pay start>slow", pay=send(confirm=True), slow=look(gate="slow-2"))).reaches("slow")
    at_fault_point("before_commit", run.votes)
    open_gate("slow-2")
    assert run.ends().called == ["slow", "pay"]


def test_a_person_is_asked_once_for_a_list_and_not_again_for_a_retry(runner):
    each = {"items": [1, 2], "max_items": 2, "max_parallel": 1}
    pay = store(expr("item"), ["fail"], confirm=True, retries=1, for_each=each)
    run = runner.start(plan("start>pay", pay=pay)).waits("confirm")
    assert [call["value"] for call in run.events("node_parked")[0]["calls"]] == [1, 2]
    assert (run.votes().ends().got("pay"), len(run.events("node_parked"))) == ([1, 1, 2, 2], 1)


def test_the_items_of_a_declined_list_count_as_not_attempted(runner):
    pay = send(expr("item"), confirm=True, for_each={"items": [1, 2, 3], "max_items": 3})
    run = runner.start(plan("start>pay:error>no", pay=pay)).waits("confirm")
    assert run.abort().row.unattempted_items == 3
    assert run.resume().votes("decline").ends().row.unattempted_items == 3


def test_a_confirmed_call_that_a_stop_keeps_from_being_made_is_not_shown_as_running(runner):
    run = runner.start(plan("start>pay start>slow", pay=send(confirm=True), slow=look(gate="keeps-the-worker")))
    run.reaches("slow")
    with tool_upgraded("test.send"):
        run.votes().until(lambda history: history.stalled)
        open_gate("keeps-the-worker")
        history = run.ends("tool_changed").history
    assert history.frames[2].status == "unfinished"
    assert [call.status for call in run_calls(history, lambda _: True)] == ["not_attempted", "ok"]
    assert run.resume().ends().history.frames[2].status == "ok"


def test_a_call_in_doubt_can_fail_so_that_the_plan_rolls_back(runner):
    a = send(script=["unknown"], on_indeterminate="fail")
    run = runner.run(plan("start>a:error>undo", a=a, undo=look(expr("a.error.code"))))
    frame = run.history.frames[2]
    assert run.got("undo") == ["outcome_unknown"]
    assert (frame.status, frame.outcome, frame.calls[0].status) == ("failed", "unknown", "unknown")
