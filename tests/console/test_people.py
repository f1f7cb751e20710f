import base64
import re

import pytest
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.core.cache import cache
from django.db import connection

from plangate.accounts import services, tokens
from plangate.accounts.changes import Outside
from plangate.accounts.models import Account
from tests.console.pages import addresses, form_on, words

PASSWORD = "a long enough password"
COLLEAGUE = Outside.COMMAND_LINE


@pytest.fixture
def admin(cast, visitor):
    return visitor(cast.admin)


@pytest.fixture
def provider(configure, monkeypatch):
    monkeypatch.setenv("SSO_SECRET", "the client's secret")
    configure('[sign_in]\nissuer = "http://localhost:1"\nclient_id = "plangate"\nclient_secret_env = "SSO_SECRET"')


def path_of(account):
    return f"/people/{account.pk}/"


def press(browser, account, action, **typed):
    return browser.post(path_of(account), form_on(browser.get(path_of(account)), action) | typed)


def shown_once(response, what="token"):
    return re.search(rf'id="{what}"[^>]*>([^<]+)', response.text)[1]


def add_factor(person):
    Authenticator.objects.create(user=person, type="totp", data={})


def link(person):
    SocialAccount.objects.create(user=person, provider="sso", uid="one")


def test_an_admin_adds_a_person_changes_them_and_an_auditor_finds_the_record(cast, admin, visitor):
    admin.post("/people/add-person/", {"do": "add", "name": "night", "password": PASSWORD, "roles": ["approver"]})
    person = Account.objects.get(username="night")
    assert person.check_password(PASSWORD)

    press(admin, person, "roles", roles=["approver", "auditor"])
    press(admin, person, "deactivate")

    person.refresh_from_db()
    assert (person.roles, person.is_active) == (["approver", "auditor"], False)
    auditor = visitor(cast.auditor)
    assert "/people/changes/" in addresses(auditor.get("/")) - addresses(visitor(cast.approver).get("/"))
    assert re.search("deactivated By admin.* roles set .* added", words(auditor.get("/people/changes/")))


@pytest.mark.parametrize(
    ("typed", "has_password"),
    [
        ({"password": PASSWORD}, True),
        ({"single_sign_on_only": "on"}, False),
        ({"password": ""}, None),
        ({"password": PASSWORD, "single_sign_on_only": "on"}, None),
    ],
)
def test_a_person_gets_no_password_only_when_that_is_asked_for(admin, typed, has_password):
    answer = admin.post("/people/add-person/", {"do": "add", "name": "ada", "roles": ["author"]} | typed)
    added = Account.objects.filter(username="ada").first()
    assert (added and added.has_usable_password()) == has_password
    assert answer.status_code == (302 if added else 422)
    assert PASSWORD not in answer.text


def test_a_token_is_shown_once_and_can_be_revoked(admin):
    form = {"do": "add", "name": "bot", "owner": "author", "roles": ["author"]}
    token = shown_once(admin.post("/people/add-agent/", form))
    agent = tokens.account_for(token)
    assert token not in admin.get(path_of(agent)).text

    press(admin, agent, "revoke")

    assert tokens.account_for(token) is None


def test_a_double_click_shows_its_one_token_twice_and_stores_it_nowhere(cast, admin):
    form = form_on(admin.get(path_of(cast.agent)), "issue")

    first, again = (admin.post(path_of(cast.agent), form) for _ in range(2))

    assert tokens.account_for(shown_once(first)) == cast.agent
    assert (shown_once(again), cast.agent.tokens.count()) == (shown_once(first), 1)
    with connection.cursor() as cursor:
        cursor.execute("SELECT value FROM plangate_cache")
        (cached,) = (base64.b64decode(value) for (value,) in cursor.fetchall())
    assert shown_once(first).encode() not in cached
    cache.clear()
    assert admin.post(path_of(cast.agent), form).status_code == 409


def off_and_on(person):
    services.deactivate(COLLEAGUE, person)
    services.reactivate(COLLEAGUE, person)


