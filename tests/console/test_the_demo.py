"""What someone does in their first five minutes, with real effects on the demo's shop."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.install import Install


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    install = Install(folder, TMPDIR=str(folder))
    try:
        welcome = install.spawn("demo", f"--port={install.port}").says("Ctrl-C").output
        password, shop = (re.search(rf"{label} +(\S+)", welcome)[1] for label in ("Password", "The shop"))
        yield SimpleNamespace(url=install.url, password=password, shop=Path(shop))
    finally:
        install.close()


@pytest.fixture
def sign_in_as(demo, new_page):
    return lambda name: sign_in(new_page(base_url=demo.url), name, demo.password)


def refunds(demo, order):
    with closing(sqlite3.connect(next(demo.shop.glob("*.sqlite3")))) as books:
        return [cents for (cents,) in books.execute("SELECT cents FROM refunds WHERE order_id = ?", [order])]


def approve_and_watch(page, refund="done"):
    page.get_by_role("button", name="Approve and run now").click()
    page.wait_for_url("**/run/")
    expect(page.locator("main")).to_contain_text("Completed")
    expect(page.locator("[data-node=refund]")).to_have_attribute("data-state", refund)


def test_an_approver_approves_the_waiting_plan_and_finds_its_effect_in_the_shop(demo, sign_in_as):
    page = sign_in_as("approver")
    page.get_by_role("link", name="Refund order 1042").click()
    expect(page.locator("#effects")).to_contain_text("Refund $49.00 on order 1042")
    assert refunds(demo, 1042) == []

    approve_and_watch(page)

    assert len(refunds(demo, 1042)) == 1
    assert any("Your refund for order 1042" in letter.read_text() for letter in (demo.shop / "outbox").iterdir())


def test_a_refund_that_failed_half_way_is_cloned_kept_fixed_and_approved_and_the_money_moves_once(demo, sign_in_as):
    (paid,) = refunds(demo, 1038)
    admin = sign_in_as("admin")
    admin.goto("/plans/return-1038/")
    admin.get_by_role("button", name="Clone").click()
    admin.get_by_role("button", name="Keep the results of refund").click()
    expect(admin.get_by_text("Kept 1 step")).to_be_visible()
    admin.get_by_role("link", name="Edit", exact=True).click()
    source = admin.get_by_label("The plan, in YAML")
    source.fill(re.sub(r"MUG-BLU\b", "MUG-BLUE", source.input_value()))
    admin.get_by_role("button", name="Save and freeze").click()
    expect(admin.get_by_text("It now waits for review")).to_be_visible()

    approver = sign_in_as("approver")
    approver.goto(admin.url)
    expect(approver.locator("#effects")).not_to_contain_text("shop.refund")
    approver.get_by_label("I accept that it repeats 1 call").check()
    approve_and_watch(approver, "recorded")

    assert refunds(demo, 1038) == [paid]
