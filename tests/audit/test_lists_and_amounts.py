"""A run's pages and exports give each call's sentence and amount, and all that its lists left undone."""

import csv
import io

import pytest

from plangate.console.runs import overview
from plangate.plans.editing import replace_document
from plangate.review import clones
from tests.audit.pages import address, browser
from tests.console.pages import form_on, words
from tests.support.documents import call, expr, plan


def sends(on_error, failing=(7,), **fields):
    """Ten calls in order, of which those at these places fail."""
    items = [{"value": f"order-{n}", "script": ["fail"] if n in failing else []} for n in range(10)]
    each = {"items": items, "max_items": 10, "max_parallel": 1, "on_error": on_error}
    args = {"value": expr("item.value"), "script": expr("item.script")}
    return plan("start>each", each=call("test.send", args, for_each=each, **fields))


def exported(client):
    text = b"".join(client.get("/runs/calls.csv").streaming_content).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize(
    ("on_error", "stop", "outcome", "counts", "left"),
    [
        ("continue", None, "1 failed item", "1 failed 9 done", 0),
        ("stop", "node_failed", "1 failed item and 2 items not attempted", "1 failed 2 not attempted 7 done", 2),
    ],
)
def test_every_outcome_comes_with_the_items_left_undone(
    runner, cast, monkeypatch, on_error, stop, outcome, counts, left
):
    run, auditor = runner.run(sends(on_error), stop), browser(cast.auditor)
    path = f"/plans/{run.id}/run/"

    page = auditor.get(path)
    table = words(page).partition("What it did")[2]
    assert (f"with {outcome}" in words(page), counts in table, "run-summary note good" in page.text) == (
        True,
        True,
        False,
    )
    assert table.index("order-7") < table.index("scripted fail") < table.index("order-8" if left else "order-0")
    for listing in ("/runs/", "/", f"/plans/{run.id}/"):
        assert outcome.replace(" and", ",") in words(auditor.get(listing))
    assert form_on(browser(cast.admin).get(path), "clone")
    rows = exported(auditor)
    assert {(row["failed_items"], row["unattempted_items"]) for row in rows} == {("1", str(left))}
    assert [row["item"] for row in rows if row["status"] == "not_attempted"] == ["8", "9"][:left]

    monkeypatch.setattr(overview, "QUICK_CALLS", 5)
    assert counts in words(auditor.get(path + address(auditor.get(path), "table=")))
    monkeypatch.setattr(overview, "QUICK_EVENTS", -1)
    assert f"with {outcome}" in words(auditor.get(path))


def test_amounts_are_on_the_page_and_in_the_export_and_a_reused_result_adds_nothing(runner, cast):
    def pays(*amounts, **fields):
        each = {"items": list(amounts), "max_items": 3}
        return plan("start>pay", pay=call("test.pay", {"cents": expr("item")}, for_each=each, **fields))

    parent, auditor = runner.run(pays(1050)), browser(cast.auditor)
    clone, _ = clones.clone(cast.agent, parent.id, None)
    replace_document(cast.agent, clone.pk, pays(1050, 200, 301, reuse=True, confirm=True))
    run = runner.start_draft(clone).waits("confirm").votes().ends()

    page = auditor.get(f"/plans/{run.id}/run/")

    assert "2 times, $5.01 in all 2 done 1 recorded earlier" in words(page)
    assert f"1 result is recorded from the run of {parent.id}" in words(page)
    reused = next(frame for frame in run.history.frames.values() if frame.reused_from)
    assert address(auditor.get(f"/plans/{run.id}/run/frames/{reused.id}/"), f"{parent.id}/run/frames/")
    columns = ("status", "says", "amount", "unit", "confirmed_by", "reused_from")
    assert sorted(tuple(row[name] for name in columns) for row in exported(auditor) if row["plan"] == run.id) == [
        ("ok", "Pay $2.00", "2", "USD", "approver", ""),
        ("ok", "Pay $3.01", "3.01", "USD", "approver", ""),
        ("reused", "Pay $10.50", "10.5", "USD", "", parent.id),
    ]


def test_skipped_items_of_one_list_can_be_told_apart(runner, cast):
    each = {"items": [["unknown"], [], ["unknown"]], "max_items": 3}
    sending = call("test.send", {"script": expr("item")}, for_each=each, on_indeterminate="skip")
    run = runner.run(plan("start>each", each=sending))

    page = words(browser(cast.auditor).get(f"/plans/{run.id}/run/"))

    assert ("each[0] skipped" in page, "each[2] skipped" in page) == (True, True)
