"""From the command line to a signed-in browser, with a provider that, like Microsoft Entra ID, verifies no address."""

import httpx
import pytest
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config:DeprecationWarning")  # the provider's own


def test_an_invited_person_gets_in_where_their_address_did_not_let_them(install, new_page, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with run_server_in_thread() as provider:
        issuer = f"http://localhost:{provider.server_port}"
        httpx.put(f"{issuer}/users/ada", json={"email": "ada@example.com"}, trust_env=False).raise_for_status()
        team = install(SSO_SECRET="the client's secret")
        team.configure(f'[sign_in]\nissuer = "{issuer}"\nclient_id = "plangate"\nclient_secret_env = "SSO_SECRET"')
        team.web()
        page = new_page(base_url=team.url)
        # The provider's page names a style sheet on the internet.
        page.route(lambda url: httpx.URL(url).scheme == "https", lambda route: route.fulfill(body=""))

        def sign_in_from(address):
            page.goto(address)
            page.get_by_role("button", name="Sign in with single sign-on").click()
            page.locator("input[name=sub]").fill("ada")
            page.keyboard.press("Enter")

        sign_in_from("/accounts/login/")
        expect(page.get_by_text("Ask an admin for an invitation link")).to_be_visible()

        sign_in_from(team.command("user", "invite", "approver", PLANGATE_PUBLIC_URL=team.url).stdout.split()[-1])
        expect(page.get_by_text("signed in as approver")).to_be_visible()

        team.command("user", "unlink", "approver")
        page.reload()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
