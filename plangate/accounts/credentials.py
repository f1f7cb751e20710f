"""The ways in which a person can sign in."""

from typing import NamedTuple

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount

from plangate.accounts.invitations import open_invitation
from plangate.accounts.models import Account, Invitation


class Credentials(NamedTuple):
    password: bool
    factors: list[Authenticator]
    identity: SocialAccount | None
    invitation: Invitation | None


def credentials_of(person: Account) -> Credentials:
    return Credentials(
        person.has_usable_password(),
        list(Authenticator.objects.filter(user=person).order_by("pk")),
        SocialAccount.objects.filter(user=person).first(),
        open_invitation(person),
    )
