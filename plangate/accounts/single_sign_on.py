"""OpenID Connect: `[sign_in]` in `plangate.toml`, and which account an identity may sign in to."""

import hashlib
import logging
import os
from typing import Any, Literal, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin
from django.http import HttpRequest
from django.shortcuts import redirect
from pydantic import Field

from plangate.accounts import services, validation
from plangate.accounts.changes import Outside, managing, record
from plangate.accounts.invitations import invited_person
from plangate.accounts.models import Account, Invitation
from plangate.common import config
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal

logger = logging.getLogger(__name__)

PROVIDER_ID = "sso"


class SignIn(config.Section):
    """`[sign_in]`: the identity provider."""

    issuer: str = Field(pattern=r"^(https://|http://(127\.0\.0\.1|localhost)[:/])")
    client_id: str
    client_secret_env: str
    label: str = "single sign-on"
    newcomer_roles: list[Literal["author", "auditor"]] = []
    """The roles of an account made at first sign-in. With none, only people whom an admin has added get in."""
    groups_claim: str = ""
    """The claim that lists a person's groups. It is read at each sign-in."""
    extra_scopes: list[str] = []
    """Some providers send that claim only when a scope asks for it."""


def identity_provider() -> SignIn | None:
    if "sign_in" not in config.tables():
        return None
    found = config.section("sign_in", SignIn)
    if not os.environ.get(found.client_secret_env):
        message = f"plangate.toml, sign_in.client_secret_env: the variable {found.client_secret_env} is not set."
        raise Refusal("invalid_setting", message, "Set it to the client's secret.")
    return found


def required_provider() -> SignIn:
    if found := identity_provider():
        return found
    raise Refusal("not_found", "Single sign-on is not set up.", "Add a [sign_in] section to plangate.toml.")


def provider_failure(cause: object) -> Refusal:
    """Logs the cause, which only an operator can act on, and gives what to tell the person."""
    client_secret = os.environ[required_provider().client_secret_env]
    logger.warning("Single sign-on failed: %s", repr(cause).replace(client_secret, "[hidden]")[:2000])
    fix = "Try again later. If it goes on, tell an admin: the server's log has the cause."
    return Refusal("unavailable", "The identity provider did not answer, or did not confirm your sign-in.", fix)


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(self, request: HttpRequest, provider: str | None = None, client_id: str | None = None) -> list[Any]:
        found = identity_provider()
        if not found or provider not in (None, PROVIDER_ID, "openid_connect"):
            return []
        app = SocialApp(provider="openid_connect", provider_id=PROVIDER_ID, name=found.label)
        app.client_id, app.secret = found.client_id, os.environ[found.client_secret_env]
        app.settings = {"server_url": found.issuer.rstrip("/"), "oauth_pkce_enabled": True}
        app.settings["scope"] = ["openid", "profile", "email", *found.extra_scopes]
        return [app]

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: dict[str, Any]) -> Any:
        """Makes the identity's id from its issuer and subject, since a subject is unique only at one issuer."""
        subject = f"{required_provider().issuer} {sociallogin.account.uid}"
        sociallogin.account.uid = hashlib.sha256(subject.encode()).hexdigest()
        sociallogin.user.username = data.get("username") or ""
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        # Otherwise allauth would attach the identity to whoever is signed in already.
        sociallogin.state["process"] = "login"
        invitation = (sociallogin.state.get("data") or {}).get("invitation")
        with managing(Outside.IDENTITY_PROVIDER):
            if invitation or not sociallogin.is_existing:
                _link(sociallogin, invitation)
            services.set_claimed_groups(Outside.IDENTITY_PROVIDER, sociallogin.user, _claimed_groups(sociallogin))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None, extra_context: dict[str, Any], **_: Any
    ) -> NoReturn:
        """Logs and explains a failed sign-in. allauth would log nothing, and show one page for every cause."""
        if exception:
            raise provider_failure((exception, exception.__cause__) if exception.__cause__ else exception)
        if "state" not in extra_context:
            if request.user.is_authenticated:  # the way back through the browser's history
                raise ImmediateHttpResponse(redirect("/"))
            logger.info("Single sign-on failed: this browser has no such sign-in under way")
            message = "This sign-in took too long, was used already, or began in another browser."
            raise Refusal("unauthenticated", message, "Sign in again.")
        failure = provider_failure({name: request.GET.get(name) for name in ("error", "error_description")})
        if request.GET.get("error") != "access_denied":
            raise failure
        message = "The sign-in was cancelled, or the identity provider does not let you use Plangate."
        raise Refusal("forbidden", message, "Sign in again, or ask an admin: the server's log has the cause.")


def _link(login: SocialLogin, invitation: str | None) -> None:
    """Ties a new identity to the person who was invited, or else to the one with its address."""
    person = invited_person(invitation) if invitation else _person_for(login)
    if login.is_existing:
        message = f"You signed in as {login.user.username}, and the invitation is for {person.username}."
        raise Refusal("forbidden", message, "Sign out at your identity provider, and open the link again.")
    login.user = login.account.user = person
    login.account.save()
    Invitation.objects.filter(person=person).delete()
    detail = f"by invitation, to {_claimed_name(login)}" if invitation else person.email
    record(Outside.IDENTITY_PROVIDER, person, "single sign-on linked", detail)


def _claims(login: SocialLogin) -> dict[str, Any]:
    return {**login.account.extra_data.get("id_token", {}), **login.account.extra_data.get("userinfo", {})}


def _claimed_groups(login: SocialLogin) -> list[str]:
    """The groups in `groups_claim`. Providers leave the claim out where there are none, and some send one as text."""
    name = required_provider().groups_claim
    claimed = _claims(login).get(name) if name else None
    groups = claimed if isinstance(claimed, list) else [claimed]
    return [group for group in groups if isinstance(group, str) and validation.is_group_name(group)]


def _claimed_name(login: SocialLogin) -> str:
    """What the provider calls the identity, so that an admin can see who used an invitation. Nothing relies on it."""
    names = (_claims(login).get(name) for name in ("email", "preferred_username", "name", "sub"))
    return reveal(str(next(filter(None, names), ""))[:200])


def _person_for(login: SocialLogin) -> Account:
    """Finds or adds the account for a new identity, by an address that the provider has verified, never by name."""
    email = next((address.email.lower() for address in login.email_addresses if address.verified), None)
    if not email:
        fix = "Ask an admin for an invitation link, or verify your address at the provider."
        raise Refusal("forbidden", "Your identity provider vouches for no email address.", fix)
    if person := Account.objects.filter(email=email, owner=None).first():
        if SocialAccount.objects.filter(user=person).exists():
            fix = "An admin can unlink that on the account's page."
            raise Refusal("forbidden", f"The account for {email} is linked to another identity.", fix)
        return person
    roles = required_provider().newcomer_roles
    names = [name for name in (login.user.username, email) if validation.is_free_name(name)]
    if not roles or not names:
        raise Refusal("forbidden", f"No account has the address {email}.", "Ask an admin to add you with that address.")
    return services.add_person(Outside.IDENTITY_PROVIDER, names[0], roles, email=email)
