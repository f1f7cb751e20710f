"""People and agents, for admins. The rules and the record of changes are in `accounts`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from django.contrib.auth import update_session_auth_hash
from django.db.models import QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from plangate.accounts import changes, invitations, services, tokens
from plangate.accounts.models import AGENT_ROLES, Account, Role
from plangate.accounts.permissions import Action, allows, require
from plangate.accounts.sign_in import credentials_of
from plangate.accounts.single_sign_on import identity_provider, required_provider
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.wording import counted
from plangate.console.submissions import Done, ensure_seen, number_in, page_with_forms
from plangate.console.views import Request, page, slice_of, version_of
from plangate.plans import lifecycle, quotas
from plangate.plans.policy import policy

_ROLES = {
    Role.AUTHOR: "writes plans, and runs them once they are approved",
    Role.APPROVER: "reads plans, and approves or rejects them",
    Role.AUDITOR: "reads everything, and exports evidence",
    Role.ADMIN: "edits any plan, answers for calls, and manages people",
}


def _roles(for_agent: bool) -> list[tuple[str, str]]:
    return [(role.value, may) for role, may in _ROLES.items() if role in AGENT_ROLES or not for_agent]


@page
def people(request: Request) -> HttpResponse:
    everyone, group = services.everyone(request.user), request.GET.get("group")
    found = slice_of(request, [each for each in everyone if group in each.groups] if group else everyone, 200)
    context = {"found": found, "may_manage": True, "group": group, "groups": _groups_of_policy(everyone)}
    return render(request, "people/people.html", context)


def _groups_of_policy(everyone: QuerySet[Account]) -> list[tuple[str, int, int | None]]:
    """Each group that a rule names, with its active members, and its approvers if a rule asks for their votes."""
    voting = {group for rule in policy().rules for group in rule.approvers}
    active = [account for account in everyone if not account.is_stopped] if policy().groups else []
    members = Counter(group for account in active for group in account.groups)
    approvers = Counter(group for account in active if allows(account, Action.DECIDE) for group in account.groups)
    return [(group, members[group], approvers[group] if group in voting else None) for group in policy().groups]


@page
def history(request: Request) -> HttpResponse:
    found, may_manage = slice_of(request, changes.history(request.user)), allows(request.user, Action.MANAGE_ACCOUNTS)
    return render(request, "people/history.html", {"found": found, "may_manage": may_manage})


def _add_page(request: Request, agent: bool) -> HttpResponse:
    context = {
        "agent": agent,
        "owners": services.everyone(request.user).filter(owner=None, is_active=True),
        "roles": _roles(agent),
        "chosen": request.typed.getlist("roles") if request.typed else [Role.AUTHOR],
        "typed_groups": request.typed.get("groups", ""),
        "policy_groups": policy().groups,
    }
    return render(request, "people/add.html", context)


def _add(request: Request, agent: bool) -> Done | HttpResponse:
    admin, form = request.user, request.typed
    require(admin, Action.MANAGE_ACCOUNTS)
    name, roles, groups = form.get("name", "").strip(), form.getlist("roles"), _names(form.get("groups", ""))
    if agent:
        added, token = services.add_agent(admin, name, services.named(form.get("owner", "")), roles, groups)
        return _account_page(request, added.pk, token=token)
    added = services.add_person(admin, name, roles, _chosen_password(form), form.get("email", "").strip(), groups)
    return Done(f"Added {added.username}.", reverse("account", args=[added.pk]))


def _names(text: str) -> set[str]:
    return {name.strip() for name in text.split(",")} - {""}


def _chosen_password(form: QueryDict) -> str | None:
    """The typed password, or None if No password is ticked. An empty field won't do, since Back empties it too."""
    password, wants_none = form.get("password", ""), "single_sign_on_only" in form
    if bool(password) == wants_none:
        message = "A password is typed, and No password is ticked." if password else "The password is empty."
        raise Refusal("invalid_request", message, "Either type a password, or tick No password.")
    return password or None


add = page_with_forms(_add_page, {"add": _add})


def _subject(request: Request, account_id: int) -> Account:
    return get_object_or_404(services.everyone(request.user), pk=account_id)


class Version(NamedTuple):
    """The part of an account that one form depends on. A change to another part is no conflict."""

    value: str
    subject: str


def _versions(account: Account) -> dict[str, Version]:
    name, has = account.username, credentials_of(account)
    link = has.identity and has.identity.pk, has.invitation and has.invitation.sha256
    switches = account.changes.filter(action__in=("deactivated", "reactivated"))
    return {
        "roles": Version(",".join(account.roles), f"The roles of {name}"),
        "groups": Version(",".join(account.assigned_groups), f"The groups of {name}"),
        "name": Version(name, "The name of this account"),
        "email": Version(version_of(account.email, link), f"The address or the single sign-on of {name}"),
        "password": Version(version_of(account.password), f"The password of {name}"),
        "factors": Version(version_of([factor.pk for factor in has.factors]), f"The second factors of {name}"),
        "link": Version(version_of(link), f"The single sign-on of {name}"),
        "active": Version(str(switches.count()), f"Whether {name} is active"),
        "tokens": Version(str(account.tokens.count()), f"The tokens of {name}"),
    }


