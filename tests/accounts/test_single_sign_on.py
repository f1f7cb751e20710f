"""Against a real OpenID Connect provider on the loopback address."""

from datetime import timedelta

import httpx
import pytest
import time_machine
from django.test import Client
from oidc_provider_mock import run_server_in_thread

from plangate.accounts import invitations, services
from plangate.accounts.models import Account
from tests.support.plans import refused

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config:DeprecationWarning")  # the provider's own

LOGIN = "/accounts/oidc/sso/login/"
VERIFIED = {"email": "Approver@example.com", "email_verified": True}
LIKE_ENTRA = {"email": "ada@example.com", "name": "Ada"}


@pytest.fixture(scope="module")
def issuer():
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread() as provider:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        patch.setenv("SSO_SECRET", "the client's secret")
        yield f"http://localhost:{provider.server_port}"


def settings_for(issuer, more=""):
    return f'[sign_in]\nissuer = "{issuer}"\nclient_id = "plangate"\nclient_secret_env = "SSO_SECRET"\n{more}'


@pytest.fixture(autouse=True)
def _configured(issuer, configure, cast):
    configure(settings_for(issuer))
    services.set_email(cast.admin, cast.approver, "approver@example.com")


def come_back(browser, start, subject="one", claims=VERIFIED):
    """Signs in at the provider, and gives the address that it sends the browser back to."""
    authorize = httpx.URL(browser.post(start).url)
    assert authorize.params["code_challenge_method"] == "S256"
    with httpx.Client(trust_env=False) as provider:
        provider.put(authorize.join(f"/users/{subject}"), json=claims).raise_for_status()
        return httpx.URL(provider.post(authorize, data={"sub": subject}).headers["location"])


def sign_in(subject, claims, browser=None, start=LOGIN):
    """The name of the account that the identity ends up in, or else the status of the refusal."""
    browser = browser or Client()
    answer = browser.get(str(come_back(browser, start, subject, claims)))
    if "_auth_user_id" in browser.session and answer.status_code == 302:
        return Account.objects.get(pk=browser.session["_auth_user_id"]).username
    return answer.status_code


def test_the_sign_in_page_offers_the_provider():
    assert LOGIN in Client().get("/accounts/login/").text


def test_a_verified_address_finds_the_person_once_and_the_identity_does_from_then_on(cast):
    assert sign_in("one", VERIFIED) == "approver"
    assert cast.approver.changes.latest("pk").by_name == "the identity provider"
    assert sign_in("one", {"email": "changed@example.com"}) == "approver"
    assert sign_in("two", VERIFIED) == 403

    services.set_email(cast.admin, cast.approver, "approver@example.com")
    assert sign_in("two", VERIFIED) == "approver"


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "approver@example.com"},
        {"email": "approver@example.com", "email_verified": False},
        {"email": "approver@example.com", "email_verified": "false"},
        {"email": "stranger@example.com", "email_verified": True, "preferred_username": "approver"},
    ],
)
def test_a_name_or_an_unverified_address_opens_no_account(claims):
    assert sign_in("approver", claims) == 403


def test_the_same_subject_at_another_issuer_is_a_stranger(issuer, configure):
    assert sign_in("one", VERIFIED) == "approver"
    with run_server_in_thread() as other:
        configure(settings_for(f"http://localhost:{other.server_port}"))
        assert sign_in("one", {"email": "stranger@example.com", "email_verified": True}) == 403


def test_a_signed_in_person_cannot_attach_another_identity(cast):
    browser = Client()
    browser.force_login(cast.admin)
    assert sign_in("one", VERIFIED, browser, f"{LOGIN}?process=connect") == "approver"
    assert not cast.admin.socialaccount_set.exists()


def test_a_deactivated_person_stays_out(cast):
    services.deactivate(cast.admin, cast.approver)
    assert sign_in("one", VERIFIED) == 302


def test_newcomers_get_the_listed_roles_and_never_a_name_that_is_taken(issuer, configure):
    configure(settings_for(issuer, 'newcomer_roles = ["auditor"]'))
    claims = {"email": "new@example.com", "email_verified": True, "preferred_username": "Admin"}
    assert sign_in("new", claims) == "new@example.com"
    newcomer = services.named("new@example.com")
    assert (newcomer.roles, newcomer.has_usable_password()) == (["auditor"], False)


def test_a_provider_that_is_down_gets_an_explanation(configure):
    with run_server_in_thread() as gone:
        configure(settings_for(f"http://localhost:{gone.server_port}"))
    gone.server_close()
    assert Client().post(LOGIN).status_code == 503


