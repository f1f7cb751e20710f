"""allauth shuts a name out after five wrong passwords, or five wrong codes, and has no public way to undo that."""

from allauth.core.internal import ratelimit

from plangate.accounts.models import Account


def lift(person: Account) -> None:
    for key in (f"login:{person.username.lower()}", f"mfa-auth-user-{person.pk}"):
        ratelimit.clear(None, app="allauth.account", action="login_failed", per="key", key=key)