def _account_page(request: Request, account_id: int, **shown_once: str) -> HttpResponse:
    subject, form = _subject(request, account_id), request.typed
    context: dict[str, Any] = {
        "subject": subject,
        "versions": _versions(subject),
        "has": credentials_of(subject),
        "provider": identity_provider(),
        "roles": _roles(subject.is_agent),
        "chosen": _as_edited(form, "roles", subject.roles, set(form.getlist("roles"))),
        "typed_groups": ", ".join(_as_edited(form, "groups", subject.assigned_groups, _names(form.get("groups", "")))),
        "policy_groups": policy().groups,
        "agents": subject.agents.order_by("username"),
        "tokens": subject.tokens.order_by("-pk"),
        "waiting": quotas.waiting_plans(subject.pk).count(),
        "found": slice_of(request, changes.history(request.user).filter(account=subject), 20),
    }
    return render(request, "people/account.html", context | shown_once)


def _as_edited(form: QueryDict, action: str, now: list[str], sent: set[str]) -> list[str]:
    """After a refusal, the reader's own changes are laid over the roles or groups as they are now, not as they were."""
    if form.get("do") != action:
        return now
    seen = _names(form.get("seen", ""))
    return sorted((set(now) - (seen - sent)) | (sent - seen))


@contextmanager
def _changing(request: Request, account_id: int, part: str) -> Iterator[Account]:
    """Gives the account, and keeps other admins out. Refuses if that part of it is not as the page showed it."""
    subject = _subject(request, account_id)
    with _staying_signed_in(request, subject), changes.managing(request.user, subject):
        ensure_seen(request, *_versions(subject)[part])
        yield subject


@contextmanager
def _staying_signed_in(request: Request, subject: Account) -> Iterator[None]:
    """An admin who ends their own sessions keeps the one in which they do it."""
    before = request.user.get_session_auth_hash()
    yield
    if subject == request.user and subject.get_session_auth_hash() != before:
        update_session_auth_hash(request, subject)


def _set_roles(request: Request, account_id: int) -> Done:
    with _changing(request, account_id, "roles") as subject:
        services.set_roles(request.user, subject, request.typed.getlist("roles"))
    is_still_admin = subject != request.user or allows(subject, Action.MANAGE_ACCOUNTS)
    return Done(f"{subject.username} is now {', '.join(subject.roles)}.", "" if is_still_admin else reverse("inbox"))


def _set_groups(request: Request, account_id: int) -> Done:
    with _changing(request, account_id, "groups") as subject:
        services.set_groups(request.user, subject, _names(request.typed.get("groups", "")))
    return Done(f"{subject.username} is now in {', '.join(subject.group_names) or 'no group'}.")


def _rename(request: Request, account_id: int) -> Done:
    with _changing(request, account_id, "name") as subject:
        services.rename(request.user, subject, request.typed.get("name", "").strip())
    return Done(f"Renamed to {subject.username}.")


def _set_email(request: Request, account_id: int) -> Done:
    with _changing(request, account_id, "email") as person:
        services.set_email(request.user, person, request.typed.get("email", "").strip())
    return Done("Saved the address.")


def _set_password(request: Request, account_id: int) -> Done:
    person = _subject(request, account_id)
    # Not under the lock, because hashing is slow, and on SQLite every run would wait for it.
    ensure_seen(request, *_versions(person)["password"])
    with _staying_signed_in(request, person):
        services.set_password(request.user, person, request.typed.get("password", ""))
    return Done(f"Set the password of {person.username}.")


def _apply(
    part: str, change: Callable[[Account, Account], None], message: str, request: Request, account_id: int
) -> Done:
    """Makes a change whose button needs no field. `message` has a place for the account's name."""
    with _changing(request, account_id, part) as subject:
        change(request.user, subject)
    return Done(message.format(subject.username))


def _invite(request: Request, account_id: int) -> HttpResponse:
    with _changing(request, account_id, "link") as person:
        required_provider()
        path = invitations.invite(request.user, person)
    link = request.build_absolute_uri(environment().public_url + path)
    return _account_page(request, account_id, invitation=link)


def _issue_token(request: Request, account_id: int) -> HttpResponse:
    with _changing(request, account_id, "tokens") as agent:
        token = tokens.issue(request.user, agent)
    return _account_page(request, account_id, token=token)


def _revoke_token(request: Request, account_id: int) -> Done:
    token = get_object_or_404(_subject(request, account_id).tokens, pk=number_in(request.typed, "token"))
    tokens.revoke(request.user, token)
    return Done(f"Revoked the token ending in {token.hint}.")


def _withdraw_plans(request: Request, account_id: int) -> Done:
    """Takes plans that were frozen after the page was shown too, or an agent that keeps freezing could prevent it."""
    name = _subject(request, account_id).username
    count = lifecycle.withdraw_waiting(request.user, name)
    return Done(f"Withdrew {counted(count, 'waiting plan')} of {name}.")


account = page_with_forms(
    _account_page,
    {
        "roles": _set_roles,
        "groups": _set_groups,
        "rename": _rename,
        "email": _set_email,
        "password": _set_password,
        "factors": partial(_apply, "factors", services.remove_second_factors, "Removed the second factors of {}."),
        "invite": _invite,
        "unlink": partial(_apply, "link", services.unlink, "{} now has no linked identity and no invitation."),
        "deactivate": partial(_apply, "active", services.deactivate, "Deactivated {}."),
        "reactivate": partial(_apply, "active", services.reactivate, "Reactivated {}."),
        "issue": _issue_token,
        "revoke": _revoke_token,
        "withdraw": _withdraw_plans,
    },
)
