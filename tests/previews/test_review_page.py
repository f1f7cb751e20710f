"""The first screen of a plan that has a preview."""

import threading
from random import Random

import pytest
from django.template import RequestContext, Template
from django.test import RequestFactory
from playwright.sync_api import expect

from plangate.plans import editing, lifecycle
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import parse_document
from plangate.plans.models import Plan
from plangate.plans.previews import request_preview
from plangate.review import clones, gate
from plangate.review.core.calls.changes import call_changes
from plangate.review.core.calls.planned import PlannedCalls
from plangate.review.core.prose.text import describe_steps
from plangate.runs.core.preview import walk
from tests.console.conftest import visitor  # noqa: F401
from tests.console.pages import form_on, words
from tests.console.test_accessibility import faults_wide_and_narrow
from tests.previews.plans import LETTER, ONE, previewed, ready, started
from tests.previews.simulation import FACTS, Simulation
from tests.previews.test_safety import documents, random_data
from tests.support.documents import JOIN, branch, call, expr, plan, transform
from tests.support.plans import frozen
from tests.support.programs import wait_for

pytestmark = [pytest.mark.one_database, pytest.mark.usefixtures("shop", "runner")]

ORDERS = [{"id": 1_000 + n, "cents": 2_000 + n, "customer": f"Customer {n}"} for n in range(30)]


def look(key):
    return call("s.look", {"key": key})


def refund(order, cents, **fields):
    return call("s.refund", {"order": order, "cents": cents}, **fields)


def refund_each(items="orders"):
    pay = refund(expr("item.id"), expr("item.cents"), for_each={"items": expr(items), "max_items": 99})
    return plan("start>orders>pay", orders=look("orders"), pay=pay)


@pytest.fixture
def first_screen(cast, visitor):  # noqa: F811
    """The words of a plan's page, down to the end of the decision's box."""

    def read(waiting, reader=None):
        return words(visitor(reader or cast.approver).get(waiting.console_path)).partition("Graph Steps History")[0]

    return read


def test_the_real_call_stands_with_its_record_and_nothing_technical(cast, shop, first_screen):
    shop.data["order"] = {"id": 1024, "cents": 48_900, "customer": "Tom Becker"}
    paths = "start>order>due:match>pay:error>undo due:no_match>other"
    nodes = {"due": branch("order.cents > 0"), "undo": refund(1, 1), "other": refund(2, 2)}
    waiting = previewed(cast, plan(paths, **ONE["nodes"] | nodes))

    page = first_screen(waiting)

    assert "order 1024 cents 48900" in page
    assert page.index("Refund $489.00 on 1024") < page.index("customer Tom Becker") < page.index("Only if something")
    for technical in ("order.cents", "no_match", "tests.previews", waiting.digest[:8], "No issues", "$0.02"):
        assert technical not in page


def test_the_inbox_has_the_total_until_the_plan_is_a_draft_again(cast, shop, visitor):  # noqa: F811
    shop.data["orders"] = ORDERS
    waiting, approver = previewed(cast, refund_each()), visitor(cast.approver)

    wait_for(lambda: "30 refunds, $604.35 in all" in approver.get("/").text, "the plan's line")
    lifecycle.unfreeze(cast.agent, waiting.pk)

    assert "30 refunds" not in approver.get("/?show=all").text


@pytest.mark.parametrize("items", ["orders", "[{'id': o.id, 'cents': o.cents, 'customer': 'Made up'} for o in orders]"])
def test_a_record_is_what_the_tool_returned_and_never_the_authors(cast, shop, first_screen, items):
    shop.data["orders"] = [*ORDERS, {"id": 1_050, "cents": 90_000, "customer": "Tom Becker"}]

    page = first_screen(previewed(cast, refund_each(items)))

    assert "Differs Refund $900.00 on 1050 1050 90000 customer Tom Becker" in page
    assert "Made up" not in page


def test_a_models_letter_and_a_dry_run_read_as_text(cast, shop, first_screen):
    shop.data["dry"] = 'Would delete "orders"\n41,200 rows'

    page = first_screen(previewed(cast, plan("start>dry>letter>pay", **LETTER["nodes"], dry=look("dry"))))

    assert "order Draft 1 cents 1 Written by the model writer" in page
    assert 'Would delete "orders" 41,200 rows' in page


def test_a_limit_that_was_reached_is_said(cast, shop, first_screen, monkeypatch):
    monkeypatch.setattr(walk, "MOST_LOOKUPS", 0)

    page = first_screen(previewed(cast, ONE))

    assert "Not everything could be worked out" in page
    assert "order A person is shown the real value, and asked first" in page


