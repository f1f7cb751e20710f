"""Invitations: links that each tie one identity at the provider to one account, whatever address that identity has.

They are for providers that vouch for no address, such as Microsoft Entra. The admin knows whom they send a link to, and
that takes the place of a verified address.
"""

import secrets
from datetime import timedelta

from allauth.socialaccount.models import SocialAccount
from django.urls import reverse
from django.utils import timezone

from plangate.accounts import validation
from plangate.accounts.changes import Manager, managing, record
from plangate.accounts.models import Account, Invitation
from plangate.accounts.tokens import sha256_of
from plangate.common.errors import Refusal

LIFETIME = timedelta(days=3)


def invite(by: Manager, person: Account) -> str:
    """Returns the path of a new invitation link, which replaces any earlier one. Only its hash is stored."""
    with managing(by, person):
        validation.require_person(person)
        if not person.is_active:
            raise Refusal("invalid_request", f"{person.username} is deactivated.", "Reactivate them first.")
        if SocialAccount.objects.filter(user=person).exists():
            raise Refusal("already_done", f"{person.username} is linked to an identity already.", "Unlink it first.")
        secret = secrets.token_urlsafe(32)
        fields = {"sha256": sha256_of(secret), "expires_at": timezone.now() + LIFETIME}
        Invitation.objects.update_or_create(person=person, defaults=fields)
        record(by, person, "invited to single sign-on")
    return reverse("invitation", args=[secret])


def invited_person(sha256: str) -> Account:
    if found := Invitation.objects.filter(sha256=sha256, expires_at__gt=timezone.now()).first():
        return found.person
    message = "This invitation has been used, has expired or was withdrawn."
    raise Refusal("not_found", message, "If you have used it, just sign in. Otherwise ask an admin for a new one.")
