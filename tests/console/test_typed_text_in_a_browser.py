"""Back, a reload, an ended session and a stopped server lose no text, and let none pass for a newer version's."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.pages import refund
from tests.console.test_in_a_browser import button
from tests.console.test_stale_pages import payments
from tests.console.test_writing import YAML
from tests.support.browser import sign_in
from tests.support.documents import plan, send
from tests.support.install import RemotePlan, ok
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.one_database  # These test the browser's part.

BOX = "The plan, in YAML"


def replace(server, remote, document, by="admin"):
    ok(server.client(by).put(f"/api/plans/{remote.id}/document", json={"document": document}))


def refreeze(server, remote, document):
    ok(remote.post("unfreeze"))
    replace(server, remote, document)
    remote.freeze()


def sign_in_here(page, name):
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill(PASSWORD)
    button(page, "Sign in").click()


def test_paging_keeps_the_comment_and_the_version(server, tab):
    waiting = server.submit(payments()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    page.get_by_label("Comment").fill("All of them are 100.")
    refreeze(server, waiting, payments(999_999))

    page.get_by_role("link", name="See all 24").click()
    expect(page.locator("#effects").get_by_text("123", exact=True)).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_value("All of them are 100.")
    button(page, "Approve and run now").dblclick(delay=200)

    expect(page.locator("#changes")).to_contain_text("999999")
    page.get_by_role("link", name="See all 24").click()
    expect(page.get_by_label("Comment")).to_have_value("All of them are 100.")
    page.go_back()
    expect(page.get_by_label("Comment")).to_have_value("All of them are 100.")
    assert waiting.get()["state"] == "reviewable"


@pytest.mark.parametrize("way", ["back", "reload"])
def test_a_page_that_comes_back_changed_approves_nothing_until_the_change_is_shown(server, tab, way):
    waiting = server.submit(refund(100)).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    if way == "back":
        page.get_by_role("link", name="Tools").click()
    refreeze(server, waiting, refund(4_900))

    page.go_back() if way == "back" else page.reload()
    expect(page.get_by_text("Something has happened to this plan")).to_be_visible()
    button(page, "Approve, to run later").click()

    expect(page.get_by_text("The plan changed while you had it open")).to_be_visible()
    button(page, "Approve, to run later").click()
    expect(page.get_by_text("Approved, and not started")).to_be_visible()


def test_back_to_a_page_of_the_old_version_does_not_approve_the_new_one(server, tab):
    waiting = server.submit(payments()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    refreeze(server, waiting, payments(999_999))
    page.get_by_role("link", name="See all 24").click()
    page.get_by_role("link", name="See it as it is now").click()
    page.wait_for_url("**since=*")

    page.go_back()
    button(page, "Approve, to run later").click()

    expect(page.get_by_text("The plan changed while you had it open")).to_be_visible()
    assert waiting.get()["state"] == "reviewable"


def test_text_whose_form_has_gone_can_be_copied_until_it_is_discarded(server, tab):
    waiting = server.submit(refund()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    page.get_by_label("Comment").fill("<b>Too much.</b>")
    ok(waiting.post("unfreeze"))

    page.reload()
    expect(page.locator(".unsent dl > *")).to_have_text(["Comment", "<b>Too much.</b>"])
    button(page, "Discard it").click()

    waiting.freeze()
    page.reload()
    expect(page.get_by_label("Comment")).to_have_value("")


def test_following_the_notice_keeps_the_comment_and_lets_the_decision_through(server, tab):
    waiting = server.submit(refund(100)).freeze()
    page = tab("approver", f"/plans/{waiting.id}/")
    page.get_by_label("Comment").fill("Still too much.")
    refreeze(server, waiting, refund(90))
    page.reload()

    page.get_by_role("link", name="See it as it is now").click()
    expect(page.get_by_label("Comment")).to_have_value("Still too much.")
    button(page, "Reject").click()

    expect(page.get_by_text("approver rejected revision 3")).to_be_visible()
    waiting.freeze()
    page.reload()
    expect(page.get_by_label("Comment")).to_have_value("")


@pytest.mark.parametrize("colleague_saves", [True, False])
def test_back_after_a_save_goes_on_from_that_save(server, tab, colleague_saves):
    draft = server.submit(refund(100), "author")
    page = tab("author", f"/plans/{draft.id}/edit/")
    page.get_by_label(BOX).fill(YAML)
    button(page, "Save draft").click()
    page.wait_for_url(f"**/plans/{draft.id}/")
    if colleague_saves:
        replace(server, draft, refund(200))

    page.go_back()
    expect(page.get_by_label(BOX)).to_have_value(YAML)
    page.get_by_label(BOX).fill(YAML.replace("Größe", "Mine"))
    button(page, "Save draft").click()

    expect(page.get_by_text("last edited by admin" if colleague_saves else "Not up for review")).to_be_visible()
    assert draft.get()["document"]["title"] == ("Refund an order" if colleague_saves else "Mine")


def test_back_after_saving_a_new_plan_goes_on_with_that_plan(server, tab):
    page = tab("author", "/new/")
    page.get_by_label(BOX).fill(YAML + "# mine")
    button(page, "Save draft").click()
    page.wait_for_url("**/plans/*/")
    saved = page.url

    page.go_back(wait_until="commit")
    expect(page.get_by_role("heading", level=1)).to_have_text("Edit the plan")
    expect(page.get_by_label(BOX)).to_have_value(YAML + "# mine")
    page.get_by_label(BOX).fill(YAML.replace("Größe", "Mine"))
    button(page, "Save draft").click()

    expect(page.get_by_role("heading", level=1)).to_have_text("Mine")
    assert page.url == saved


def test_without_javascript_paging_keeps_the_comment_and_the_version(server, tab):
    waiting = server.submit(payments()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/", java_script_enabled=False)
    page.get_by_label("Comment").fill("All of them are 100.")
    refreeze(server, waiting, payments(999_999))

    expect(page.get_by_role("link", name="See all 24")).to_have_count(0)
    button(page, "See all 24").click()
    expect(page.locator("#effects").get_by_text("123", exact=True)).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_value("All of them are 100.")
    button(page, "Approve, to run later").click()

    expect(page.locator("#changes")).to_contain_text("999999")


def test_without_javascript_one_call_is_answered_at_a_time(server, tab):
    run = server.start(plan("start>a start>b", a=send(script=["unknown"]), b=send(script=["unknown"])))
    run.ends()
    page = tab("admin", f"/plans/{run.id}/run/", java_script_enabled=False)
    expect(button(page, "Record the answer")).to_have_count(1)

    page.get_by_role("link", name="Answer this one").click()

    expect(button(page.locator(".question", has_text="Did b happen?"), "Record the answer")).to_be_visible()


def test_text_that_was_left_unsaved_comes_back_and_can_be_discarded(server, tab):
    path = f"/plans/{server.submit(refund(100), 'author').id}/edit/"
    page = tab("author", path)
    page.on("dialog", lambda dialog: dialog.accept())
    stored = page.get_by_label(BOX).input_value()
    page.get_by_label(BOX).fill("title: [")
    page.goto("/")
    page.goto(path)
    expect(page.get_by_label(BOX)).to_have_value("title: [")
    expect(page.get_by_role("link", name="Go to line")).to_be_visible()

    button(page, "Discard it").click()

    expect(page.get_by_label(BOX)).to_have_value(stored)


def test_a_chosen_file_is_loaded_into_the_box_where_it_can_be_corrected(server, tab):
    page, faulty = tab("author", "/new/"), YAML.replace("  a:", "\ta:")
    file = {"name": "plan.yaml", "mimeType": "text/plain", "buffer": faulty.encode("utf-16")}

    page.get_by_label("Or upload a file").set_input_files(file)

    expect(page.get_by_label(BOX)).to_have_value(faulty)
    expect(page.get_by_role("link", name="Go to line 4")).to_be_visible()
    page.get_by_label(BOX).fill(YAML)
    page.get_by_label("Id").fill("Not an id")
    button(page, "Save and freeze").click()
    expect(page.get_by_text("this can't be a plan's id")).to_be_visible()
    page.get_by_label("Id").fill("from-a-file")
    button(page, "Save and freeze").click()
    page.wait_for_url("**/plans/from-a-file/")
    assert RemotePlan(server, "from-a-file").get()["document"]["title"] == "Größe"


def test_a_file_past_the_limit_gets_a_page(tab, tmp_path):
    page = tab("author", "/new/", java_script_enabled=False)
    file = tmp_path / "plan.yaml"
    file.write_bytes(b"#" * 17 * 2**20)
    page.get_by_label("Or upload a file").set_input_files(file)

    button(page, "Save draft").click()

    expect(page.get_by_role("heading", name="Too large")).to_be_visible()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_rejection_survives_signing_in_again(server, tab, scripts):
    waiting = server.submit(refund()).freeze()
    page = tab("approver", f"/plans/{waiting.id}/", java_script_enabled=scripts)
    page.get_by_label("Comment").fill("The wrong order.")
    page.context.clear_cookies(name="sessionid")

    button(page, "Reject").click()
    sign_in_here(page, "approver")

    expect(page.get_by_label("Comment")).to_have_value("The wrong order.")
    button(page, "Reject").click()
    expect(page.get_by_text("approver rejected revision")).to_be_visible()


def test_live_checks_say_that_they_have_stopped_and_go_on_after_a_sign_in_elsewhere(server, tab):
    page = tab("author", "/new/")
    page.context.clear_cookies(name="sessionid")
    page.get_by_label(BOX).fill(YAML + "#")
    expect(page.get_by_text("this text is not checked")).to_be_visible()

    sign_in(page.context.new_page(), "author", PASSWORD).close()
    page.get_by_label(BOX).fill(YAML)

    expect(page.get_by_text("Nothing blocks a freeze")).to_be_visible()
    button(page, "Save draft").click()
    expect(page.get_by_role("heading", name="Größe")).to_be_visible()


def test_a_plan_survives_a_server_that_is_away(install, chromium):
    team = install()
    web = team.web()
    with chromium.new_context(base_url=team.url) as context:
        page = sign_in(context.new_page(), "author", PASSWORD)
        page.goto("/new/")
        web.kill()
        page.get_by_label(BOX).fill(json.dumps(refund()))
        expect(page.get_by_text("The server did not check this text")).to_be_visible()
        with page.expect_event("requestfailed", lambda request: request.is_navigation_request()):
            button(page, "Save draft").click()
        team.web()

        page.goto("/new/")
        button(page, "Save draft").click()

        expect(page.get_by_role("heading", name="Refund an order")).to_be_visible()


def test_answering_one_call_keeps_what_was_typed_for_another_and_can_be_changed(server, tab):
    run = server.start(plan("start>a start>b", a=send(script=["unknown"]), b=send(script=["unknown"])))
    run.ends()
    page = tab("admin", f"/plans/{run.id}/run/")
    first, second = (page.locator(".question", has_text=f"Did {name} happen?") for name in "ab")
    for question, verdict in ((first, "It did not happen"), (second, "It failed")):
        question.get_by_label(verdict).check()
        question.get_by_label("How do you know?").fill(f"{verdict}, says the ledger.")

    first.get_by_role("button", name="Record the answer").dblclick()

    expect(first).to_contain_text("admin answered that it did not happen")
    expect(second.get_by_label("How do you know?")).to_have_value("It failed, says the ledger.")
    expect(second.get_by_label("It failed")).to_be_checked()
    first.get_by_text("Change the answer").click()
    for question in (first, second):
        question.get_by_label("It happened").check()
        question.get_by_label("Its result").fill("null")
        question.get_by_label("How do you know?").fill("It was on the next page.")
        question.get_by_role("button", name="Record the answer").click()
        expect(question).to_contain_text("admin answered that it happened")
    button(page, "Resume").dblclick()
    expect(page.get_by_role("heading", name="Completed")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert len(run.invocations()) == 2


def test_a_password_that_was_never_sent_leaves_no_old_version_in_its_form(tab):
    page = tab("admin", "/people/add-person/")
    page.get_by_label("Name").fill("forgetful")
    page.get_by_label("No password").check()
    button(page, "Add").click()
    page.get_by_label("New password").fill("half a pass")

    for each in (tab("admin", page.url), page):
        each.goto(page.url)
        each.get_by_label("New password").fill(PASSWORD)
        button(each, "Set password").click()
        expect(each.get_by_text("Set the password of forgetful")).to_be_visible()