def test_a_second_review_puts_changes_comments_and_votes_above_the_buttons(cast, shop, first_screen, configure):
    configure("[policy]\napprovals = 2")
    shop.data["orders"] = ORDERS
    waiting = previewed(cast, refund_each())
    gate.reject(cast.approver, waiting.pk, waiting.digest, "Leave out order 1000.")
    shop.data["orders"] = [
        *ORDERS[1:5],
        ORDERS[5] | {"cents": 2_100},
        *ORDERS[6:],
        ORDERS[0] | {"id": 1_031, "cents": 1_999},
    ]
    editing.replace_document(cast.agent, waiting.pk, refund_each() | {"title": "Again"})
    waiting = ready(lifecycle.freeze(cast.agent, waiting.pk))
    gate.approve(cast.second_approver, waiting.pk, waiting.digest, "Fine by me.", preview=waiting.preview_id)

    above = first_screen(waiting).partition("Approve and run now")[0]

    for said in (
        "You wrote: Leave out order 1000.",
        "Changed Refund $21.00 on 1005 cents 2005 → 2100",
        "New Refund $19.99 on 1031",
        "No longer Refund $20.00 on 1000",
        "Changed Refund $21.00 on 1005 1005 2100",
        "second_approver approved this just now Fine by me.",
    ):
        assert said in above


def test_a_rejection_from_a_stale_page_hides_no_change_from_the_next_review(cast, shop, visitor):  # noqa: F811
    waiting, browser = previewed(cast, ONE), visitor(cast.approver)
    form = form_on(browser.get(waiting.console_path), "approve") | {"do": "reject", "comment": "Fix the title."}
    shop.data["order"] = {"id": 7, "cents": 90_000}
    ready(request_preview(cast.agent, waiting.pk))

    refused = browser.post(waiting.console_path, form)
    assert "Changed Refund $900.00 on 7" in words(refused, 409)
    assert "Fix the title." in words(refused, 409)
    browser.post(waiting.console_path, form | form_on(refused, "approve") | {"do": "reject"})
    assert Plan.objects.get(pk=waiting.pk).state == "editable"


def test_looking_again_from_a_stale_page_keeps_the_newer_preview(cast, shop, visitor):  # noqa: F811
    waiting, approver = previewed(cast, ONE), visitor(cast.approver)
    form = form_on(approver.get(waiting.console_path), "look_again")
    shop.data["order"] = {"id": 7, "cents": 100, "status": "disputed"}
    newer = ready(request_preview(cast.agent, waiting.pk)).preview_id

    page = words(approver.post(waiting.console_path, form), 409)

    assert Plan.objects.get().preview_id == newer
    assert "The calls are the same, but what was looked up is not." in page


def test_any_preview_can_be_shown_and_compared_and_no_call_is_left_out():
    template, request = Template("{% load calls %}{% call_table table %}"), RequestFactory().get("/")
    for seed, document in list(documents().items())[:60]:
        analysis = Analysis(parse_document(document), FACTS)
        previews = (Simulation(document).preview(random_data(Random(each))) for each in (seed, seed + 1))
        before, now = (PlannedCalls.of(preview, analysis, describe_steps(analysis)) for preview in previews)

        tables = now.with_change_badges(call_changes(before.rows, now.rows)).tables

        assert sum(len(table.rows) for table in tables) == len(now.preview.calls), seed
        assert all(table.name in template.render(RequestContext(request, {"table": table})) for table in tables), seed
        assert call_changes(now.rows, now.rows) == []


@pytest.fixture
def opened(site, new_page, cast):
    def open_page(waiting):
        page = new_page(base_url=site.url)
        site.sign_in(page.context, cast.approver)
        page.goto(waiting.console_path)
        return page

    return open_page


def approve(page):
    page.get_by_role("button", name="Approve, to run later").click()


