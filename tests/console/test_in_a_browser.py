import re

import pytest
from playwright.sync_api import expect

from tests.console.pages import asks_for, refund
from tests.support.documents import plan, send
from tests.support.install import RemotePlan, ok

pytestmark = pytest.mark.one_database  # These test the browser's part.

BIG = 9007199254740993


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_plan_turns_up_in_the_open_inbox_and_filters_go_into_the_url(server, tab):
    page = tab("approver", "/?search=kettle")
    server.submit(refund(title="A kettle arrived broken")).freeze()
    expect(page.get_by_role("link", name="A kettle arrived broken")).to_be_visible()

    page.get_by_label("Search").fill("no such title")

    expect(page.get_by_text("No plan matches")).to_be_visible()
    expect(page).to_have_url(re.compile("search=no%20such%20title"))


@pytest.mark.parametrize("scripts", [True, False])
def test_approve_and_run_with_a_double_click(server, tab, scripts):
    waiting = server.submit(asks_for()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/", java_script_enabled=scripts)
    page.get_by_label("cents").fill("250")
    page.get_by_label("cents").press("Enter")
    assert waiting.get()["state"] == "reviewable"

    button(page, "Approve and run now").dblclick()

    page.wait_for_url("**/run/")
    assert waiting.ends()["outcome"] == "completed"
    assert [call["value"] for call in waiting.invocations()] == [250]


def test_an_open_page_says_that_it_is_out_of_date_and_its_approval_is_refused(server, tab):
    waiting = server.submit(refund(100)).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    ok(waiting.post("unfreeze"))
    ok(server.client("agent").put(f"/api/plans/{waiting.id}/document", json={"document": refund(4_900)}))
    waiting.freeze()
    expect(page.get_by_text("Something has happened to this plan")).to_be_visible()
    expect(page.locator("#effects")).not_to_contain_text("4900")

    button(page, "Approve, to run later").click()

    expect(page.locator("#changes")).to_contain_text("4900")
    expect(page.locator("[data-node=pay]")).to_have_attribute("data-state", "changed")
    page.get_by_label("Comment").fill("That is far too much.")
    button(page, "Reject").click()
    expect(page.get_by_text("approver rejected revision")).to_be_visible()
    assert "That is far too much." in str(waiting.get())


def test_every_digit_typed_in_the_editor_and_the_input_form_reaches_the_tool(server, tab):
    page = tab("author", "/new/")
    source = (
        "nodes:\n  start: {kind: entry, fields: {n: {type: integer}}}\n"
        f"  a: {{kind: call, tool: test.sent, args: {{value: [{BIG}, {{$expr: start.n}}]}}, guards: {{value: true}}}}\n"
        "edges: [{from: start, to: a}]\n"
    )
    page.get_by_label("The plan, in YAML").fill(source)
    page.get_by_role("link", name="Line 3").click()
    assert page.evaluate("source.value.slice(source.selectionStart).startsWith('  a:')")
    page.get_by_label("The plan, in YAML").fill(source.replace("sent", "send"))
    expect(page.get_by_text("Nothing blocks a freeze")).to_be_visible()
    page.get_by_label("Id").fill("digits")
    button(page, "Save and freeze").click()
    page.wait_for_url("**/plans/digits/")

    review = tab("approver", "/plans/digits/")
    expect(review.locator("#effects")).to_contain_text(str(BIG))
    review.get_by_label("n", exact=True).fill(str(BIG))
    button(review, "Approve and run now").click()

    review.wait_for_url("**/run/")
    ran = RemotePlan(server, "digits")
    ran.ends()
    assert [call["value"] for call in ran.invocations()] == [[BIG, BIG]]
    assert ran.events("node_settled")[-1]["value"] == {"value": [BIG, BIG]}


def test_hidden_characters_show_as_escapes_and_reach_the_tool_unchanged(server, tab):
    value = {"k\u200bey": "a\u2060b\ufeff", "path": "report\u202efdp.exe"}
    waiting = server.submit(plan("start>a", title="Pay \u202eeno", a=send(value, label="\u202eman"))).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")

    assert not re.search("[\u200b\u2060\ufeff\u202e]", page.content())
    expect(page.locator("h1")).to_have_text(r"Pay \u202eeno")
    expect(page.locator("#effects mark")).to_have_text([r"\u200b", r"\u2060", r"\ufeff", r"\u202e"])
    button(page, "Approve and run now").click()

    page.wait_for_url("**/run/")
    waiting.ends()
    assert waiting.invocations()[0]["value"] == value


def test_right_to_left_words_do_not_swap_the_items_of_a_list(server, tab):
    page = tab("approver", f"/plans/{server.submit(plan('start>a', a=send(['אב', 1, 'גד']))).freeze().id}/")

    first, second = (page.locator("#effects bdi", has_text=word).bounding_box() for word in ("אב", "גד"))

    assert first["x"] < second["x"]


def test_the_graph_works_by_keyboard_and_zooms(server, tab):
    page = tab("approver", f"/plans/{server.submit(refund()).freeze().id}/")
    details = page.get_by_role("region", name="The chosen step")
    button(page, "Fit").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(details).to_contain_text("Check whether order.value is null")
    page.keyboard.press("Escape")
    expect(page.locator("[data-node=due]")).to_be_focused()

    page.locator("#effects").get_by_role("link", name="pay").click()
    expect(details).to_contain_text("test.charge")
    page.keyboard.press("Escape")
    expect(page.locator("#effects").get_by_role("link", name="pay")).to_be_focused()

    width = page.locator(".drawing").bounding_box()["width"]
    button(page, "Zoom in").click()
    assert page.locator(".drawing").bounding_box()["width"] == pytest.approx(width * 1.25, abs=1)


def test_without_scripts_a_node_is_a_link_to_its_details(server, tab):
    page = tab("approver", f"/plans/{server.submit(refund()).freeze().id}/", java_script_enabled=False)

    page.locator("[data-node=pay]").click()

    expect(page.locator("main")).to_contain_text("Call test.charge, which makes a change")


def test_an_author_uploads_a_plan_freezes_it_and_unfreezes_it(tab):
    page = tab("author", "/new/", timezone_id="Asia/Kolkata")
    file = {"name": "plan.yaml", "mimeType": "text/plain", "buffer": b"title: Uploaded\nnodes: {start: {kind: entry}}"}
    page.get_by_label("Or upload a file").set_input_files(file)

    for name, status in (("Save draft", "Draft"), ("Freeze for review", "Waiting for review"), ("Unfreeze", "Draft")):
        button(page, name).click()
        expect(page.locator("main .badge").first).to_have_text(status)

    expect(page.locator("#history")).to_contain_text("IST")
