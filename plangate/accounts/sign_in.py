"""How django-allauth signs people in here."""

from datetime import timedelta
from functools import partial
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.auth_backends import AuthenticationBackend
from allauth.account.signals import password_changed, user_logged_in
from allauth.mfa.signals import authenticator_added, authenticator_removed, authenticator_reset
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest

from plangate.accounts import lockouts
from plangate.accounts.changes import record
from plangate.accounts.models import Account

_SINGLE_SIGN_ON_SESSION = timedelta(hours=12)
"""The provider is asked only at a sign-in, so this is how long someone whom it has shut out can stay."""


class PeopleBackend(AuthenticationBackend):  # type: ignore[misc]
    """No session is ever an agent's, so whatever needs a browser needs a person."""

    def user_can_authenticate(self, user: Account) -> bool:
        return user.is_active and not user.is_agent


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def set_password(self, user: Account, password: str) -> None:
        """Saves that column alone. The whole row would undo what an admin changed while the hash was worked out."""
        user.set_password(password)
        user.save(update_fields=["password"])

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Plangate has no mail server. An admin sets a forgotten password."""


def connect_signals() -> None:
    """What people do to their own account on allauth's pages goes into the same log as what admins do."""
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
    lockouts.lift(user)


def _on_factor_change(action: str, request: HttpRequest, user: Account, authenticator: Any, **signalled: Any) -> None:
    """Ends the person's other sessions, which were let in by the factors as they were before."""
    record(user, user, action, authenticator.get_type_display())
    user.end_sessions()
    update_session_auth_hash(request, user)
