"""Who may do what with a plan. One that an account may not read does not exist for it."""

import re

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account, Role
from plangate.common.errors import Refusal
from plangate.common.wording import quoted
from plangate.plans.models import Plan

PLAN_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def _reads_all(account: Account) -> bool:
    return account.has_role(Role.APPROVER, Role.AUDITOR, Role.ADMIN)


def visible(account: Account) -> QuerySet[Plan]:
    """An author reads their own plans, and those of the agents that they own."""
    if _reads_all(account):
        return Plan.objects.all()
    if not account.has_role(Role.AUTHOR):
        return Plan.objects.none()
    return Plan.objects.filter(author__in=Account.objects.filter(Q(pk=account.pk) | Q(owner=account)))


def readable(account: Account, plan_id: str) -> Plan:
    # Nearly every request comes through here, and building this query costs the ORM more than running it.
    found = Plan.objects.raw("SELECT * FROM plans_plan WHERE id = %s", [plan_id]) if PLAN_ID.fullmatch(plan_id) else ()
    for plan in found:
        if _reads_all(account) or may_write(account, plan) or visible(account).filter(pk=plan_id).exists():
            return plan
    message = f"There is no plan {quoted(plan_id)} that you may read."
    raise Refusal("not_found", message, "Check the id against the list of plans.")


def may_create(account: Account) -> bool:
    return account.has_role(Role.AUTHOR, Role.ADMIN)


def may_write(account: Account, plan: Plan) -> bool:
    """Edit, freeze and clone."""
    return account.has_role(Role.ADMIN) or (account.has_role(Role.AUTHOR) and plan.author_id == account.pk)


def may_decide(account: Account) -> bool:
    """Approve and reject. No agent may, whatever roles it was given."""
    return account.has_role(Role.APPROVER) and not account.is_agent


def may_export(account: Account) -> bool:
    return account.has_role(Role.AUDITOR)


def may_answer(account: Account) -> bool:
    """Say whether a call happened. No agent may."""
    return account.has_role(Role.ADMIN) and not account.is_agent


def may_control(account: Account, plan: Plan) -> bool:
    """Unfreeze, start, abort and resume."""
    return may_write(account, plan) or may_decide(account)


def writable(account: Account, plan_id: str) -> Plan:
    plan = readable(account, plan_id)
    if not may_write(account, plan):
        message = f"Only its author or an admin may edit, freeze or clone `{plan_id}`."
        raise Refusal("forbidden", message, "Ask one of them.")
    return plan


def controllable(account: Account, plan_id: str) -> Plan:
    plan = readable(account, plan_id)
    if not may_control(account, plan):
        message = f"Only its author, an approver or an admin may unfreeze, start, abort or resume `{plan_id}`."
        raise Refusal("forbidden", message, "Ask one of them.")
    return plan
