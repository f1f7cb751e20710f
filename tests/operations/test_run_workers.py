"""`plangate worker` beside `plangate web`: its options, what Celery shows of it, and how it stops."""

import json
import signal
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from tests.support.documents import call, look, plan, send
from tests.support.programs import wait_for

TOKEN = "a token for the scraper"


def page_says(team, run, text):
    wait_for(lambda: text in team.client("auditor").get(f"/plans/{run.id}/run/").text, f"{text!r} on the run's page")


def metrics(team):
    text = team.client().get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, sample.labels.get("tool")): sample.value for sample in samples}


def test_celery_lists_the_runs_of_a_bounded_worker_and_the_web_process_counts_them(install, redis):
    team = install(CELERY_BROKER_URL=redis.url, PLANGATE_METRICS_TOKEN=TOKEN)
    team.web()
    held = plan("start>a", a=look(gate="held"))
    swept = team.start(held)
    Redis.from_url(redis.url).flushall()
    team.spawn("worker", "--concurrency=2").says("The worker is ready")
    swept.reaches("a")
    sent, waiting = team.start(held).reaches("a"), team.start(held)
    wait_for(lambda: metrics(team).get(("plangate_calls_in_flight", "test.look")) == 2, "the worker's report")

    inspect = [sys.executable, "-m", "celery", "--broker", redis.url, "inspect", "active", "--json"]
    # It gives a worker one second to answer, which a busy machine can miss.
    answer = wait_for(lambda: subprocess.run(inspect, stdout=subprocess.PIPE).stdout, "an answer to Celery")
    (active,) = json.loads(answer).values()
    assert sorted((task["name"], *task["args"]) for task in active) == [
        ("plangate.drive", run.get("/run")["id"]) for run in (swept, sent)
    ]
    assert (metrics(team)["plangate_backlog_runs", None], waiting.invocations()) == (1, [])
    page_says(team, waiting, "waits its turn for a worker")

    team.open_gate("held")
    wait_for(lambda: metrics(team).get(("plangate_call_seconds_count", "test.look")) == 3, "three timed calls")
    assert metrics(team)["plangate_calls_in_flight", "test.look"] == 0


def test_a_run_goes_to_the_worker_that_has_its_tool_and_serves_its_queue(install, redis):
    team = install(CELERY_BROKER_URL=redis.url, TEST_CHARGE_VERSION="2")
    team.configure('python.queue = "payments"\npolicy.approvals_by_tool."test.charge" = 1')
    team.web()
    charge = plan("start>charge", charge=call("test.charge", {"cents": 1}))
    ordinary = team.worker(PLANGATE_TOOLS="")
    first = team.start(charge)
    page_says(team, first, "<code>test.charge</code> needs a worker that serves the queue <code>payments</code>")

    newer = team.spawn("worker", "--queues=payments,plangate").says("The worker is ready")
    team.spawn("worker", "--queues=payments", TEST_CHARGE_VERSION="1").says("The worker is ready")
    runs = [first, *(team.start(charge) for _ in range(6))]
    assert [run.ends()["outcome"] for run in runs] == ["completed"] * 7
    assert len({run.invocations()[0]["pid"] for run in runs}) == 1
    assert "The run completed" not in ordinary.output

    newer.stop()
    stop = team.start(charge).ends()["interruption"]
    assert (stop["kind"], "test.charge" in stop["message"]) == ("tool_changed", True)


def test_sigterm_cancels_a_call_while_there_is_time_to_record_it_unless_the_grace_is_endless(install):
    team = install()
    leaving = team.serve(PLANGATE_GRACE_SECONDS="2")
    run = team.start(plan("start>pay>tell", pay=send(script=["cancelled ok"]), tell=send(gate="held")))
    run.reaches("pay")
    assert leaving.stop() == 0

    draining = team.serve(PLANGATE_GRACE_SECONDS="inf")
    run.reaches("tell")
    assert run.events("run_interrupted") == []
    draining.signal(signal.SIGTERM)
    draining.says("Handing over 1 runs")
    team.open_gate("held")
    assert draining.wait() == 0
    assert "The run completed" in draining.output


def test_a_queue_with_no_name_is_refused(install):
    done = install(empty=True).command("worker", "--queues=payments,", check=False)
    assert (done.returncode, "--queues" in done.stderr) == (2, True)
