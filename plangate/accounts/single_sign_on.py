"""OpenID Connect: `[sign_in]` in `plangate.toml`, and which account an identity may sign in to."""

import hashlib
import os
from typing import Any, Literal

from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin
from django.http import HttpRequest
from pydantic import Field

from plangate.accounts import services, validation
from plangate.accounts.changes import Outside, managing, record
from plangate.accounts.models import Account
from plangate.common import config
from plangate.common.errors import Refusal

PROVIDER_ID = "sso"


class SignIn(config.Section):
    issuer: str = Field(pattern=r"^(https://|http://(127\.0\.0\.1|localhost)[:/])")
    client_id: str
    client_secret_env: str
    label: str = "single sign-on"
    newcomer_roles: list[Literal["author", "auditor"]] = []
    """With none, only people whom an admin has added get in."""


def identity_provider() -> SignIn | None:
    if "sign_in" not in config.tables():
        return None
    found = config.section("sign_in", SignIn)
    if not os.environ.get(found.client_secret_env):
        message = f"plangate.toml, sign_in.client_secret_env: the variable {found.client_secret_env} is not set."
        raise Refusal("invalid_setting", message, "Set it to the client's secret.")
    return found


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(self, request: HttpRequest, provider: str | None = None, client_id: str | None = None) -> list[Any]:
        found = identity_provider()
        if not found or provider not in (None, PROVIDER_ID, "openid_connect"):
            return []
        app = SocialApp(provider="openid_connect", provider_id=PROVIDER_ID, name=found.label)
        app.client_id, app.secret = found.client_id, os.environ[found.client_secret_env]
        app.settings = {"server_url": found.issuer.rstrip("/"), "oauth_pkce_enabled": True}
        return [app]

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: dict[str, Any]) -> Any:
        """Runs before the identity is looked up. A subject is unique only at its issuer, which may be replaced."""
        subject = f"{config.section('sign_in', SignIn).issuer} {sociallogin.account.uid}"
        sociallogin.account.uid = hashlib.sha256(subject.encode()).hexdigest()
        sociallogin.user.username = data.get("username") or ""
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        # Otherwise allauth would attach the identity to whoever is signed in already.
        sociallogin.state["process"] = "login"
        if not sociallogin.is_existing:
            with managing(Outside.IDENTITY_PROVIDER):
                sociallogin.user = sociallogin.account.user = _person_for(sociallogin)
                sociallogin.account.save()
                record(Outside.IDENTITY_PROVIDER, sociallogin.user, "single sign-on linked", sociallogin.user.email)


def _person_for(login: SocialLogin) -> Account:
    """Only an address that the provider has verified finds an account, and only once. A name never does."""
    email = next((address.email.lower() for address in login.email_addresses if address.verified), None)
    if not email:
        raise Refusal("forbidden", "Your identity provider vouches for no email address.", "Verify your address there.")
    if person := Account.objects.filter(email=email, owner=None).first():
        if SocialAccount.objects.filter(user=person).exists():
            fix = "An admin can undo that by saving the account's email address again."
            raise Refusal("forbidden", f"The account for {email} is linked to another identity.", fix)
        return person
    roles = config.section("sign_in", SignIn).newcomer_roles
    names = [name for name in (login.user.username, email) if validation.is_free_name(name)]
    if not roles or not names:
        raise Refusal("forbidden", f"No account has the address {email}.", "Ask an admin to add you with that address.")
    return services.add_person(Outside.IDENTITY_PROVIDER, names[0], roles, email=email)
