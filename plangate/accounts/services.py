"""Adding and changing accounts, for admins and the command line. None is deleted, because logs refer to them."""

from collections.abc import Iterable

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet

from plangate.accounts import tokens, validation
from plangate.accounts.changes import Manager, managing, record
from plangate.accounts.models import Account, Invitation, Role
from plangate.accounts.permissions import Action, allows, require
from plangate.accounts.sign_in import lift_lockout
from plangate.common.errors import Refusal


def everyone(by: Account) -> QuerySet[Account]:
    require(by, Action.MANAGE_ACCOUNTS)
    return Account.objects.select_related("owner").order_by("username")


def named(name: str) -> Account:
    if validation.NAME.fullmatch(name) and (found := Account.objects.filter(username__iexact=name).first()):
        return found
    raise Refusal("not_found", f"Nobody is named {name[:80]!a}.", "`plangate user list` shows every account.")


def admins() -> list[Account]:
    return [person for person in Account.objects.filter(owner=None) if allows(person, Action.MANAGE_ACCOUNTS)]


def approvers(most: int | None = None) -> Iterable[Account]:
    """The active people with the approver role."""
    # By hand, because each reading of a waiting plan asks.
    query = "SELECT * FROM accounts_account WHERE is_active AND owner_id IS NULL AND CAST(roles AS TEXT) LIKE %s"
    return Account.objects.raw(f"{query} LIMIT {most}" if most else query, [f'%"{Role.APPROVER}"%'])


def add_person(
    by: Manager,
    name: str,
    roles: Iterable[str],
    password: str | None = None,
    email: str = "",
    groups: Iterable[str] = (),
) -> Account:
    """Adds a person. Without a password, the person can sign in only through single sign-on."""
    person = Account(username=name)
    person.set_password(None if password is None else validation.validate_new_password(person, password))
    with managing(by):
        person.email = validation.validate_email(person, email)
        _add(by, person, roles, groups)
    return person


def add_agent(
    by: Manager, name: str, owner: Account, roles: Iterable[str] = (Role.AUTHOR,), groups: Iterable[str] = ()
) -> tuple[Account, str]:
    """Adds an agent, and returns it with its first token."""
    with managing(by, owner):
        if owner.is_agent or not owner.is_active:
            message = f"{owner.username} is {'an agent' if owner.is_agent else 'deactivated'}, and can't own an agent."
            raise Refusal("invalid_request", message, "Name an active person as the owner.")
        agent = Account(username=name, owner=owner)
        agent.set_unusable_password()
        _add(by, agent, roles, groups)
        return agent, tokens.issue(by, agent)


def _add(by: Manager, account: Account, roles: Iterable[str], groups: Iterable[str]) -> None:
    validation.validate_name(account, account.username)
    account.roles = validation.validate_roles(account, roles)
    account.assigned_groups = validation.validate_groups(groups)
    account.save()
    member = f"; in {', '.join(account.assigned_groups)}" if account.assigned_groups else ""
    owned = f"; an agent of {account.owner.username}" if account.owner else ""
    record(by, account, "added", f"as {', '.join(account.roles)}{member}{owned}")


def set_roles(by: Manager, account: Account, roles: Iterable[str]) -> None:
    with managing(by, account):
        before, after = account.roles, validation.validate_roles(account, roles)
        if Role.ADMIN not in after:
            _refuse_last_admin(account)
        _change(by, account, "roles set", _from_to(before, after), roles=after)


def set_groups(by: Manager, account: Account, groups: Iterable[str]) -> None:
    """Replaces the groups that an admin gave the account. Those of the identity provider stay."""
    with managing(by, account):
        after = validation.validate_groups(groups)
        _change(by, account, "groups set", _from_to(account.assigned_groups, after), assigned_groups=after)


def set_claimed_groups(by: Manager, person: Account, groups: Iterable[str]) -> None:
    """Replaces the groups that the person has from the identity provider, and records it if they differ."""
    after = sorted(set(groups))
    with managing(by, person):
        if after != person.claimed_groups:
            _change(by, person, "provider's groups set", _from_to(person.claimed_groups, after), claimed_groups=after)


def _from_to(before: list[str], after: list[str]) -> str:
    return f"from {', '.join(before) or 'none'} to {', '.join(after) or 'none'}"


def rename(by: Manager, account: Account, name: str) -> None:
    with managing(by, account):
        _change(by, account, "renamed", f"from {account.username}", username=validation.validate_name(account, name))


def set_email(by: Manager, person: Account, email: str) -> None:
    """Sets the address and unlinks single sign-on, so that the new address decides which identity is linked next."""
    with managing(by, person):
        validation.require_person(person)
        email = validation.validate_email(person, email)
        _change(by, person, "email set", f"to {email or 'none'}", email=email)
        _unlink(by, person)


def unlink(by: Manager, person: Account) -> None:
    """Removes the person's identity at the provider and signs them out, or withdraws their invitation."""
    with managing(by, person):
        if not _unlink(by, person):
            message = f"{person.username} has no linked identity and no invitation."
            raise Refusal("already_done", message, "Nothing more is needed.")


def _unlink(by: Manager, person: Account) -> bool:
    unlinked, _ = SocialAccount.objects.filter(user=person).delete()
    if unlinked:
        person.end_sessions()
        set_claimed_groups(by, person, ())
        record(by, person, "single sign-on unlinked")
    return _withdraw_invitation(by, person) or bool(unlinked)


def _withdraw_invitation(by: Manager, person: Account) -> bool:
    withdrawn, _ = Invitation.objects.filter(person=person).delete()
    if withdrawn:
        record(by, person, "invitation withdrawn")
    return bool(withdrawn)


def deactivate(by: Manager, account: Account) -> None:
    """Shuts out the account and the agents that it owns, from their next request."""
    with managing(by, account):
        if not account.is_active:
            raise Refusal("already_done", f"{account.username} is already deactivated.", "Nothing more is needed.")
        _refuse_last_admin(account)
        _withdraw_invitation(by, account)
        _change(by, account, "deactivated", is_active=False)


def reactivate(by: Manager, account: Account) -> None:
    """Lets the account back in. A person must sign in again; agents' tokens work as before."""
    with managing(by, account):
        if account.is_active:
            raise Refusal("already_done", f"{account.username} is already active.", "Nothing more is needed.")
        account.end_sessions()
        _change(by, account, "reactivated", is_active=True)


def set_password(by: Manager, person: Account, password: str) -> None:
    """Sets the password, signs the person out everywhere, and lifts a lock-out."""
    hashed = make_password(validation.validate_new_password(person, password))  # slow, so not while others wait
    with managing(by, person):
        validation.require_person(person)
        _change(by, person, "password set", password=hashed)
    lift_lockout(person)


def remove_second_factors(by: Manager, person: Account) -> None:
    """Removes the person's authenticator and recovery codes, and signs them out everywhere."""
    with managing(by, person):
        removed, _ = Authenticator.objects.filter(user=person).delete()
        if not removed:
            raise Refusal("already_done", f"{person.username} has no second factor.", "Nothing more is needed.")
        person.end_sessions()
        record(by, person, "second factors removed")


def _change(by: Manager, account: Account, action: str, detail: str = "", **fields: object) -> None:
    Account.objects.filter(pk=account.pk).update(**fields)
    account.refresh_from_db()
    record(by, account, action, detail)


def _refuse_last_admin(account: Account) -> None:
    if admins() == [account]:
        raise Refusal("last_admin", f"{account.username} is the only admin.", "Make someone else an admin first.")
