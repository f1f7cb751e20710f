"""Records which groups' approvers may read a family (a plan and its clones). `access` enforces that.

A rule with `approvers` restricts a family permanently once it has applied to any revision. Where a plan's total is not
yet known, a rule with a threshold (`above`) restricts it provisionally, until the total is known.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q

from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans.content import Content, content_of
from plangate.plans.core.frozen import named_tools
from plangate.plans.log import locked
from plangate.plans.models import Plan, PreviewState, Restriction, State, ToolUse
from plangate.plans.policy import Amounts, Rule, policy
from plangate.plans.totals import Estimate, estimate_draft, read_totals, store_totals


class Audience(NamedTuple):
    """The groups that one revision restricts its family to."""

    permanent: frozenset[str] = frozenset()
    provisional: frozenset[str] = frozenset()
    totals: Amounts = {}
    """The totals that this rests on, if a rule asked for them."""


def audience_of(content: Content, known: Estimate | None = None) -> Audience:
    """The groups that this content restricts its family to. It is slow unless its totals are `known`."""
    if not (rules := [rule for rule in policy().rules if rule.approvers]):
        return Audience(totals=known.totals if known else {})
    # By name, so that it also covers a draft whose tool is misspelled, unavailable or not allowed.
    names, tools = {name for _, name, _ in named_tools(content.document)}, content.frozen.tools
    permanent: set[str] = set()
    provisional: set[str] = set()
    for rule in rules:
        if not (named := [name for name in names if rule.matches(name)]):
            continue
        if rule.above is None:
            permanent.update(rule.approvers)
        elif any(name not in tools for name in named):
            provisional.update(rule.approvers)
        else:
            known = known or estimate_draft(content)
            if any(rule.holds_for(tools[name], known.totals) for name in named):
                (permanent if known.is_final else provisional).update(rule.approvers)
    return Audience(frozenset(permanent), frozenset(provisional), known.totals if known else {})


def restrict(plan: Plan, audience: Audience) -> None:
    """Stores the audience of the plan's newest revision, in the transaction that makes that revision."""
    store_totals(plan, audience.totals)
    if not policy().rules:
        return
    Restriction.objects.filter(family=plan.family, until_known=plan.pk).delete()
    _add(Restriction(family=plan.family, group=group, until_known=plan.pk) for group in audience.provisional)
    restrict_permanently(plan, audience.permanent)


def restrict_permanently(plan: Plan, groups: Iterable[str]) -> None:
    _add(Restriction(family=plan.family, group=group) for group in groups)


def _add(restrictions: Iterable[Restriction]) -> None:
    # In one order, so that two transactions never wait for each other's rows.
    ordered = sorted(restrictions, key=lambda each: (each.family, each.group))
    Restriction.objects.bulk_create(ordered, batch_size=5000, ignore_conflicts=True)


def restrict_stored_plans() -> None:
    """For start-up: applies the rules to the plans that were stored before them."""
    rules = [rule for rule in policy().rules if rule.approvers]
    used = ToolUse.names() if rules else []
    for rule in rules:
        if tools := [tool for tool in used if rule.matches(tool)]:
            _restrict_stored_plans(rule, tools)


def _restrict_stored_plans(rule: Rule, tools: list[str]) -> None:
    of_the_plan = Restriction.objects.filter(family=OuterRef("family"), until_known__in=["", OuterRef("pk")])
    is_done = Q(*(Exists(of_the_plan.filter(group=group)) for group in rule.approvers))
    plans = Plan.objects.filter(~is_done, tool_uses__tool__in=tools)
    columns = plans.values_list("pk", "family", "state", "preview_state", "totals", "tool_uses__tool")
    restricted, drafts = set(), set()
    for plan_id, family, state, preview_state, totals, name in columns:
        if rule.above is None:
            restricted.add((family, ""))
        elif not _is_above(rule, name, read_totals(totals)):
            continue
        elif state == State.EDITABLE:
            drafts.add(plan_id)
        else:
            restricted.add((family, plan_id if preview_state == PreviewState.PENDING else ""))
    _add(
        Restriction(family=family, group=group, until_known=until_known)
        for family, until_known in restricted
        for group in rule.approvers
    )
    for plan_id in drafts:
        with suppress(Refusal):  # It has been erased meanwhile.
            _restrict_draft(Plan.objects.get(pk=plan_id))


def _is_above(rule: Rule, name: str, totals: Amounts) -> bool:
    if tool := catalog().tool(name):
        return rule.holds_for(tool.facts, totals)
    # Its server is down, and that must not restrict its plans permanently. Any of the plan's units may be the tool's.
    return not totals or max(totals.values()) > (rule.threshold or 0)


def _restrict_draft(plan: Plan) -> None:
    head, audience = plan.head, audience_of(content_of(plan))
    with locked(plan):
        if plan.head == head:
            restrict(plan, audience)
