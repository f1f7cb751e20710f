"""Which plans an account can see, and what it may do with one. A plan that it can't see does not exist for it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Case, Exists, Func, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows, forbidden
from plangate.common.errors import Refusal
from plangate.common.rows import read_rows
from plangate.common.wording import quoted
from plangate.plans.models import Plan, Restriction, TombstoneText
from plangate.plans.selectors import erased

PLAN_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class _Reader(NamedTuple):
    """Everything about an account that decides which plans it sees. It is also the key of the compiled query."""

    id: int
    is_agent: bool
    reads_all: bool
    reads_unrestricted: bool
    reads_own: bool
    groups: frozenset[str]

    @classmethod
    def of(cls, account: Account) -> "_Reader":
        roles = allows(account, Action.READ_RESTRICTED), allows(account, Action.READ)
        return cls(account.pk, account.is_agent, *roles, allows(account, Action.READ, own_plan=True), account.groups)

    def plans(self) -> QuerySet[Plan]:
        """The visibility rule.

        An author sees their own plans, and those of the agents that they own. An approver also sees each family (a plan
        and its clones) that is unrestricted, or restricted to a group of theirs. Auditors and admins see everything.
        """
        if self.reads_all:
            return Plan.objects.all()
        if not self.reads_own:
            return Plan.objects.filter(author=None)  # matches nothing, and unlike none() it compiles to SQL
        if self.is_agent:
            return Plan.objects.filter(author=self.id)
        is_own = Q(author__in=Account.objects.filter(Q(pk=self.id) | Q(owner=self.id)))
        if not self.reads_unrestricted:
            return Plan.objects.filter(is_own)
        # An aggregate, which costs one search of the index. For EXISTS, PostgreSQL would read the whole table.
        is_theirs = Case(When(group__in=sorted(self.groups), then=1), default=0)
        restrictions = Restriction.objects.filter(family=OuterRef("family"))
        admitted = Subquery(restrictions.values(admitted=Func(is_theirs, function="MAX")))
        return Plan.objects.filter(Q(Exact(Coalesce(admitted, 1), 1)) | is_own)


@lru_cache(maxsize=1024)
def _sql_for_one_plan(reader: _Reader) -> tuple[str, tuple[Any, ...]]:
    """The reader's query, with a plan's id left as its last parameter.

    Nearly every request reads a plan, and building the query costs the ORM more than running it.
    """
    sql, parameters = reader.plans().filter(pk="id").query.sql_with_params()
    return sql, parameters[:-1]


def visible(account: Account) -> QuerySet[Plan]:
    """Every plan that the account may read."""
    return visible_or_erased(account).filter(is_erased=False)


def visible_or_erased(account: Account) -> QuerySet[Plan]:
    """The `visible` plans, and the erased ones that would be."""
    return _Reader.of(account).plans()


def of_visible_plans(account: Account) -> Q:
    """The condition, for rows such as runs, that their `plan` is one of the `visible` ones."""
    reader = _Reader.of(account)
    if reader.reads_all:
        return ~Q(Exists(TombstoneText.objects.filter(plan=OuterRef("plan"))))
    # An approver sees most plans, which are quickest tested one at a time. An author sees few, and they are listed.
    if reader.reads_unrestricted:
        return Q(Exists(visible(account).filter(pk=OuterRef("plan"))))
    return Q(plan__in=visible(account))


def restricted_to(plan: Plan) -> frozenset[str]:
    """The groups whose approvers read the plan's family. Empty if all approvers do."""
    return frozenset(Restriction.objects.filter(family=plan.family).values_list("group", flat=True))


def readers_among(approvers: Iterable[Account], plan: Plan) -> Iterator[Account]:
    """Those of the approvers for whom the plan is `visible`, with no query for each."""
    groups = restricted_to(plan)
    for person in approvers:
        is_let_in = not groups or groups & person.groups or allows(person, Action.READ_RESTRICTED)
        if is_let_in or person.pk in (plan.author_id, plan.author.owner_id):
            yield person


def readable(account: Account, plan_id: str) -> Plan:
    """The plan, if it is among the `visible` ones. Otherwise it is refused: as erased, or as if it did not exist."""
    if (plan := readable_or_erased(account, plan_id)).is_erased:
        raise erased(plan.pk)
    return plan


def readable_or_erased(account: Account, plan_id: str) -> Plan:
    sql, parameters = _sql_for_one_plan(_Reader.of(account))
    for plan in read_rows(Plan, sql, [*parameters, plan_id]) if PLAN_ID.fullmatch(plan_id) else ():
        return plan
    message = f"There is no plan {quoted(plan_id)} that you may read."
    raise Refusal("not_found", message, "Check the id against the list of plans.")


def may(account: Account, action: Action, plan: Plan) -> bool:
    """Whether the account may take this action on a plan that it can see."""
    return allows(account, action, own_plan=plan.author_id == account.pk)


def authorize(account: Account, action: Action, plan_id: str) -> Plan:
    """The plan, if the account can see it and may take this action on it. Refuses with `not_found` or `forbidden`."""
    plan = readable(account, plan_id)
    if not may(account, action, plan):
        raise forbidden(action, plan_id)
    return plan