def test_a_pending_page_offers_no_approval_and_fills_itself_in(cast, shop, opened):
    answer = threading.Event()
    shop.data["order"] = lambda ctx: answer.wait(60) and {"id": 7, "cents": 100}
    page = opened(frozen(cast, ONE))
    expect(page.get_by_text("Looking up the real values")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(page.locator("#decision .note")).to_have_count(0)
    faults = faults_wide_and_narrow(page)
    page.get_by_label("Comment").fill("Typed while waiting.")

    answer.set()

    expect(page.get_by_role("heading", name="Refund $1.00 on 7")).to_be_visible()
    approve(page)
    expect(page.locator("#history")).to_contain_text("Typed while waiting.")
    assert (Plan.objects.get().state, faults) == ("executable", [])


def test_a_failed_look_up_is_said_and_can_be_made_again(cast, shop, opened):
    shop.data["order"] = lambda ctx: 1 / 0
    page = opened(previewed(cast, ONE))
    expect(page.locator("#effects .note")).to_contain_text("A look-up failed")
    expect(page.locator("#effects .note")).to_contain_text("the run would stop at order")
    faults = faults_wide_and_narrow(page)
    page.get_by_label("Comment").fill("Now it works.")
    shop.data["order"] = {"id": 7, "cents": 100}

    page.get_by_role("button", name="Look again").click()

    expect(page.locator("#changes")).to_contain_text("Refund $1.00 on 7")
    approve(page)
    expect(page.locator("#history")).to_contain_text("Now it works.")
    assert (Plan.objects.get().state, faults) == ("executable", [])


@pytest.mark.parametrize("reloads", [False, True])
def test_a_stale_preview_is_refused_with_the_difference(cast, shop, opened, reloads):
    shop.data["orders"] = ORDERS
    waiting = previewed(cast, refund_each())
    page = opened(waiting)
    shop.data["orders"] = [*ORDERS[:-1], ORDERS[-1] | {"cents": 90_000}]
    ready(request_preview(cast.agent, waiting.pk))
    if reloads:
        page.reload()

    approve(page)

    expect(page.get_by_role("alert")).to_contain_text("looked up again while you had this open")
    expect(page.locator("#changes del, #changes ins")).to_have_text(["2029", "90000"])
    expect(page.locator("#effects tbody").first).to_contain_text("Changed")
    assert Plan.objects.get().state == "reviewable"
    assert reloads or not faults_wide_and_narrow(page)
    approve(page)
    expect(page.get_by_text("Approved, and not started")).to_be_visible()


def test_a_step_that_fails_on_two_routes_is_said_once(cast, shop, first_screen):
    nodes = {"order": look("order"), "pay": refund(7, 1), "half": transform(expr("order.cents // 0"))}

    page = first_screen(previewed(cast, plan("start>order>pay>half pay:error>half", **nodes)))

    assert (page.count("The step half would fail"), "if the run gets there" in page) == (1, False)


def starving(when="order.cents > 500"):
    """It refunds, and then waits at a join for a step that only a large order leads to."""
    paths = "start>order>pay>both>tip order>large:match>check>both"
    return plan(paths, **ONE["nodes"], large=branch(when), check=look("order"), both=JOIN, tip=refund(7, 5))


def three_refunds(max_steps):
    nodes = ONE["nodes"] | {"tip": refund(7, 5), "gift": refund(7, 6)}
    return plan("start>order>pay>tip>gift", limits={"max_steps": max_steps}, **nodes)


def test_a_join_that_the_data_starves_is_said_until_other_data_feeds_it(cast, shop, first_screen):
    waiting = previewed(cast, starving())

    above = first_screen(waiting).partition("Approve and run now")[0]

    assert "The run is expected to stop before it is done." in above
    assert "stop at both, a join that would wait in vain for check" in above
    assert "That step gets there only if order.cents is more than 500." in above
    assert ("Refund $1.00 on 7" in above, "$0.05" in above) == (True, False)
    shop.data["order"] = {"id": 7, "cents": 900}
    assert "expected to stop" not in first_screen(ready(request_preview(cast.agent, waiting.pk)))


def test_calls_past_max_steps_stand_apart_and_are_in_no_total(runner, cast, shop, first_screen):
    waiting = previewed(cast, three_refunds(max_steps=3))

    promised, _, rest = first_screen(waiting).partition("Not reached, as things stand")

    assert "stop at tip, because it would go past max_steps, which is 3." in promised
    assert ("3 refunds" in promised, "Up to 2 refunds, up to $0.11" in rest) == (False, True)
    summary = wait_for(lambda: Plan.objects.get().summary, "the plan's line")
    assert summary == "Expected to stop early · Refund $1.00 on 7"
    started(runner, waiting).ends("budget_exhausted")
    assert [each for each in shop.calls if each[0] == "refund"] == [("refund", 7, 100)]
    assert "expected to stop" not in first_screen(waiting)
    assert "expected to stop" not in first_screen(previewed(cast, three_refunds(max_steps=5)))


def test_a_clone_that_keeps_the_data_that_starved_a_join_is_said_to_stop_too(runner, cast, shop, first_screen):
    stopped = started(runner, previewed(cast, starving())).ends("join_unsatisfiable")
    shop.data["order"] = {"id": 7, "cents": 900}
    clones.keep_results(cast.agent, clones.clone(cast.agent, stopped.id, "again")[0].pk)

    assert "wait in vain for check" in first_screen(ready(lifecycle.freeze(cast.agent, "again")))
