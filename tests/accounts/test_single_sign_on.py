"""Against a real OpenID Connect provider on the loopback address."""

import httpx
import pytest
from django.test import Client
from oidc_provider_mock import run_server_in_thread

from plangate.accounts import services
from plangate.accounts.models import Account

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config:DeprecationWarning")  # the provider's own

LOGIN = "/accounts/oidc/sso/login/"
VERIFIED = {"email": "Approver@example.com", "email_verified": True}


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


def sign_in(subject, claims, browser=None, query=""):
    """The name of the account that the identity ends up in, or else the status of the refusal."""
    browser = browser or Client()
    authorize = httpx.URL(browser.post(LOGIN + query).url)
    assert authorize.params["code_challenge_method"] == "S256"
    with httpx.Client(trust_env=False) as provider:
        provider.put(authorize.join(f"/users/{subject}"), json=claims).raise_for_status()
        answer = browser.get(provider.post(authorize, data={"sub": subject}).headers["location"])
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
    assert sign_in("one", VERIFIED, browser, "?process=connect") == "approver"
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
