"""The list of runs that need a person, and the flag on a run that may have done something twice."""

import importlib
import json
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from plangate.agents.summaries import run_status
from plangate.agents.terminal import Terminal
from plangate.audit.evidence.report import report
from plangate.runs import control, tasks
from plangate.runs.models import Batch, Run
from tests.audit.pages import address, browser, words
from tests.evidence.packs import exported, verified
from tests.runs.test_family import approved_clone
from tests.support.database import logs_unprotected
from tests.support.documents import plan, send
from tests.support.plans import tool_upgraded
from tests.support.programs import wait_for

FAILS = plan("start>a", a=send(script=["fail"]))
TWO_IN_DOUBT = plan("start>a start>b", a=send(script=["unknown"]), b=send(script=["unknown"]))


@pytest.fixture
def admin(cast):
    return browser(cast.admin)


def listed(admin):
    return words(admin.get("/attention/"))


def aborted(runner):
    return runner.start(plan("start>a>b", a=send(script=["cancelled ok"]))).reaches("a").abort().ends("turn_abort")


def test_an_aborted_run_is_listed_until_it_is_resumed_or_cancelled(runner, admin):
    first, second = aborted(runner), aborted(runner)
    assert listed(admin).count("Stopped on request") == 2
    first.resume().ends()
    second.abort(final=True)
    assert "No run needs anyone" in listed(admin)


def test_a_row_follows_the_answers_and_keeps_its_age(runner, admin):
    run = runner.run(TWO_IN_DOUBT, "indeterminate_call")
    since, page = run.row.stopped_at, admin.get("/attention/")
    assert "Nobody knows whether a, b happened" in words(page)
    waiting_for = run.answer("happened").history.indeterminate()[0].step.id
    polled = admin.get(address(page, "/attention/", "hx-get"), headers={"HX-Request": "true"})
    assert f"Nobody knows whether {waiting_for} happened" in words(polled)
    run.answer("did_not_happen")
    assert "Answered, and ready to go on" in listed(admin)
    with tool_upgraded("test.send"):
        run.resume()
    assert "The tool test.send has changed" in listed(admin)
    assert run.row.stopped_at == since


def test_a_failed_run_is_listed_until_a_clone_starts_or_someone_closes_it(runner, cast, admin):
    parent = runner.run(FAILS, "node_failed")
    clone = approved_clone(runner, parent)
    assert f"{parent.id} · since" in listed(admin)
    control.start(cast.admin, clone.id, {})
    clone.ends("node_failed")
    assert (parent.ends("node_failed").row.needs_person, clone.row.needs_person) == (False, True)
    assert "Close without a clone" in words(admin.get(f"/plans/{clone.id}/run/"))
    clone.abort(cast.admin, final=True).ends("node_failed")
    assert "admin closed it" in words(admin.get(f"/plans/{clone.id}/run/"))
    assert "No run needs anyone" in listed(admin)
    assert all(verified(exported(cast, run.id)).is_sealed for run in (parent, clone))


def test_a_cancelled_run_says_that_a_call_is_still_in_doubt(runner, cast, admin):
    run = runner.run(TWO_IN_DOUBT, "indeterminate_call").abort(final=True).ends("cancelled")
    assert "Cancelled. Nobody knows whether a, b happened." in listed(admin)
    assert "May have happened: nobody has answered for `a`, `b`." in report(verified(exported(cast, run.id)))
    run.answer("happened").answer("failed")
    assert "Nobody knows" not in words(admin.get(f"/plans/{run.id}/run/"))
    assert "May have happened" not in "".join(report(verified(exported(cast, run.id))))


def test_a_run_that_no_worker_can_read_is_listed_until_it_is_mended(runner, admin, monkeypatch):
    run = aborted(runner)
    first = Batch.objects.filter(seq=1)
    text = first.get().text
    with monkeypatch.context() as asleep:
        asleep.setattr(runner.worker, "wake", lambda run_id: None)
        asleep.setattr(tasks, "local_workers", [])
        run.resume()
        with logs_unprotected():
            first.update(text="garbage")
    wait_for(lambda: run.row.needs_person, "the worker's attempt")
    assert "Can't be read. The history of run" in listed(admin)
    with logs_unprotected():
        first.update(text=text)
    wait_for(lambda: runner.worker.wake(run.row.pk) or run.row.outcome == "completed", "the mended run's end")
    assert "No run needs anyone" in listed(admin)


def test_a_possible_double_effect_shows_wherever_the_outcome_does(slow, cast, admin, capsys):
    slow.run.answer("did_not_happen").resume().ends()
    run = slow.returns()
    page = words(admin.get(f"/plans/{run.id}/run/"))
    assert "Completed, with 1 possible double effect" in page
    assert "Did happen" in page
    assert "Every step" not in page
    assert "Completed, possible double effect" in words(admin.get("/runs/"))

    rows = map(json.loads, b"".join(admin.get("/runs/calls.jsonl").streaming_content).splitlines())
    assert [(row["status"], row["possible_double_effect"]) for row in rows] == [
        ("happened_after_all", True),
        ("ok", True),
    ]
    assert "Possible double effect" in "".join(report(verified(exported(cast, run.id))))

    answer = admin.get(f"/api/plans/{run.id}/run").json()
    assert answer["possible_double_effects"] == [{"frame": 2, "node": "pay"}]
    assert "twice" in run_status(answer)["next"]
    Terminal(as_json=False).outcome(answer, [])
    assert "Possible double effect" in capsys.readouterr().out


def test_runs_stored_by_the_first_release_are_brought_up_to_date(runner, cast, slow, behave):
    slow.run.answer("did_not_happen").resume().ends()
    doubled = slow.returns()
    behave("test.send", lambda: 1 / 0)
    failed, replaced = runner.run(FAILS, "node_failed"), runner.run(FAILS, "node_failed")
    clone = approved_clone(runner, replaced)
    control.start(cast.admin, clone.id, {})
    clone.ends("node_failed")
    stopped_at = failed.row.stopped_at
    Run.objects.update(needs_person=False, double_effects=0, stopped_at=timezone.now() + timedelta(1))

    importlib.import_module("plangate.runs.migrations.0002_double_effects_and_waiting_runs").fill(apps, None)
    assert [run.row.needs_person for run in (doubled, failed, replaced, clone)] == [False, True, False, True]
    assert (doubled.row.double_effects, failed.row.double_effects, failed.row.stopped_at) == (1, 0, stopped_at)
