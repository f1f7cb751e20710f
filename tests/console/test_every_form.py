"""Each form in forms.py meets a reload, Back, a stopped server, an ended session, a double click and a second tab.

The server's part is tested for all of them. Chromium takes seconds for each, so it gets all only with `-m every_form`.
"""

import re
from collections import Counter
from html import unescape
from pathlib import Path

import pytest
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.db.models import F
from playwright.sync_api import expect

import plangate
from plangate.accounts.models import Account, Change
from plangate.audit.models import Hold
from plangate.notices.models import Delivery
from plangate.plans.models import PlanRecord, TombstoneText
from plangate.runs import selectors
from plangate.runs.models import Lookup, Run
from tests.console.forms import FORMS, RECOVERY_CODE
from tests.console.pages import form_on
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.one_database
CHOICES = ("checkbox", "radio")
ALWAYS_IN_CHROMIUM = ("rejected", "second factor renewed")


def logged():
    events = [event["type"] for run in Run.objects.all() for event in selectors.events_after(run, 0)]
    # Recovery codes are removed along with their authenticator.
    changes = Change.objects.exclude(action="second factor removed", detail="Recovery codes")
    records = PlanRecord.objects.values_list("type", flat=True)
    erasures = {
        "held": Hold.objects.count(),
        "released": Hold.objects.exclude(released_at=None).count(),
        "erased": TombstoneText.objects.count(),
        "look-up erased": Lookup.objects.exclude(erased_at=None).count(),
    }
    outbox = {"sent again": Delivery.objects.exclude(queued_at=F("at")).count(), "discarded": -Delivery.objects.count()}
    return Counter([*events, *changes.values_list("action", flat=True), *records], **erasures, **outbox)


class Tab:
    def __init__(self, context, form):
        self.page, self.form = context.new_page(), form
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.button = self.page.locator("main button").filter(has_text=re.compile(rf"^\s*{form.button}\s*$")).first
        self.refusal = self.page.locator("[role=alert], .errorlist")

    def controls(self):
        for name, text in self.form.typed.items():
            named = self.page.locator(f"main [name={name}]:not([type=hidden])")
            kind = named.first.evaluate("control => control.type")
            yield named.and_(self.page.locator(f"[value={text}]")) if kind in CHOICES else named.first, kind, text

    def fill(self):
        if self.form.opener and not self.button.is_visible():
            self.page.get_by_text(self.form.opener).first.click()
        for control, kind, text in self.controls():
            if kind in CHOICES:
                control.check()
            else:
                control.select_option(text) if kind == "select-one" else control.fill(text)

    def has_kept_its_text(self):
        for control, kind, text in self.controls():
            if kind in CHOICES:
                expect(control).to_be_checked()
            else:
                expect(control).to_have_value("" if kind == "password" else text)

    def press(self):
        with self.page.expect_navigation() as navigation:
            self.button.click()
        return navigation.value

    def sign_in(self):
        for name, text in (("login", self.form.by), ("password", PASSWORD), ("code", RECOVERY_CODE)):
            if (field := self.page.locator(f"main [name={name}]")).count() and "/accounts/" in self.page.url:
                field.fill(text)
                if name != "login":
                    with self.page.expect_navigation():
                        field.press("Enter")


@pytest.fixture
def scene(runner, configure, monkeypatch):
    """Single sign-on is set up, though never used, and everyone has just given their password."""
    monkeypatch.setenv("SSO_SECRET", "the client's secret")
    configure('[sign_in]\nissuer = "http://localhost:1"\nclient_id = "plangate"\nclient_secret_env = "SSO_SECRET"')
    monkeypatch.setattr("allauth.account.internal.flows.reauthentication.did_recently_reauthenticate", lambda _: True)
    Account.objects.update(password=make_password(PASSWORD))
    return runner


