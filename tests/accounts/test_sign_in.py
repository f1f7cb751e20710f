import re

import pytest
import time_machine
from allauth.mfa.totp.internal import auth as totp
from django.test import Client

from plangate.accounts import services
from plangate.accounts.models import Account
from tests.support.seed import PASSWORD


@pytest.fixture
def person(cast):
    services.set_password(cast.admin, cast.approver, PASSWORD)
    return cast.approver


def sign_in(name, password=PASSWORD):
    browser = Client()
    browser.answer = browser.post("/accounts/login/", {"login": name, "password": password})
    return browser


def signed_in(browser):
    return "_auth_user_id" in browser.session and browser.get("/accounts/password/change/").status_code == 200


def test_a_person_signs_in_with_their_name_in_any_case(person):
    assert Client().get("/accounts/login/").status_code == 200
    assert signed_in(sign_in("Approver"))
    assert not signed_in(sign_in("approver", "not the password"))


def test_spaces_around_a_password_are_part_of_it(cast):
    services.set_password(cast.admin, cast.author, f" {PASSWORD} ")
    assert signed_in(sign_in("author", f" {PASSWORD} "))


def test_an_agent_cannot_sign_in_even_with_a_password_or_a_session(cast):
    cast.agent.set_password(PASSWORD)
    cast.agent.save()
    assert not signed_in(sign_in("agent"))
    browser = Client()
    browser.force_login(cast.agent)
    assert not signed_in(browser)


def test_deactivation_ends_a_session_and_allows_no_new_one(cast, person):
    browser = sign_in("approver")
    services.deactivate(cast.admin, person)
    assert not signed_in(browser)
    assert not signed_in(sign_in("approver"))


def test_reactivation_brings_back_no_session(cast, person):
    unused_meanwhile = sign_in("approver")
    services.deactivate(cast.admin, person)
    services.reactivate(cast.admin, person)
    assert not signed_in(unused_meanwhile)
    assert signed_in(sign_in("approver"))


def test_a_new_password_lifts_a_lock_out(cast, person):
    services.rename(cast.admin, person, "Ada")
    for _ in range(5):
        sign_in("ADA", "not the password")
    assert not signed_in(sign_in("ada"))
    services.set_password(cast.admin, person, "quite another password")
    assert signed_in(sign_in("ada", "quite another password"))


def test_changing_ones_password_undoes_nothing_that_an_admin_did_meanwhile(cast, person, monkeypatch):
    browser, hashing = sign_in("approver"), Account.set_password

    def deactivated_while_hashing(account, password):
        services.deactivate(cast.admin, person)
        hashing(account, password)

    monkeypatch.setattr(Account, "set_password", deactivated_while_hashing)
    new = "quite another password"
    browser.post("/accounts/password/change/", {"oldpassword": PASSWORD, "password1": new, "password2": new})
    assert not services.named("approver").is_active


def test_a_new_password_ends_every_session(cast, person):
    browser = sign_in("approver")
    services.set_password(cast.admin, person, "quite another password")
    assert not signed_in(browser)


def test_five_wrong_passwords_shut_a_name_out_for_five_minutes(person):
    with time_machine.travel("2030-01-01", tick=False) as clock:
        for _ in range(5):
            sign_in("approver", "not the password")
        assert not signed_in(sign_in("approver"))
        clock.shift(301)
        assert signed_in(sign_in("approver"))


@pytest.mark.parametrize("page", ["signup/", "email/", "password/reset/", "3rdparty/", "oidc/sso/login/"])
def test_nobody_signs_up_or_picks_their_own_address(person, page):
    before = list(Account.objects.order_by("pk").values("username", "email"))
    form = {"username": "newcomer", "email": "new@example.com", "password1": PASSWORD, "password2": PASSWORD}
    assert sign_in("approver").post(f"/accounts/{page}", form).status_code == 404
    assert list(Account.objects.order_by("pk").values("username", "email")) == before


def test_a_person_changes_their_own_password_but_not_to_a_weak_one(person):
    browser = sign_in("approver")
    for new, status in [("short", 200), ("quite another password", 302)]:
        form = {"oldpassword": PASSWORD, "password1": new, "password2": new}
        assert browser.post("/accounts/password/change/", form).status_code == status
    assert signed_in(sign_in("approver", "quite another password"))
    assert person.changes.latest("pk").action == "password changed"


def test_someone_without_a_password_cannot_give_themselves_one(cast):
    browser = Client()
    browser.force_login(services.add_person(cast.admin, "visitor", ["auditor"]))
    for page in ("password/change/", "2fa/totp/activate/"):
        assert f"/accounts/{page[:4]}" not in browser.get("/runs/").text
        assert browser.get(f"/accounts/{page}", follow=True).status_code == 403


def add_factor(browser):
    """Gives a function that fills in the current code."""
    browser.post("/accounts/reauthenticate/", {"password": PASSWORD})
    secret = re.search(r"\b[A-Z2-7]{32}\b", browser.get("/accounts/2fa/totp/activate/").text)[0]

    assert secret in browser.get("/accounts/2fa/totp/activate/").text  # a reload spoils no scanned code

    def code():
        return {"code": totp.format_hotp_value(totp.hotp_value(secret, next(totp.yield_hotp_counters_from_time())))}

    assert browser.post("/accounts/2fa/totp/activate/", code()).status_code == 302
    return code


