import csv
import json
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from unittest import mock

import pytest
import time_machine
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from plangate.audit import search
from plangate.audit.calls import csv_cell
from plangate.audit.models import Participant
from plangate.plans import lifecycle
from plangate.plans.models import PlanRecord
from plangate.review import clones, gate
from plangate.runs import control
from plangate.runs.models import Batch
from tests.audit.pages import browser, words
from tests.support.database import logs_unprotected
from tests.support.documents import branch, plan, send, transform
from tests.support.plans import drafted
from tests.support.runs import Started


@pytest.fixture
def auditor(cast):
    return browser(cast.auditor, timezone="Asia/Kolkata")


def plans_found(reader, **query):
    return [row["run"].plan_id for row in reader.get("/runs/", query).context["rows"]]


def exported(reader, **query):
    return [json.loads(line) for line in b"".join(reader.get("/runs/calls.jsonl", query)).splitlines()]


@pytest.mark.parametrize("few", [0, 100])
def test_runs_are_found_by_tool_person_outcome_and_date(runner, auditor, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW_PLANS", few)
    with time_machine.travel(datetime(2026, 3, 31, 20, tzinfo=UTC)):
        sent = runner.run(plan("start>a>b", a=send(), b=send(script=["fail"])), "node_failed").id
    unsent = runner.run(plan("start>a>b:match>c", b=branch("false"), c=send())).id

    found = partial(plans_found, auditor)
    assert found() == found(person="Approver", part="approved") == found(person="admin") == [unsent, sent]
    assert found(person="agent", part="started") == found(person="GEN", part="wrote") == [unsent, sent]
    assert found(tool="test.send") == found(tool=" T.SEN ") == found(tool='"Test.Send"') == [sent]
    assert found(outcome="aborted") == found(since="2026-04-01", until="2026-04-01") == [sent]
    assert found(until="2026-03-31") == found(tool='"test"') == found(tool="%") == found(tool="test_send") == []
    assert found(person="approver", part="wrote") == found(person="second_") == found(person='"gen"') == []
    assert [row["node"] for row in exported(auditor, tool="SEND")] == ["a", "b"]


def test_failed_finds_the_runs_that_the_list_calls_failed(runner, auditor):
    failed = runner.run(plan("start>a", a=send(script=["fail"])), "node_failed").id
    cancelled = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call").abort(final=True).id
    assert plans_found(auditor, outcome="failed") == [failed]
    assert plans_found(auditor, outcome="aborted") == [cancelled, failed]


def test_dates_find_a_run_by_its_calls_and_not_by_the_days_that_it_waited(runner, cast):
    with time_machine.travel(datetime(2026, 3, 1, 12, tzinfo=UTC)):
        run = runner.run(plan("start>a>b", a=send(script=["unknown"])), "indeterminate_call")
        idle = runner.run(plan("start>a", a=transform(1))).id
    with time_machine.travel(datetime(2026, 3, 3, 12, tzinfo=UTC)):
        run.answer("happened").resume(cast.admin).ends()
    auditor = browser(cast.auditor)

    def on(day, **more):
        query = {"since": f"2026-03-0{day}", "until": f"2026-03-0{day}", **more}
        return plans_found(auditor, **query), [row["node"] for row in exported(auditor, **query)]

    assert [on(1), on(2), on(3)] == [([idle, run.id], ["a"]), ([], []), ([run.id], ["b"])]
    assert on(1, tool="look") == on(3, tool="send") == ([], [])
    assert on(3, tool="look") == ([run.id], ["b"])


def test_a_clone_is_credited_to_whoever_had_written_its_ancestors(runner, cast, auditor):
    original = drafted(cast, plan("start>a"), by=cast.owned_agent)
    child, _ = clones.clone(cast.admin, original.pk)
    grandchild, _ = clones.clone(cast.admin, child.pk)
    frozen = lifecycle.freeze(cast.admin, grandchild.pk)
    gate.approve(cast.approver, frozen.pk, frozen.digest)
    control.start(cast.admin, frozen.pk, {})
    Started(runner, frozen.pk).ends()

    def assert_credited():
        for name in ("owned_agent", "author_approver", "admin"):
            assert plans_found(auditor, person=name, part="wrote") == [grandchild.pk]
        assert [row["written_by"] for row in exported(auditor, person="owned_agent")] == [["admin", "owned_agent"]]

    assert_credited()
    assert "admin, owned_agent wrote the plan that" in words(auditor.get(f"/plans/{grandchild.pk}/run/"))

    # The table as 0.1.0 left it, and then the upgrade.
    before = MigrationLoader(None).project_state([("review", "0001_initial")]).apps
    credit = before.get_model("review", "Credit")
    with connection.schema_editor() as editor:
        editor.create_model(credit)
    kept = Participant.objects.filter(account__in=[cast.admin, cast.approver]).values("plan_id", "account_id", "part")
    credit.objects.bulk_create(credit(**row) for row in kept)
    Participant.objects.all().delete()
    with connection.schema_editor() as editor:
        import_module("plangate.review.migrations.0002_credit_inherited_authors").credit_inherited_authors(
            before, editor
        )
        import_module("plangate.audit.migrations.0001_initial").copy_credits(before, editor)
        editor.delete_model(credit)
    assert_credited()
    assert plans_found(auditor, person="approver", part="approved") == [grandchild.pk]


@pytest.mark.parametrize("path", ["/runs/", "/runs/calls.csv"])
@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"since": "soon"}, "From: Enter a valid date"),
        ({"until": "9999-12-31"}, "To: Ensure"),
        ({"tool": "\x00"}, "Tool: Null"),
        ({"since": "2026-04-02", "until": "2026-04-01"}, "From: This is later than To"),
    ],
)
def test_a_wrong_search_says_what_is_wrong(auditor, path, query, said):
    text = words(auditor.get(path, query), 422)
    assert said in text
    assert "No run matches" not in text


@pytest.mark.parametrize(
    "path", ["/runs/calls.csv", "/runs/calls.jsonl", "/plans/a/evidence/", "/plans/a/run/frames/1/files/key"]
)
def test_a_download_with_no_session_fails_and_is_not_redirected(db, client, path):
    assert "Nothing was downloaded" in words(client.get(path, follow=True), 401)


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
        assert csv_cell(risky) == f"'{risky}"
    assert csv_cell("a refund") == "a refund"
    assert len(csv_cell("x" * 100_000)) < 32_767


@pytest.mark.parametrize("log", [Batch, PlanRecord])
def test_a_run_whose_history_was_altered_is_still_listed_and_is_named_in_the_export(runner, auditor, log):
    run = runner.run(plan("start>a"))
    with logs_unprotected():
        log.objects.update(text="{")
    assert run.id in words(auditor.get("/runs/"))
    assert json.loads(b"".join(auditor.get("/runs/calls.jsonl")))["status"] == "history_broken"


def test_a_search_by_date_reads_a_log_again_only_once_it_has_grown(runner, cast):
    with time_machine.travel(datetime(2026, 3, 1, 12, tzinfo=UTC)):
        run = runner.start(plan("start>a", a=send(confirm=True))).waits("confirm")
        wanted = search.Search(since=run.row.started_at + timedelta(microseconds=1))
        with mock.patch.object(search, "history_of", wraps=search.history_of) as history_of:
            assert [search.find_runs(cast.auditor, wanted).count() for _ in range(3)] == [0, 0, 0]
        assert history_of.call_count == 1
        run.votes().ends()
        assert search.find_runs(cast.auditor, wanted).count() == 1