@pytest.mark.parametrize(
    ("change", "status", "said", "logged"),
    [
        ({"code": "spent"}, 503, "did not confirm", "invalid_grant"),
        ({"error": "server_error", "error_description": "AADSTS90033"}, 503, "did not confirm", "AADSTS90033"),
        ({"error": "access_denied", "error_description": "Not assigned"}, 403, "does not let you", "Not assigned"),
        ({"state": "another"}, 401, "took too long", "no such sign-in"),
    ],
)
def test_a_failed_exchange_is_logged_and_explained(client, caplog, change, status, said, logged):
    caplog.set_level("INFO", "plangate")
    answer = client.get(str(come_back(client, LOGIN).copy_merge_params(change)))
    assert (answer.status_code, "_auth_user_id" in client.session) == (status, False)
    assert said in answer.text
    assert logged in caplog.text


def test_going_back_to_a_finished_sign_in_is_no_error(client):
    callback = str(come_back(client, LOGIN))
    assert [client.get(callback).url for _ in range(2)] == ["/", "/"]


def test_a_session_lasts_twelve_hours_however_much_it_is_used(client):
    with time_machine.travel(timedelta(0)) as clock:
        sign_in("one", VERIFIED, client)
        clock.shift(timedelta(hours=11, minutes=59))
        client.post(LOGIN)  # writes to the session
        assert client.get("/runs/").status_code == 200
        clock.shift(timedelta(minutes=2))
        assert client.get("/runs/").status_code == 302


def test_an_invitation_links_one_identity_that_has_no_verified_address(cast):
    assert sign_in("ada", LIKE_ENTRA) == 403
    link, late = invitations.invite(cast.admin, cast.auditor), Client()
    assert "becomes <b>auditor</b>" in Client().get(link).text
    under_way = come_back(late, link, "another", LIKE_ENTRA)

    assert sign_in("ada", LIKE_ENTRA, start=link) == sign_in("ada", LIKE_ENTRA) == "auditor"

    assert cast.auditor.changes.latest("pk").detail == "by invitation, to ada@example.com"
    assert Client().post(link).status_code == late.get(str(under_way)).status_code == 404
    assert sign_in("another", LIKE_ENTRA) == 403
    with refused("already_done"):
        invitations.invite(cast.admin, cast.auditor)


@pytest.mark.parametrize("ending", ["time", "new invitation", "unlink", "email", "deactivation"])
def test_an_invitation_ends(cast, client, ending):
    with time_machine.travel(timedelta(0)) as clock:
        link = invitations.invite(cast.admin, cast.auditor)
        assert client.get(link).status_code == 200
        {
            "time": lambda: clock.shift(timedelta(days=3)),
            "new invitation": lambda: invitations.invite(cast.admin, cast.auditor),
            "unlink": lambda: services.unlink(cast.admin, cast.auditor),
            "email": lambda: services.set_email(cast.admin, cast.auditor, "right@example.com"),
            "deactivation": lambda: services.deactivate(cast.admin, cast.auditor),
        }[ending]()
        assert client.post(link).status_code == 404


def test_only_an_admin_invites_and_only_a_person(cast):
    with refused("forbidden"):
        invitations.invite(cast.approver, cast.admin)
    with refused("invalid_request"):
        invitations.invite(cast.admin, cast.agent)


def test_an_invitation_moves_no_identity_that_is_linked_and_leaks_into_no_other_sign_in(cast, client):
    assert sign_in("one", VERIFIED) == "approver"
    link = invitations.invite(cast.admin, cast.auditor)
    assert sign_in("one", VERIFIED, start=link) == 403
    client.post(link)
    assert sign_in("ada", LIKE_ENTRA, client) == 403
    assert sign_in("ada", LIKE_ENTRA, client, link) == "auditor"


def test_unlinking_ends_the_identitys_sessions(cast, client):
    sign_in("one", VERIFIED, client)
    services.unlink(cast.admin, cast.approver)
    assert client.get("/runs/").status_code == 302


def test_the_providers_groups_are_replaced_at_each_sign_in_and_an_admins_stay(issuer, configure, cast):
    def groups_after(**claims):
        assert sign_in("one", VERIFIED | claims) == "approver"
        return services.named("approver").groups

    assert groups_after(teams=["finance"]) == set()
    configure(settings_for(issuer, 'groups_claim = "teams"'))
    services.set_groups(cast.admin, cast.approver, ["hr"])

    assert groups_after(teams=["finance", "cn=it,ou=groups", 7, "a\nb"]) == {"hr", "finance", "cn=it,ou=groups"}
    assert groups_after() == {"hr"}
    assert groups_after(teams="finance") == groups_after(teams=["finance"]) == {"hr", "finance"}
    recorded = cast.approver.changes.filter(action="provider's groups set", by_name="the identity provider")
    assert (recorded.count(), recorded.latest("pk").detail) == (3, "from none to finance")

    services.unlink(cast.admin, cast.approver)
    assert cast.approver.groups == {"hr"}


def test_extra_scopes_are_asked_for(issuer, configure):
    configure(settings_for(issuer, 'extra_scopes = ["groups"]'))
    assert set(httpx.URL(Client().post(LOGIN).url).params["scope"].split()) == {"openid", "profile", "email", "groups"}
