import html
import re

import pytest
from playwright.sync_api import expect

from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of, findings
from plangate.plans.core.reading import read_document
from plangate.plans.models import Plan
from plangate.review import gate
from plangate.routines.instances import use_routine
from tests.console.pages import form_on, typed, words
from tests.routines.support import later, live, napping, routine, use
from tests.support.browser import accessibility_faults
from tests.support.documents import call, plan, send
from tests.support.plans import approved, frozen, refused


def test_its_review_page_leads_with_the_worst_day_and_asks_for_a_tick(cast, visitor):
    waiting, approver = frozen(cast, routine(amount_per_day={"USD": 120})), visitor(cast.approver)
    page = approver.get(waiting.console_path)
    said = words(page)
    assert said.index("This is a routine.") < said.index("50 times, for up to $120.00.") < said.index("test.pay")
    assert "All 7 days up to $840.00" in said
    assert not re.search("run once|run now|run later", said)
    assert "is a routine" in words(approver.post(waiting.console_path, form_on(page, "approve")), 409)
    approver.post(waiting.console_path, form_on(page, "approve") | {"acknowledge_routine": "on"})
    page = approver.get(waiting.console_path)
    assert "Live routine" in words(page)
    assert 'value="start"' not in page.text


def test_no_page_says_that_a_person_approved_an_instance(runner, cast, visitor):
    run, auditor = use(runner, live(cast, routine(), plan_id="payments")).ends(), visitor(cast.auditor)
    for path in (f"/plans/{run.id}/", f"/plans/{run.id}/history/", f"/plans/{run.id}/run/", "/runs/"):
        said = words(auditor.get(path))
        assert re.search("routine payments, which (approver approved|was approved by approver)", said), path
        assert not re.search(
            "approved it|Approved by|approved just now|The approved plan|for review|· approved by", said
        ), path


def test_the_list_shows_use_and_stops_a_routine(runner, cast, visitor):
    payments, approver = live(cast, napping(amount_per_day={"USD": 10})), visitor(cast.approver)
    run = use(runner, payments, 250).waits("time")
    page = approver.get("/routines/")
    assert re.search(r"1 unfinished.*Live.*1 of 50 runs.*\$2.50 of \$10.00", words(page))
    assert re.search(rf"{run.id}.*charged \$2.50", words(approver.get(f"/routines/{payments.pk}/")))
    assert "Stop" not in words(visitor(cast.auditor).get("/routines/")).replace("Stopping", "")
    assert re.search(
        "Ended.*approver stopped it", words(approver.post("/routines/", form_on(page, "stop"), follow=True))
    )
    assert "has ended: approver stopped it" in words(approver.get(f"/plans/{run.ends('cancelled').id}/run/"))

    gate.approve(cast.approver, payments.pk, lifecycle.freeze(cast.agent, payments.pk).digest, acknowledge_routine=True)
    stale = form_on(page, "stop") | {"ticket": ""}
    assert "after you opened it" in words(approver.post("/routines/", stale), 409)


def test_the_list_keeps_ended_routines_behind_the_live_ones(cast, visitor):
    live(cast, routine(days=30), plan_id="lasting")
    live(cast, routine(days=1), plan_id="expired")
    lifecycle.unfreeze(cast.agent, live(cast, routine(), plan_id="stopped").pk)
    with later(days=2):
        lifecycle.expire_approvals()
        said = words(visitor(cast.auditor).get("/routines/"))
    assert re.search("lasting.*Live.*expired.*Ended.*days.* are over.*stopped.*Ended.*agent stopped it", said)
    assert said.count("0 of 50 runs") == 1


def test_a_caller_runs_it_from_its_page(cast, visitor):
    payments = live(cast, routine(callers=["support"], runs_per_day=1))
    path, caller = f"/routines/{payments.pk}/", visitor(cast.author)
    assert caller.get(path).status_code == 404
    cast.author.assigned_groups = ["support"]
    cast.author.save()
    page = caller.get(path)
    assert payments.console_path not in page.text
    assert "Input cents" in words(caller.post(path, form_on(page, "use") | typed(cents="9000")), 422)
    answer = caller.post(path, form_on(page, "use") | typed(cents="90"))
    assert answer.url == Plan.objects.get(routine=payments).run_path
    again = form_on(caller.get(path), "use") | typed(cents="90")
    assert "has had the 1 use that it allows" in words(caller.post(path, again), 409)