@pytest.mark.parametrize(
    ("action", "typed", "meanwhile"),
    [
        ("roles", {"roles": ["approver", "auditor"]}, lambda person: services.set_roles(COLLEAGUE, person, ["author"])),
        ("rename", {"name": "mine"}, lambda person: services.rename(COLLEAGUE, person, "theirs")),
        ("email", {"email": "a@example.com"}, lambda person: services.set_email(COLLEAGUE, person, "b@example.com")),
        ("email", {"email": "a@example.com"}, link),
        ("password", {"password": PASSWORD}, lambda person: services.set_password(COLLEAGUE, person, PASSWORD * 2)),
        ("factors", {}, lambda person: services.remove_second_factors(COLLEAGUE, person) or add_factor(person)),
        ("invite", {}, link),
        ("deactivate", {}, off_and_on),
    ],
)
def test_no_form_undoes_what_its_page_did_not_show(cast, admin, provider, action, typed, meanwhile):
    person = cast.approver
    add_factor(person)
    form = form_on(admin.get(path_of(person)), action)
    meanwhile(person)
    recorded = person.changes.count()

    assert "changed after you opened this page" in words(admin.post(path_of(person), form | typed), 409)
    assert person.changes.count() == recorded


def test_a_change_to_another_part_is_no_conflict(cast, admin):
    form = form_on(admin.get(path_of(cast.approver)), "roles")
    services.rename(COLLEAGUE, cast.approver, "ada")
    admin.post(path_of(cast.approver), form | {"roles": ["auditor"]})
    assert services.named("ada").roles == ["auditor"]


def test_a_persons_page_says_how_they_can_sign_in(cast, admin, provider):
    person = services.add_person(cast.admin, "ada", ["author"])
    assert "Password None Second factor None Single sign-on Not linked" in words(admin.get(path_of(person)))

    invitation = shown_once(press(admin, person, "invite"), "invitation")
    assert "becomes ada" in words(admin.get(invitation))
    assert invitation not in admin.get(path_of(person)).text
    press(admin, person, "unlink")
    assert admin.get(invitation).status_code == 404

    press(admin, person, "password", password=PASSWORD)
    add_factor(person), link(person)
    assert re.search("Password Set Second factor Added .* Single sign-on Linked", words(admin.get(path_of(person))))


def test_an_agent_looks_stopped_when_it_or_its_owner_is_deactivated(cast, admin):
    services.deactivate(cast.admin, cast.author_approver)
    services.deactivate(cast.admin, cast.agent)
    listed = words(admin.get("/people/"))
    assert "owned_agent Stopped with its owner" in listed
    assert " agent Deactivated" in listed
    for account in (cast.owned_agent, cast.author_approver):
        assert "Stopped with its owner" in words(admin.get(path_of(account)))


@pytest.mark.parametrize(("action", "typed"), [("password", {"password": PASSWORD}), ("factors", {})])
def test_an_admin_who_ends_their_own_sessions_keeps_this_one(cast, admin, visitor, action, typed):
    add_factor(cast.admin)
    other = visitor(cast.admin)
    press(admin, cast.admin, action, **typed)
    assert [browser.get("/people/").status_code for browser in (admin, other)] == [200, 302]


@pytest.mark.parametrize(
    ("action", "typed", "said"),
    [
        ("deactivate", {}, "the only admin"),
        ("roles", {"roles": ["author"]}, "the only admin"),
        ("rename", {"name": "a\0b"}, "can't be a name"),
        ("email", {"email": "\0@x.example"}, "no email address"),
        ("password", {"password": "short"}, "too short"),
        ("rename", {"do": "promote"}, "no known action"),
    ],
)
def test_a_change_that_is_refused_says_why_on_the_same_page(cast, admin, action, typed, said):
    answer = press(admin, cast.admin, action, **typed)

    assert said in words(answer, answer.status_code)
    assert answer.status_code in (409, 422)
    assert not cast.admin.changes.exists()


@pytest.mark.parametrize(
    "path", ["/people/", "/people/add-person/", "/people/add-agent/", "/people/1/", "/people/changes/"]
)
def test_others_get_none_of_these_pages(cast, visitor, path):
    assert visitor(cast.approver).get(path).status_code == 403
