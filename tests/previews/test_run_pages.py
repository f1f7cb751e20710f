"""A run's pages say how its calls differed from those that the preview showed."""

import pytest
from playwright.sync_api import expect

from plangate.console.runs.badges import node_states
from plangate.plans import editing, lifecycle
from plangate.review import clones, gate
from tests.audit.pages import browser
from tests.console.pages import words
from tests.previews.plans import MANY, ONE, previewed, ready, started
from tests.support.browser import accessibility_faults
from tests.support.documents import branch, plan
from tests.support.runs import Started


@pytest.mark.one_database
def test_a_changed_call_is_declined_beside_what_was_shown(runner, cast, shop, site, new_page):
    waiting = previewed(cast, ONE)
    shop.data["order"] = {"id": 7, "cents": 90_000}
    started(runner, waiting).waits("changed")
    page = new_page(base_url=site.url)
    site.sign_in(page.context, cast.approver)

    page.goto("/")
    page.get_by_role("link", name="Refund $900.00 on 7").click()
    expect(page.get_by_text("Shown: Refund $1.00 on 7")).to_be_visible()
    expect(page.locator("del, ins")).to_have_text(["100", "90000"])
    assert accessibility_faults(page) == []
    page.get_by_label("Comment").fill("Too much.")
    page.get_by_role("button", name="Decline").click()

    expect(page.get_by_role("heading", name="Declined: Refund $900.00 on 7")).to_be_visible()
    expect(page.get_by_role("heading", name="Not made: Refund $1.00 on 7")).to_be_visible()
    assert accessibility_faults(page) == []
    assert [each for each in shop.calls if each[0] == "refund"] == []


def test_a_list_says_which_calls_changed_are_new_and_are_gone(runner, cast, shop):
    shop.data["rows"] = [[1, 10], [2, 20], [3, 30]]
    waiting = previewed(cast, MANY)
    shop.data["rows"] = [[3, 30], [1, 90], [4, 40]]
    run, approver = started(runner, waiting).waits("changed"), browser(cast.approver)

    asked = words(approver.get(f"/plans/{run.id}/run/confirm/{next(iter(run.history.held))}/"))
    ended = words(approver.get(f"/plans/{run.votes().ends().id}/run/"))

    assert "2 of these calls are not what the approvers saw" in asked
    assert "Shown: Refund $0.10 on 1 Now: Refund $0.90 on 1" in asked
    assert "Now: Refund $0.40 on 4 Not in the preview" in asked
    assert "Shown: Refund $0.20 on 2 Now: it is not made" in asked
    assert ("2 calls that the preview showed were not made" in ended, "Done: 3 refunds, $1.60" in ended) == (True, True)


def test_a_value_that_nobody_saw_and_no_guard_bounds_is_named(runner, cast, shop, monkeypatch):
    monkeypatch.setattr("plangate.runs.core.preview.walk.MOST_LOOKUPS", 0)
    run = started(runner, previewed(cast, ONE)).waits("confirm")
    page = words(browser(cast.approver).get(f"/plans/{run.id}/run/confirm/{next(iter(run.history.held))}/"))
    assert ("The approvers saw no value for cents, order" in page, "The policy asks" in page) == (True, False)


def test_a_run_that_has_stopped_is_not_said_to_wait(runner, cast, shop):
    waiting = previewed(cast, ONE)
    shop.data["order"] = {"id": 7, "cents": 900}
    run = started(runner, waiting).waits("changed")
    question = f"/plans/{run.id}/run/confirm/{next(iter(run.history.held))}/"
    assert node_states(run.abort().ends("turn_abort").history)["pay"] == "unfinished"
    assert "unless it is resumed" in words(browser(cast.approver).get(question))
    run.abort(final=True).ends("cancelled")
    assert "It can't go on, so nothing is called." in words(browser(cast.approver).get(question))


def test_a_clone_counts_what_its_family_has_done_since_its_preview_as_reused(runner, cast, shop):
    shop.data |= {"rows": [[0, 10], [1, 20], [1, 20]], "receipts": ["first"]}
    failed = started(runner, previewed(cast, MANY)).ends("node_failed")

    def kept(name):
        clones.keep_results(cast.agent, clones.clone(cast.agent, failed.id, name)[0].pk, ["pay"])
        return ready(lifecycle.freeze(cast.agent, name))

    slow = kept("slow")
    assert "1 reused, 0 new, 2 repeated" in words(browser(cast.approver).get(slow.console_path))
    shop.data |= {"rows": [[1, 20]], "receipts": ["first", "second"]}
    quick = kept("quick")
    gate.approve(cast.approver, quick.pk, quick.digest, "", True, start=True, preview=quick.preview_id)
    Started(runner, quick.pk).ends()

    page = words(browser(cast.approver).get(slow.console_path))
    assert "2 reused, 0 new, 1 repeated" in page
    assert "Its family has since completed 1 call that the preview shows. That is not made again." in page


def test_what_the_family_has_done_since_serves_each_of_two_exclusive_branches(runner, cast, shop):
    first, kept = previewed(cast, ONE), ONE["nodes"]["pay"] | {"reuse": True}
    nodes = {"order": ONE["nodes"]["order"], "which": branch("start.left"), "a": kept, "b": kept}
    document = plan("start>order>which:match>a which:no_match>b", fields={"left": {"type": "boolean"}}, **nodes)
    editing.replace_document(cast.agent, clones.clone(cast.agent, first.pk, "again")[0].pk, document)
    clone = ready(lifecycle.freeze(cast.agent, "again"))

    started(runner, first).ends()

    assert "2 reused, 0 new, 0 repeated" in words(browser(cast.approver).get(clone.console_path))
