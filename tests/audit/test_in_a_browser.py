import pytest
from playwright.sync_api import expect

from tests.evidence.packs import BUSY
from tests.support.browser import accessibility_faults, sign_in
from tests.support.documents import expr, look, plan, send
from tests.support.programs import wait_for
from tests.support.seed import PASSWORD


def test_an_admin_watches_a_run_halt_answers_and_resumes_it(server, new_page):
    page = sign_in(new_page(base_url=server.url), "admin", PASSWORD)
    run = server.start(plan("start>pay>tell", pay=send(1, ["unknown"], gate="watched"), tell=send(expr("pay"))))
    page.goto(f"/plans/{run.reaches('pay').id}/run/")
    expect(page.locator("[data-node=pay]")).to_have_attribute("data-state", "running")
    server.open_gate("watched")
    expect(page.locator("[data-node=pay]")).to_have_attribute("data-state", "unknown")

    page.get_by_label("It happened").check()
    page.get_by_label("Its result").fill("9007199254740993")
    page.get_by_label("How do you know?").fill("It is on the statement.")
    page.get_by_role("button", name="Record the answer").click()
    page.get_by_role("button", name="Resume").click()

    expect(page.get_by_role("heading", name="Completed")).to_be_visible()
    page.locator("[data-node=tell]").click()
    expect(page.get_by_role("region", name="The chosen step")).to_contain_text("9007199254740993")
    assert [call["value"] for call in run.invocations()] == [1, 9007199254740993]


def test_a_long_run_loads_its_calls_after_the_page(server, new_page):
    many = look(for_each={"items": [0] * 1600, "max_items": 1600})
    run = server.start(plan("start>a>b", a=many, b=send(script=["unknown"])))
    # The attention list reads no history, where asking the API for the run would fold it.
    wait_for(lambda: run.id in server.client("admin").get("/attention/").text, "the halt", 60)
    page = sign_in(new_page(base_url=server.url), "admin", PASSWORD)
    assert "Reading a long history" in page.goto(f"/plans/{run.id}/run/").text()
    page.locator("#calls").get_by_role("link", name="Newest").click()
    expect(page.locator("#calls")).to_contain_text("Unknown")
    page.get_by_role("heading", name="The route it took").scroll_into_view_if_needed()
    expect(page.locator("[data-node=b]")).to_have_attribute("data-state", "unknown")
    page.get_by_role("button", name="Cancel for good").click()
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.get_by_role("heading", name="Cancelled")).to_be_visible()


@pytest.mark.one_database
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_the_pages_of_runs_are_accessible(server, new_page, width, scheme):
    done, halted = server.start(BUSY, cents=1), server.start(plan("start>a", a=send(script=["unknown"])))
    assert (done.ends()["outcome"], halted.ends()["outcome"]) == ("completed", "halted")
    options = {"viewport": {"width": width, "height": 800}, "color_scheme": scheme}
    page = sign_in(new_page(base_url=server.url, **options), "admin", PASSWORD)
    tails = ("", "?batch=3", "frames/2/", "steps/?node=each", "events/?frame=2")
    for path in ("/runs/", "/attention/", f"/plans/{halted.id}/run/", *(f"/plans/{done.id}/run/{t}" for t in tails)):
        page.goto(path)
        assert not accessibility_faults(page), path
