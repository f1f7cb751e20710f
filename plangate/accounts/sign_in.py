"""How django-allauth signs people in here."""

from functools import partial
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.auth_backends import AuthenticationBackend
from allauth.account.signals import password_changed
from allauth.mfa.signals import authenticator_added, authenticator_removed, authenticator_reset
from django.http import HttpRequest

from plangate.accounts.changes import record
from plangate.accounts.models import Account


class PeopleBackend(AuthenticationBackend):  # type: ignore[misc]
    """No session is ever an agent's, so whatever needs a browser needs a person."""

    def user_can_authenticate(self, user: Account) -> bool:
        return user.is_active and not user.is_agent


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Plangate has no mail server. An admin sets a forgotten password."""


def record_own_changes() -> None:
    """What people do to their own account on allauth's pages goes into the same log as what admins do."""

    def note(action: str, user: Account, **signalled: Any) -> None:
        authenticator = signalled.get("authenticator")
        record(user, user, action, authenticator.get_type_display() if authenticator else "")

    password_changed.connect(partial(note, "password changed"), weak=False)
    authenticator_added.connect(partial(note, "second factor added"), weak=False)
    authenticator_removed.connect(partial(note, "second factor removed"), weak=False)
    authenticator_reset.connect(partial(note, "second factor renewed"), weak=False)