def test_a_second_factor_is_asked_for_until_an_admin_removes_it(cast, person):
    with time_machine.travel("2030-01-01", tick=False) as clock:
        code = add_factor(sign_in("approver"))
        assert person.changes.filter(action="second factor added").exists()
        clock.shift(60)
        browser = sign_in("approver")
        assert browser.answer.url == "/accounts/2fa/authenticate/"
        browser.post(browser.answer.url, {"code": "000000"})
        assert not signed_in(browser)
        browser.post(browser.answer.url, code())
        assert signed_in(browser)

        services.remove_second_factors(cast.admin, person)
        assert not signed_in(browser)
        assert signed_in(sign_in("approver"))


@pytest.mark.parametrize("page", ["totp/deactivate/", "recovery-codes/generate/"])
@time_machine.travel("2030-01-01", tick=False)
def test_a_change_of_second_factors_ends_the_other_sessions(person, page):
    own, other = sign_in("approver"), sign_in("approver")
    add_factor(own)
    assert (signed_in(own), signed_in(other)) == (True, False)

    other.force_login(services.named("approver"))
    assert signed_in(other)
    assert own.post(f"/accounts/2fa/{page}").status_code == 302
    assert (signed_in(own), signed_in(other)) == (True, False)


def test_a_new_password_lifts_a_lock_out_for_wrong_codes(cast, person):
    with time_machine.travel("2030-01-01", tick=False) as clock:
        code = add_factor(sign_in("approver"))
        clock.shift(60)
        browser = sign_in("approver")
        for form in [{"code": "000000"}] * 5 + [code()]:
            browser.post("/accounts/2fa/authenticate/", form)
        assert not signed_in(browser)
        services.set_password(cast.admin, person, PASSWORD)
        browser = sign_in("approver")
        browser.post("/accounts/2fa/authenticate/", code())
        assert signed_in(browser)


@time_machine.travel("2030-01-01", tick=False)
def test_a_page_for_second_factors_that_is_out_of_date_leads_to_how_things_stand(person):
    browser = sign_in("approver")
    assert browser.post("/accounts/2fa/totp/deactivate/").url == "/accounts/2fa/"
    code = add_factor(browser)
    assert browser.post("/accounts/2fa/totp/activate/", code()).url == "/accounts/2fa/"


def test_the_second_half_of_a_double_click_says_which_password_to_use(person):
    browser, late = sign_in("approver"), Client()
    late.cookies["sessionid"] = browser.cookies["sessionid"].value
    form = {"oldpassword": PASSWORD, "password1": "quite another password", "password2": "quite another password"}
    browser.post("/accounts/password/change/", form)
    assert "Try your new password first" in late.post("/accounts/password/change/", form, follow=True).text


@time_machine.travel("2030-01-01", tick=False)
def test_a_code_that_is_sent_again_is_not_just_called_incorrect(person):
    browser = sign_in("approver")
    code = add_factor(browser)()
    assert browser.post("/accounts/2fa/reauthenticate/", code).status_code == 302
    assert "has been used already" in browser.post("/accounts/2fa/reauthenticate/", code).text


def test_someone_whose_session_had_ended_is_told_that_their_password_did_not_change(person, client):
    form = {"oldpassword": PASSWORD, "password1": "quite another password", "password2": "quite another password"}
    assert "nothing was changed" in client.post("/accounts/password/change/", form, follow=True).text


@pytest.mark.parametrize(
    ("page", "said", "then"),
    [
        ("reauthenticate/", "Your session had ended", "?next=/runs/"),
        ("2fa/reauthenticate/", "Your session had ended", "?next=/runs/"),
        ("2fa/authenticate/", "no longer under way", ""),
    ],
)
def test_a_password_or_a_code_that_comes_too_late_is_explained(db, client, page, said, then):
    answer = client.post(f"/accounts/{page}", {"next": "/runs/"}, follow=True)
    assert (said in answer.text, answer.redirect_chain[-1][0]) == (True, f"/accounts/login/{then}")


def test_a_second_sign_in_form_with_the_old_csrf_token_leads_where_the_first_did(person):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(person)
    assert browser.post("/accounts/login/", {"next": "/runs/"}, follow=True).redirect_chain[-1][0] == "/runs/"


def test_a_reload_after_a_wrong_password_remembers_where_to_go(person, client):
    answer = client.post("/accounts/login/", {"login": "approver", "password": "wrong", "next": "/runs/?a=1&b=2"})
    assert 'rel="canonical" href="/accounts/login/?next=/runs/%3Fa%3D1%26b%3D2"' in answer.text


def test_the_browser_keeps_no_page_that_shows_a_second_factors_secret(person):
    browser = sign_in("approver")
    browser.post("/accounts/reauthenticate/", {"password": PASSWORD})
    page = browser.get("/accounts/2fa/totp/activate/")
    assert (page.status_code, "no-store" in page["Cache-Control"]) == (200, True)
