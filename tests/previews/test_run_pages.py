"""A run's pages say how its calls differed from those that the preview showed."""

import pytest
from playwright.sync_api import expect

from tests.audit.pages import browser
from tests.console.pages import words
from tests.previews.plans import MANY, ONE, previewed, started
from tests.support.browser import accessibility_faults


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
