"""People and agents, for admins. The rules and the record of changes are in `accounts`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render

from plangate.accounts import changes, services, tokens
from plangate.accounts.models import AGENT_ROLES, Account, Role
from plangate.common.errors import Refusal
from plangate.console.views import Request, form_page, page, slice_of

_ROLES = {
    Role.AUTHOR: "writes plans, and runs them once they are approved",
    Role.APPROVER: "reads every plan, and approves or rejects",
    Role.AUDITOR: "reads everything, and exports evidence",
    Role.ADMIN: "edits any plan, answers for calls, and manages people",
}


def _roles(for_agent: bool) -> list[tuple[str, str]]:
    return [(role.value, may) for role, may in _ROLES.items() if role in AGENT_ROLES or not for_agent]


@page
def people(request: Request) -> HttpResponse:
    return render(request, "people/people.html", {"found": slice_of(request, services.everyone(request.user), 200)})


@page
def history(request: Request) -> HttpResponse:
    return render(request, "people/history.html", {"found": slice_of(request, changes.history(request.user))})


@form_page
def add(request: Request, agent: bool) -> HttpResponse:
    admin, form, refusal = request.user, request.POST, None
    owners = services.everyone(admin).filter(owner=None, is_active=True)
    chosen = form.getlist("roles") if form else [Role.AUTHOR]
    if request.method == "POST":
        name = form.get("name", "").strip()
        try:
            if agent:
                added, token = services.add_agent(admin, name, services.named(form.get("owner", "")), chosen)
                return _account_page(request, added, token=token)
            added = services.add_person(admin, name, chosen, form.get("password") or None, form.get("email", ""))
        except Refusal as refused:
            refusal = refused
        else:
            messages.success(request, f"Added {added.username}.")
            return redirect("people")
    context = {"agent": agent, "owners": owners, "roles": _roles(agent), "chosen": chosen, "refusal": refusal}
    return render(request, "people/add.html", context, status=refusal.status if refusal else 200)


@form_page
def account(request: Request, account_id: int) -> HttpResponse:
    subject = get_object_or_404(services.everyone(request.user), pk=account_id)
    if request.method != "POST":
        return _account_page(request, subject)
    try:
        if request.POST.get("do") == "issue":
            return _account_page(request, subject, token=_issue_once(request.user, subject, request.POST))
        _change(request.user, subject, request.POST)
    except Refusal as refusal:
        return _account_page(request, subject, refusal.status, refusal=refusal)
    if subject == request.user:
        update_session_auth_hash(request, subject)
    messages.success(request, "Saved.")
    still_admin = subject != request.user or subject.has_role(Role.ADMIN)
    return redirect("account", subject.pk) if still_admin else redirect("inbox")


def _issue_once(admin: Account, agent: Account, form: QueryDict) -> str:
    """The page that shows a token answers a POST, so reloading it sends the form again."""
    with changes.managing(admin, agent):
        if form.get("tokens") != str(agent.tokens.count()):
            fix = "If you missed it, revoke it and issue another."
            raise Refusal("already_done", "A token was issued since that page was loaded.", fix)
        return tokens.issue(admin, agent)


def _change(admin: Account, subject: Account, form: QueryDict) -> None:
    value = form.get("value", "")
    edits: dict[str, Callable[[], None]] = {
        "roles": lambda: services.set_roles(admin, subject, form.getlist("roles")),
        "rename": lambda: services.rename(admin, subject, value.strip()),
        "email": lambda: services.set_email(admin, subject, value.strip()),
        "password": lambda: services.set_password(admin, subject, value),
        "factors": lambda: services.remove_second_factors(admin, subject),
        "deactivate": lambda: services.deactivate(admin, subject),
        "reactivate": lambda: services.reactivate(admin, subject),
    }
    for token in subject.tokens.all():
        edits[f"revoke-{token.pk}"] = partial(tokens.revoke, admin, token)
    if not (edit := edits.get(form.get("do", ""))):
        raise Refusal("invalid_request", "The form asks for no known change.", "Use the buttons on this page.")
    edit()


def _account_page(request: Request, subject: Account, status: int = 200, **extra: Any) -> HttpResponse:
    context = {
        "subject": subject,
        "roles": _roles(subject.is_agent),
        "chosen": subject.roles,
        "tokens": subject.tokens.order_by("-pk"),
        "found": slice_of(request, changes.history(request.user).filter(account=subject), 20),
    }
    return render(request, "people/account.html", context | extra, status=status)
