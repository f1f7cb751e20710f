"""Checks on an account's name, roles, groups, address and password. Each returns the value to store, or refuses."""

import re
from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError

from plangate.accounts.models import AGENT_ROLES, Account, Role
from plangate.common.errors import Refusal

# ASCII only, so that no name in a history can pass for another.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_GROUP_CHARACTERS = 200
_MOST_GROUPS = 100


def is_free_name(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and not Account.objects.filter(username__iexact=name).exists()


def validate_name(account: Account, name: str) -> str:
    if not NAME.fullmatch(name):
        fix = "Use up to 64 letters, digits and . _ @ -, and begin with a letter or a digit."
        raise Refusal("invalid_request", f"{name[:80]!a} can't be a name.", fix)
    if Account.objects.filter(username__iexact=name).exclude(pk=account.pk).exists():
        raise Refusal("name_taken", f"The name {name} is taken.", "Choose another.")
    return name


def require_person(account: Account) -> None:
    if account.is_agent:
        raise Refusal("invalid_request", f"{account.username} is an agent, and never signs in.", "Issue it a token.")


def validate_roles(account: Account, roles: Iterable[str]) -> list[str]:
    kind, allowed = ("An agent", AGENT_ROLES) if account.is_agent else ("A person", tuple(Role))
    wanted, fix = set(roles), f"Choose from: {', '.join(allowed)}."
    if not wanted:
        raise Refusal("invalid_request", f"{kind} needs at least one role.", fix)
    if others := wanted.difference(allowed):
        raise Refusal("invalid_request", f"{kind} can't have the role {min(others)[:80]!a}.", fix)
    return [role.value for role in allowed if role in wanted]


def is_group_name(name: str) -> bool:
    """Whether a group can have this name. Providers use spaces, slashes and any script, so little is ruled out."""
    return 0 < len(name) <= _GROUP_CHARACTERS and name == name.strip() and name.isprintable()


def validate_groups(groups: Iterable[str]) -> list[str]:
    wanted = sorted(set(groups))
    if len(wanted) > _MOST_GROUPS:
        raise Refusal("invalid_request", f"An account can be given at most {_MOST_GROUPS} groups.", "Name fewer.")
    for name in wanted:
        if "," in name or not is_group_name(name):
            fix = f"Use up to {_GROUP_CHARACTERS} printable characters, with no comma and no space at either end."
            raise Refusal("invalid_request", f"{name[:80]!a} can't be a group's name.", fix)
    return wanted


def validate_email(account: Account, email: str) -> str:
    """The address in lower case. It must be unique, because single sign-on finds a person by it."""
    if not email:
        return ""
    try:
        Account._meta.get_field("email").run_validators(email.encode("ascii").decode())
    except (ValidationError, UnicodeError):
        raise Refusal("invalid_request", f"{email[:80]!a} is no email address.", "Correct it.") from None
    if Account.objects.filter(email=email.lower()).exclude(pk=account.pk).exists():
        raise Refusal("email_taken", f"Another person has the address {email}.", "Use another, or leave it out.")
    return email.lower()


def validate_new_password(account: Account, password: str) -> str:
    if not password.isprintable():
        raise Refusal("invalid_request", "The password holds characters that can't be typed.", "Choose another.")
    try:
        validate_password(password, account)
    except ValidationError as error:
        raise Refusal("invalid_request", " ".join(error.messages), "Choose another password.") from None
    return password
