"""Signing in with a password and a second factor: how Plangate adapts django-allauth."""

from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.auth_backends import AuthenticationBackend
from allauth.account.signals import password_changed, user_logged_in
from allauth.core import context
from allauth.core.internal import ratelimit
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from allauth.mfa.signals import authenticator_added, authenticator_removed, authenticator_reset
from allauth.mfa.totp.forms import ActivateTOTPForm
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest
from django.utils import timezone

from plangate.accounts.changes import record
from plangate.accounts.models import Account, Invitation

_SINGLE_SIGN_ON_SESSION = timedelta(hours=12)
"""The provider is asked only at sign-in, so someone whom it disables keeps access for at most this long."""


class PeopleBackend(AuthenticationBackend):  # type: ignore[misc]
    """Signs in people and never agents, so every browser session belongs to a person."""

    def user_can_authenticate(self, user: Account) -> bool:
        return user.is_active and not user.is_agent


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def set_password(self, user: Account, password: str) -> None:
        """Saves only the password. Saving the whole row could undo a change that an admin made during the hashing."""
        user.set_password(password)
        user.save(update_fields=["password"])

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Sends nothing: Plangate has no mail server, and an admin resets a forgotten password."""


class SecondFactorAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is incorrect or has been used already, as after a double click. Give a new one."
    }


def connect_signals() -> None:
    """Logs the changes that people make to their own account on allauth's pages, and limits sessions."""
    user_logged_in.connect(_limit_session)
    password_changed.connect(_on_password_change)
    authenticator_added.connect(partial(_on_factor_change, "second factor added"), weak=False)
    authenticator_removed.connect(partial(_on_factor_change, "second factor removed"), weak=False)
    authenticator_reset.connect(partial(_on_factor_change, "second factor renewed"), weak=False)


def _limit_session(request: HttpRequest, **signalled: Any) -> None:
    if "sociallogin" in signalled:
        request.session.set_expiry(_SINGLE_SIGN_ON_SESSION)  # a fixed moment, which later use does not move


def _on_password_change(user: Account, **signalled: Any) -> None:
    record(user, user, "password changed")
    lift_lockout(user)


def _on_factor_change(action: str, request: HttpRequest, user: Account, authenticator: Any, **signalled: Any) -> None:
    """Logs a change of second factors, and ends the person's other sessions, which the old factors let in."""
    record(user, user, action, authenticator.get_type_display())
    user.end_sessions()
    update_session_auth_hash(request, user)


class ActivateAuthenticatorForm(ActivateTOTPForm):  # type: ignore[misc]
    """Keeps one secret until it is activated. A new one at each reload would spoil a QR code that was just scanned."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        session = context.request.session
        shown_before = session.get(SECRET_SESSION_KEY)
        super().__init__(*args, **kwargs)
        if shown_before:
            self.secret = session[SECRET_SESSION_KEY] = shown_before


def lift_lockout(person: Account) -> None:
    """Ends the lock-out that follows five wrong passwords or codes. allauth has no public way to do this."""
    for key in (f"login:{person.username.lower()}", f"mfa-auth-user-{person.pk}"):
        ratelimit.clear(None, app="allauth.account", action="login_failed", per="key", key=key)


class Credentials(NamedTuple):
    """The ways in which a person can sign in."""

    password: bool
    factors: list[Authenticator]
    identity: SocialAccount | None
    invitation: Invitation | None


def credentials_of(person: Account) -> Credentials:
    return Credentials(
        person.has_usable_password(),
        list(Authenticator.objects.filter(user=person).order_by("pk")),
        SocialAccount.objects.filter(user=person).first(),
        Invitation.objects.filter(person=person, expires_at__gt=timezone.now()).first(),
    )
