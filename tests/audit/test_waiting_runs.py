"""What the console says of a run that waits, and how a person answers it there."""

from datetime import UTC

import pytest
from playwright.sync_api import expect

from plangate.plans.editing import replace_document
from plangate.review import clones
from plangate.runs.models import Run
from tests.audit.pages import address, browser
from tests.console.pages import form_on, words
from tests.runs.test_waiting import HOUR, later
from tests.support.browser import accessibility_faults
from tests.support.documents import call, expr, look, plan, send

LOG = {"log": "3 of 3 healthy\nno errors"}
TO_CONFIRM = plan("start>check>pay", check=look(LOG), pay=call("test.pay", {"cents": 48_900}, confirm=True))


def held_page(run):
    return f"/plans/{run.id}/run/confirm/{next(iter(run.history.held))}/"


def day_and_time(moment, pattern="%H:%M"):
    return f"{moment.day} {moment.astimezone(UTC):%b %Y, {pattern}} UTC"


def test_a_held_call_is_in_the_inbox_of_those_who_can_answer_it(runner, cast):
    run = runner.start(TO_CONFIRM).waits("confirm")
    until = day_and_time(run.row.held_until)

    inbox = browser(cast.approver).get("/")
    assert f"Pay $489.00 In the run of A plan · answer by {until} To confirm" in words(inbox)
    assert ("Waiting for you 1" in words(inbox), "Nothing is waiting" in words(inbox)) == (True, False)
    assert address(inbox, "confirm") == held_page(run)
    assert "Pay $489.00" not in words(browser(cast.approver).get("/?search=another"))
    for path in ("/attention/", f"/plans/{run.id}/run/"):
        assert f"No answer by {until} counts as a decline" in words(browser(cast.auditor).get(path))
    assert "Waiting for a person until" in words(browser(cast.auditor).get("/runs/"))
    assert "You can't confirm it" in words(browser(cast.auditor).get(held_page(run)))


def test_each_vote_is_shown_to_the_next_person_and_stays_in_the_history(runner, cast, configure):
    run = runner.start(TO_CONFIRM).waits("confirm")
    configure("[policy]\napprovals = 2")
    path, first, second = held_page(run), browser(cast.approver), browser(cast.second_approver)
    form, stale = (form_on(first.get(path), "confirm") for _ in range(2))

    assert "still waits for others" in words(first.post(path, form | {"comment": "Looks right."}, follow=True))
    assert "Nothing is waiting for you" in words(first.get("/"))
    assert "this comment was not recorded" in words(first.post(path, stale | {"comment": "Also this."}), 409)
    assert "approver confirmed it Looks right." in words(second.get(path))
    second.post(path, form_on(second.get(path), "confirm"))

    page = words(second.get(f"/plans/{run.ends().id}/run/"))
    assert ("Done: Pay $489.00" in page, "Confirmed by approver, second_approver" in page) == (True, True)
    assert "approver voted to confirm pay Looks right." in page


@pytest.mark.parametrize(("ending", "said"), [("declined", "Declined"), ("lapsed", "Not confirmed in time")])
def test_an_answer_that_comes_too_late_is_refused_and_keeps_its_comment(runner, cast, ending, said):
    run, approver = runner.start(TO_CONFIRM).waits("confirm"), browser(cast.approver)
    path = held_page(run)
    form = form_on(approver.get(path), "confirm") | {"comment": "Go ahead."}
    with later(days=8 if ending == "lapsed" else 0):
        (run if ending == "lapsed" else run.votes("decline", cast.second_approver)).ends("node_failed")
        page = words(approver.post(path, form), 409)

    assert (said in page, "not recorded Comment Go ahead." in page, run.called) == (True, True, ["check"])
    assert "Declined: Pay $489.00" in words(approver.get(f"/plans/{run.id}/run/"))


def test_a_repeat_is_shown_beside_the_earlier_call(runner, cast):
    pay = call("test.pay", {"cents": expr("start.cents")}, guards={"cents": True})
    document = plan("start>pay>a", fields={"cents": {"type": "integer"}}, pay=pay, a=send(script=["fail"]))
    parent = runner.run(document, "node_failed", cents=400)
    clone, _ = clones.clone(cast.agent, parent.id, None)
    document["nodes"] |= {"pay": pay | {"reuse": True, "confirm": True}, "a": look()}
    replace_document(cast.agent, clone.pk, document)
    run = runner.start_draft(clone, cents=500).waits("repeat")

    page = browser(cast.approver).get(held_page(run))

    for said in ("Pay $5.00", "may have been made already", "The earlier call Pay $4.00 Done", "The plan asks for"):
        assert said in words(page)
    assert address(page, f"{parent.id}/run/frames/")


@pytest.mark.parametrize("by_the_plan", [False, True])
def test_each_thing_that_asks_for_a_person_is_named(runner, cast, configure, by_the_plan):
    configure('[[policy.rules]]\ntools = ["test.send"]\nconfirm = true')
    run = runner.start(plan("start>a", a=send(confirm=by_the_plan))).waits("confirm")
    page = words(browser(cast.approver).get(held_page(run)))
    assert ("The policy asks for" in page, "The plan asks for" in page) == (True, by_the_plan)


def test_a_run_that_waits_for_a_time_says_until_when_and_lacks_no_worker(runner, cast, worker):
    run = runner.start(plan("start>nap>a", nap=HOUR)).waits("time")
    worker.stop(grace_seconds=0)
    Run.objects.update(due_at=0)  # as after a resume
    auditor, until = browser(cast.auditor), run.row.waits_until

    page = auditor.get(f"/plans/{run.id}/run/")

    assert f"nap waits until {day_and_time(until, '%H:%M:%S')}" in words(page)
    assert ("for a worker" in words(page), 'data-node="nap" data-state="waiting until' in page.text) == (False, True)
    assert ["Waiting until" in words(auditor.get(path)) for path in ("/runs/", "/")] == [True, True]


def test_a_poll_reads_as_one_call_that_is_checked_again(runner, cast):
    poll = {"until": "result.value == 'up'", "every": 60, "max_seconds": 600}
    run = runner.start(plan("start>health", health=look("down", poll=poll))).waits("time")
    with later(seconds=61):
        run.until(lambda history: len(history.calls) == 2 and history.only_waits)
        page = words(browser(cast.auditor).get(f"/plans/{run.id}/run/"))

    assert "health checks test.look until result.value == 'up' Not yet, after 2 checks. The next is at" in page
    assert ("The last check gave value down" in page, "check 2" in page, page.count("Not yet")) == (True, True, 2)


@pytest.mark.one_database
def test_a_person_confirms_on_a_phone(runner, cast, site, new_page):
    run = runner.start(TO_CONFIRM).waits("confirm")
    page = new_page(base_url=site.url, viewport={"width": 375, "height": 700}, has_touch=True, color_scheme="dark")
    site.sign_in(page.context, cast.approver)
    for path in (f"/plans/{run.id}/run/", "/"):
        page.goto(path)
        assert accessibility_faults(page) == []

    page.get_by_role("link", name="Pay $489.00").tap()
    assert page.get_by_text("3 of 3 healthy").inner_text() == LOG["log"]
    assert accessibility_faults(page) == []
    page.get_by_role("button", name="Confirm").tap()

    expect(page.get_by_role("heading", name="Done: Pay $489.00")).to_be_visible()
    assert run.got("pay") == [48_900]
