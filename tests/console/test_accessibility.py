"""Each page and state, wide in light and at 375 px in dark."""

import time
from base64 import b32decode

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from playwright.sync_api import expect

from tests.console.pages import asks_for, refund
from tests.support.browser import accessibility_faults, sign_in
from tests.support.documents import erase, expr, plan, send
from tests.support.install import RemotePlan, ok
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.one_database

PAGES = {
    "approver": ["/", "/plans/{waiting}/", "/plans/{clone}/", "/plans/{approved}/", "/plans/{failed}/", "/nowhere/"],
    "admin": [
        *("/", "/plans/{draft}/", "/plans/{draft}/edit/", "/plans/{clone}/family/", "/plans/{clone}/history/2/"),
        *("/tools/", "/people/", "/people/add-person/", "/people/1/", "/people/7/"),
        *("/accounts/password/change/", "/accounts/2fa/"),
    ],
}


@pytest.fixture(scope="module")
def plans(server):
    failed = server.start(plan("start>pay>ship", pay=send(1), ship=send(2, script=["fail"])))
    failed.ends()
    clone = RemotePlan(server, ok(failed.post("clone"))["id"]).freeze()
    document = refund(title="x" * 300, fields={"why": {"type": "string"}}, alert=erase(expr("start.why")))
    waiting = server.submit(refund()).freeze()
    ok(waiting.post("unfreeze"))
    ok(server.client("agent").put(f"/api/plans/{waiting.id}/document", json={"document": document}))
    made = {
        "failed": failed,
        "clone": clone,
        "waiting": waiting.freeze(),
        "approved": server.approve(asks_for()),
        "draft": server.submit(refund(pay={"kind": "call", "tool": "test.chrage\u200b"})),
    }
    return {name: remote.id for name, remote in made.items()}


def faults_wide_and_narrow(page):
    faults = []
    for width, scheme in ((1280, "light"), (375, "dark")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        faults += [f"{page.url} at {width}: {fault}" for fault in accessibility_faults(page)]
    return faults


@pytest.mark.parametrize("reader", PAGES)
def test_axe_finds_nothing_and_no_page_scrolls_sideways(tab, plans, reader):
    page, faults = tab(reader, "/"), []
    for path in PAGES[reader]:
        page.goto(path.format(**plans))
        faults += faults_wide_and_narrow(page)

    assert not faults


def test_the_sign_in_page_and_its_error(server, new_page):
    page = new_page()
    page.goto(server.url)
    page.get_by_label("Name").fill("nobody")
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()

    assert not faults_wide_and_narrow(page)


def test_a_person_sets_up_a_second_factor_under_the_content_security_policy(install, new_page):
    own = install()
    own.web()
    page = sign_in(new_page(base_url=own.url), "auditor", PASSWORD)
    expect(page.get_by_text("No worker is running")).to_be_visible()
    expect(page.get_by_text("No plans yet")).to_be_visible()
    faults = faults_wide_and_narrow(page)
    page.goto("/accounts/2fa/totp/activate/")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Confirm").click()
    page.wait_for_url("**/activate/")
    faults += faults_wide_and_narrow(page)
    secret = b32decode(page.get_by_label("Authenticator secret").input_value())

    # A code is good for its own half-minute only, and one may end between typing and sending.
    for _ in range(2):
        if "activate" in page.url:
            page.get_by_label("Authenticator code").fill(TOTP(secret, 6, SHA1(), 30).generate(time.time()).decode())
            page.get_by_role("button", name="Activate").click()
            page.wait_for_load_state()

    expect(page.get_by_role("heading", name="Recovery Codes")).to_be_visible()
    assert not faults + faults_wide_and_narrow(page)


def test_the_api_reference_works_under_the_content_security_policy(tab):
    page = tab("author", "/api/docs")

    page.get_by_text("/api/plans/{plan_id}/freeze").click()

    expect(page.get_by_role("button", name="Try it out")).to_be_visible()