@pytest.mark.parametrize("form", [form for form in FORMS if form.action], ids=str)
def test_the_server_takes_a_form_once_and_hands_it_back_after_an_ended_session(form, scene, visitor):
    path, person = form.page(scene), Account.objects.get(username=form.by)
    before, client = logged()[form.logs], visitor(person)
    first, second = (form_on(client.get(path), form.action) | form.typed for _ in range(2))

    client.logout()
    back = client.post(path, first).url
    client.force_login(person)
    page = client.get(back).text
    assert ("Your session had ended" in page, logged()[form.logs]) == (True, before)
    assert [name for name, text in form.typed.items() if (text in unescape(page)) == (name == "password")] == []

    clicks = [client.post(path, first) for _ in range(2)]
    assert ([click.status_code < 400 for click in clicks], logged()[form.logs]) == ([True, True], before + 1)

    is_refused = client.post(path, second).status_code >= 400
    assert (is_refused, logged()[form.logs]) == (form.again == "refused", before + 1 + (form.again == "repeats"))


@pytest.fixture
def browser(site, chromium, scripts):
    with chromium.new_context(base_url=site.url, java_script_enabled=scripts) as context:
        # Otherwise a live page would take away the outdated form before the second tab sends it.
        context.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
        yield context


def in_chromium(form, scripts):
    marks = [] if scripts and form.logs in ALWAYS_IN_CHROMIUM else [pytest.mark.every_form]
    return pytest.param(form, scripts, marks=marks, id=f"{form}, scripts {'on' if scripts else 'off'}")


@pytest.mark.parametrize(("form", "scripts"), [in_chromium(form, on) for on in (True, False) for form in FORMS])
def test_in_a_browser_a_form_acts_once_and_loses_nothing(form, scripts, scene, site, browser):
    path = form.page(scene)
    before, first, second = logged()[form.logs], Tab(browser, form), Tab(browser, form)
    page = first.page
    site.sign_in(browser, Account.objects.get(username=form.by))
    page.goto(path)
    first.fill()

    def reload():
        page.reload()

    def leave_and_go_back():
        page.goto("/static/plangate/logo.svg")
        page.go_back()

    def send_to_a_stopped_server():
        site.stop()
        with page.expect_event("framenavigated"):
            first.button.click()
        site.start()
        page.goto(path)

    def send_from_an_ended_session():
        Session.objects.all().delete()
        first.press()
        said = first.refusal.all_inner_texts()
        first.sign_in()
        assert "session had ended" in str(said + first.refusal.all_inner_texts())

    for mishap in (reload, leave_and_go_back, send_to_a_stopped_server, send_from_an_ended_session):
        mishap()
        if scripts or mishap is send_from_an_ended_session:
            first.has_kept_its_text()
        first.fill()
    assert logged()[form.logs] == before

    second.page.goto(path)
    second.fill()
    first.button.scroll_into_view_if_needed()
    box = first.button.bounding_box()
    with page.expect_event("load"), site.holding_answers() as taken:
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        assert taken.wait(30)
        page.mouse.click(box["x"] + 9, box["y"] + 9)
    assert logged()[form.logs] == before + 1
    if scripts or form.action:
        assert first.refusal.all_inner_texts() == []
    else:  # The first answer held the new session.
        expect(first.refusal).to_contain_text("Sign in to see how things stand")
        site.sign_in(browser, Account.objects.get(username=form.by))
    page.reload()
    page.go_back()
    assert logged()[form.logs] == before + 1

    is_refused = not second.press().ok or second.refusal.count() > 0
    assert logged()[form.logs] == before + 1 + (form.again == "repeats")
    assert is_refused == (form.again == "refused")


def test_every_form_has_a_row():
    templates = " ".join(path.read_text() for path in Path(plangate.__file__).parent.glob("templates/**/*.html"))
    actions = re.findall(r'(?:{% form_fields|name="do" value=) ?"(\w+)"', templates)
    assert set(actions) - {form.action for form in FORMS} <= {"show"}