def payment(cents):
    return plan(
        "start>pay>tip",
        title=f"Pay {cents}",
        pay=call("test.pay", {"cents": cents}),
        tip=call("test.pay", {"cents": 5}),
    )


def test_plans_of_one_shape_lead_to_a_draft_routine_that_covers_them(cast, visitor):
    for cents in (100, 250, 300, 120):
        approved(cast, payment(cents))
    approved(cast, plan("start>pay>tip", pay=call("test.pay", {"cents": 1}), tip=send()))
    waiting, reader = frozen(cast, payment(200)), visitor(cast.author_approver)
    assert "draft routine" not in words(reader.get(waiting.console_path))
    approved(cast, payment(4000))
    assert "5 plans of this shape from agent" in words(reader.get(waiting.console_path))

    path = f"{waiting.console_path}routine/"
    page = reader.get(path)
    shown = read_document(html.unescape(re.search("<pre[^>]*>(.*?)</pre>", page.text, re.DOTALL)[1])).value
    assert shown["routine"] == {"days": 30, "runs_per_day": 5, "amount_per_day": {"USD": 48}}
    assert shown["nodes"]["start"]["fields"] == {"cents": {"type": "integer", "minimum": 100, "maximum": 4000}}
    assert shown["nodes"]["tip"]["args"] == {"cents": 5}
    assert use_routine(cast.agent, live(cast, shown).pk, {"cents": 200})[1]

    reader.post(path, form_on(page, "save"))
    draft = Plan.objects.get(author=cast.author_approver)
    assert (content_of(draft).document.nodes, findings(content_of(draft))) == (shown["nodes"], ())


@pytest.mark.one_database
def test_an_approver_accepts_a_routine_and_stops_it_in_a_browser(runner, cast, site, new_page):
    waiting = frozen(cast, routine(amount_per_day={"USD": 120}), plan_id="payments")
    page = new_page(base_url=site.url, viewport={"width": 390, "height": 800})
    site.sign_in(page.context, cast.approver)
    page.goto(waiting.console_path)
    expect(page.get_by_role("heading", name="On its worst day")).to_be_in_viewport()
    assert accessibility_faults(page) == []
    page.get_by_label("I accept that it can run 50 times a day, for up to $120.00 a day").check()
    page.get_by_role("button", name="Approve the routine").click()
    expect(page.locator("main")).to_contain_text("Live routine")
    expect(page.locator(page.locator("[hx-include]").get_attribute("hx-include"))).to_have_count(1)
    use(runner, waiting).ends()
    for path in ("/routines/", "/routines/payments/"):
        page.goto(path)
        assert accessibility_faults(page) == []
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("main")).to_contain_text("approver stopped it")


def test_its_instances_still_lead_to_a_routine_that_became_an_ordinary_plan(runner, cast, visitor):
    payments = live(cast, routine())
    run, auditor = use(runner, payments).ends(), visitor(cast.auditor)
    lifecycle.unfreeze(cast.agent, payments.pk)
    editing.replace_document(cast.agent, payments.pk, plan("start>a", title="Something else"))
    as_a_draft = words(auditor.get(f"/routines/{payments.pk}/"))
    gate.approve(cast.approver, payments.pk, lifecycle.freeze(cast.agent, payments.pk).digest)

    for said in (as_a_draft, words(auditor.get(f"/routines/{payments.pk}/"))):
        assert re.search(f"Small payments.*Ended.*agent stopped it.*{run.id}", said)
        assert "Something else" not in said
    assert re.search("Small payments.*Ended.*agent stopped it", words(auditor.get("/routines/")))
    assert "Small payments" not in words(visitor(cast.author).get("/routines/"))
    assert [each["title"] for each in auditor.get("/api/routines").json()["items"]] == ["Small payments"]
    with refused("not_a_routine"):
        use_routine(cast.agent, payments.pk, {"cents": 1})
