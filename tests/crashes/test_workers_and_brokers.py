"""The team set-up: a web process, worker processes and Redis, and what goes wrong between them."""

import signal
import sqlite3
from contextlib import closing

import pytest
from celery import Celery
from redis import Redis

from tests.support.documents import JOIN, expr, look, plan, send, store
from tests.support.install import ok
from tests.support.programs import wait_for

HELD = plan("start>pay>tell", pay=send(5, gate="held"), tell=look(expr("pay.value")))


@pytest.fixture
def team(install, redis):
    made = install(CELERY_BROKER_URL=redis.url)
    made.web()
    return made


def called(run):
    return [line["node"] for line in run.invocations()]


def stops(run):
    return [event["kind"] for event in run.events("run_interrupted")]


def pause(team, worker):
    """SIGSTOP, but not inside a write to SQLite, where a paused process blocks all others."""

    def paused_cleanly():
        worker.signal(signal.SIGCONT)
        worker.signal(signal.SIGSTOP)
        if "DATABASE_URL" not in team.env:
            with closing(sqlite3.connect(team.home / "plangate.sqlite3", timeout=0.1)) as database:
                try:
                    database.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    return False
        return True

    wait_for(paused_cleanly, "a pause")


def test_a_long_call_holds_no_message_and_repeated_messages_repeat_nothing(team, redis):
    team.worker(), team.worker()
    run, broker = team.start(HELD).reaches("pay"), Redis.from_url(redis.url)

    def repeat_message():
        with Celery(broker=redis.url, set_as_current=False) as client:
            for _ in range(4):
                client.send_task("plangate.drive", [run.get("/run")["id"]], queue="plangate")
        wait_for(lambda: not broker.exists("plangate", "unacked"), "every message being acknowledged")

    repeat_message()
    assert team.start(plan("start>other")).ends()["outcome"] == "completed"
    team.open_gate("held")
    assert run.ends()["outcome"] == "completed"
    repeat_message()
    assert (called(run), stops(run)) == (["pay", "tell"], [])


def test_a_start_stands_while_the_broker_is_down_or_comes_back_empty(team, redis):
    team.open_gate("held")
    lost = team.start(HELD)
    redis.crash()
    unsent = team.start(HELD)
    team.worker()
    assert [run.ends()["outcome"] for run in (lost, unsent)] == ["completed"] * 2
    redis.start()
    later, broker = team.start(HELD), Redis.from_url(redis.url)
    assert later.ends()["outcome"] == "completed"
    wait_for(lambda: not broker.exists("plangate"), "the worker listening again")
    assert [called(run) for run in (lost, unsent, later)] == [["pay", "tell"]] * 3


def test_a_worker_that_wakes_past_its_lease_enters_nothing_and_its_result_is_late(team):
    sleeper = team.worker()
    run = team.start(HELD).reaches("pay")
    pause(team, sleeper)
    team.worker()
    (frame,) = run.ends()["indeterminate"]
    team.open_gate("held")
    sleeper.signal(signal.SIGCONT)
    (late,) = wait_for(lambda: run.events("late_result"), "the late result")
    assert (called(run), run.ends()["outcome"]) == (["pay"], "halted")

    ok(run.post("run/resolve", "admin", frame=frame["frame"], verdict="happened", value=late["value"], reason="Late."))
    ok(run.post("run/resume"))
    assert (run.ends()["outcome"], run.invocations()[-1]["value"]) == ("completed", 5)


def test_a_finished_send_is_not_repeated_when_the_worker_dies_beside_it(team):
    doomed = team.worker()
    nodes = {"mail": send("sent"), "sync": store(gate="held"), "meet": JOIN, "tell": look(expr("mail.value"))}
    run = team.start(plan("start>mail>meet>tell start>sync>meet", **nodes)).reaches("sync")
    wait_for(lambda: "mail" in [event["node"] for event in run.events("node_settled")], "the send's commit")
    doomed.kill()
    team.open_gate("held")
    team.worker()
    assert run.ends()["outcome"] == "completed"
    assert (sorted(called(run)), run.invocations()[-1]["value"]) == (["mail", "sync", "sync", "tell"], "sent")


def test_an_abort_survives_a_takeover(team):
    doomed = team.worker()
    run = team.start(plan("start>sync>tell", sync=store(gate="held"))).reaches("sync")
    ok(run.post("run/abort"))
    doomed.kill()
    team.worker()
    assert run.ends()["outcome"] == "aborted"
    assert (called(run), stops(run)) == (["sync"], ["process_death", "turn_abort"])


def test_sigterm_lets_the_call_finish_and_hands_the_run_over(team):
    leaving = team.worker(PLANGATE_LEASE_SECONDS="3600")
    run = team.start(HELD).reaches("pay")
    leaving.signal(signal.SIGTERM)
    leaving.says("Handing over")
    team.open_gate("held")
    assert (leaving.wait(), called(run)) == (0, ["pay"])
    team.worker()
    assert (run.ends()["outcome"], called(run), stops(run)) == ("completed", ["pay", "tell"], [])


def test_a_call_that_outlasts_the_grace_period_is_unknown_without_waiting_for_the_lease(team):
    leaving = team.worker(PLANGATE_LEASE_SECONDS="3600", PLANGATE_GRACE_SECONDS="0.1")
    run = team.start(HELD).reaches("pay")
    assert leaving.stop() == 0
    team.worker()
    assert [frame["node"] for frame in run.ends()["indeterminate"]] == ["pay"]


def test_a_tool_that_changes_during_a_pause_halts_the_run_until_it_is_back(team):
    charge = {"kind": "call", "tool": "test.charge", "args": {"cents": 1}}
    run = team.start(plan("start>first>charge", charge=charge))
    newer = team.worker(TEST_CHARGE_VERSION="2")
    assert (run.ends()["interruption"]["kind"], called(run)) == ("tool_changed", [])
    newer.stop()
    team.worker()
    ok(run.post("run/resume"))
    assert (run.ends()["outcome"], called(run)) == ("completed", ["first", "charge"])
