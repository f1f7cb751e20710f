import csv
import json
from datetime import UTC, datetime

import pytest
import time_machine

from plangate.plans.models import PlanRecord
from plangate.review.audit import search
from plangate.review.audit.calls import as_text
from plangate.runs.models import Batch
from tests.audit.pages import browser, words
from tests.support.database import logs_unprotected
from tests.support.documents import branch, plan, send


@pytest.fixture
def auditor(cast):
    return browser(cast.auditor, timezone="Asia/Kolkata")


@pytest.mark.parametrize("few", [0, 100])
def test_runs_are_found_by_tool_person_outcome_and_date(runner, auditor, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW_PLANS", few)
    with time_machine.travel(datetime(2026, 3, 31, 20, tzinfo=UTC)):
        sent = runner.run(plan("start>a>b", a=send(), b=send(script=["fail"])), "node_failed").id
    unsent = runner.run(plan("start>a>b:match>c", b=branch("false"), c=send())).id

    def found(**query):
        return [row["run"].plan_id for row in auditor.get("/runs/", query).context["rows"]]

    assert found() == found(person="Approver", part="approved") == found(person="admin") == [unsent, sent]
    assert found(person="agent", part="started") == found(person="agent", part="wrote") == [unsent, sent]
    assert found(tool="test.send") == found(outcome="aborted") == [sent]
    assert found(since="2026-04-01", until="2026-04-01") == [sent]
    assert found(until="2026-03-31") == found(tool="test") == found(tool="%") == []
    assert found(person="approver", part="wrote") == found(person="second_approver") == found(person="nobody") == []


def test_a_wrong_search_says_what_is_wrong(auditor):
    for query in ({"since": "soon"}, {"until": "9999-12-31"}, {"tool": "\x00"}):
        assert words(auditor.get("/runs/", query), 422)
        assert words(auditor.get("/runs/calls.csv", query), 422)


def test_the_exports_have_a_row_for_each_call_of_that_tool(runner, auditor):
    value = [9007199254740993, "é\u202e\n"]
    run = runner.run(plan("start>a>b", title="=1+1", b=send(value, ["unknown"])), "indeterminate_call")
    run.answer("did_not_happen").resume().ends()
    lines = b"".join(auditor.get("/runs/calls.jsonl", {"tool": "test.send"})).splitlines()
    first, second = map(json.loads, lines)
    assert (first["status"], first["answered_by"], second["status"]) == ("did_not_happen", "admin", "ok")
    assert second["arguments"]["value"] == second["result"]["value"] == value
    assert second["approved_by"] == ["approver"]
    *_, last = rows = list(csv.DictReader(b"".join(auditor.get("/runs/calls.csv")).decode("utf-8-sig").splitlines()))
    assert (len(rows), last["title"], last["approved_by"]) == (3, "'=1+1", "approver")
    assert last["result"] == '{"value":[9007199254740993,"é\\u202e\\n"]}'


def test_text_stays_text_in_a_spreadsheet():
    for risky in ("=A1", "+1", "-1", "@x", "\t=1", " =1", "\uff1d1", "9007199254740993", "1e5", "007", "true", "mar-1"):
        assert as_text(risky) == f"'{risky}"
    assert as_text("a refund") == "a refund"
    assert len(as_text("x" * 100_000)) < 32_767


@pytest.mark.parametrize("log", [Batch, PlanRecord])
def test_a_run_whose_history_was_altered_is_still_listed_and_is_named_in_the_export(runner, auditor, log):
    run = runner.run(plan("start>a"))
    with logs_unprotected():
        log.objects.update(text="{")
    assert run.id in words(auditor.get("/runs/"))
    assert json.loads(b"".join(auditor.get("/runs/calls.jsonl")))["status"] == "history_broken"
