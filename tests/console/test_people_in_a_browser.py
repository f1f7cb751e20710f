"""The People forms, under what only a browser does: Back, a reload, a second press, a second tab."""

import uuid

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_faults, sign_in
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.one_database  # These test the browser's part.


@pytest.fixture
def name():
    return f"new-{uuid.uuid4().hex[:8]}"


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def ticked(page):
    return [box.get_attribute("value") for box in page.locator("[name=roles]:checked").all()]


def test_a_refused_name_asks_for_the_password_again(tab, name, new_page, server):
    page = tab("admin", "/people/add-person/")
    page.get_by_label("Name").fill("author")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    press(page, "Add")
    expect(page.get_by_text("Type the password again")).to_be_visible()

    page.get_by_label("Name").fill(name)
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("The password is empty")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Add").dblclick()

    expect(page.get_by_text(f"Added {name}.")).to_be_visible()
    assert accessibility_faults(page) == []
    sign_in(new_page(base_url=server.url), name, PASSWORD)


def test_a_roles_form_never_brings_back_what_a_colleague_removed(tab, name):
    page = tab("admin", "/people/add-person/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("No password").check()
    page.get_by_label("Approver").check()
    press(page, "Add")
    colleague = tab("admin", page.url)
    colleague.get_by_label("Approver").uncheck()
    press(colleague, "Save roles")

    page.get_by_label("Auditor").check()
    page.reload()
    expect(page.get_by_text("was put back")).to_be_visible()
    press(page, "Save roles")
    expect(page.get_by_role("alert")).to_contain_text(f"The roles of {name} changed after you opened this page")
    assert ticked(page) == ["author", "auditor"]
    press(page, "Save roles")
    expect(page.get_by_text(f"{name} is now author, auditor.")).to_be_visible()

    page.get_by_label("Admin").check()
    page.goto(page.url)
    with page.expect_navigation():
        page.get_by_role("button", name="Discard it").click()
    assert ticked(page) == ["author", "auditor"]


def test_a_token_is_gone_after_a_reload(tab, name, server):
    page = tab("admin", "/people/add-agent/")
    page.get_by_label("Name").fill(name)
    press(page, "Add")

    token = page.locator("#token").inner_text()
    assert server.client().get("/api/plans", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert token not in page.content()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)
