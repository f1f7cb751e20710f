"""What the operator has set up: the catalog, and how the workers are doing."""

from decimal import Decimal
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.calls.offered import clashes, name_clash
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.registry import catalog
from plangate.console.templatetags.console import preview_waiting, run_waiting, worker_banner
from plangate.console.views import Request, page, unchanged
from plangate.plans import access
from plangate.plans.policy import condition_of, demands_of, policy, users_of
from plangate.review.core.prose.parameters import parameters_of
from plangate.runs import selectors


@page
def tools(request: Request) -> HttpResponse:
    offered, reader = catalog(), request.user
    shown = [tool for tool in offered.tools() if _is_shown(reader, tool.facts.name)]
    rows = [
        {"tool": tool, "groups": parameters_of(tool.facts.args_schema), **_policy_for(reader, tool.facts)}
        for tool in shown
    ]
    facts = offered.facts()
    context = {
        "rows": rows,
        "clashes": [name_clash(names) for names in clashes(tool.facts.name for tool in shown)],
        "models": facts.models.values(),
        "ungated": facts.ungated,
        "unavailable": [
            (name, why)
            for name, why in sorted(facts.unavailable.items())
            if _is_shown(reader, name if "." in name else f"{name}.*")
        ],
    }
    return render(request, "catalog.html", context)


def _is_shown(reader: Account, tool: str) -> bool:
    """Besides its users, those see a tool who read its plans: its own approvers, auditors and admins."""
    if policy().may_use(reader.groups, tool) or allows(reader, Action.READ_RESTRICTED):
        return True
    rules = (rule for rule in policy().rules if rule.matches(tool))
    return allows(reader, Action.DECIDE) and any(reader.groups.intersection(rule.approvers) for rule in rules)


def _policy_for(reader: Account, tool: ToolFacts) -> dict[str, Any]:
    rules = [rule for rule in policy().rules if rule.matches(tool.name)]
    least = {tool.unit: Decimal(0)} if tool.unit else {}
    holding = policy().rules_for([tool], least)
    further = sorted((rule for rule in rules if rule not in holding), key=lambda rule: rule.above or 0)
    return {
        "users": users_of(rules),
        "may_use": policy().may_use(reader.groups, tool.name),
        "quorum": policy().votes_needed([tool], least),
        "is_confirmed": any(rule.confirm for rule in holding),
        "thresholds": [(condition_of(rule, tool.unit or ""), demands_of(rule)) for rule in further if demands_of(rule)],
    }


@page
def workers(request: Request) -> HttpResponse:
    """Answers the polls of the banner on every page, and of the note on a `run` or a `preview` that waits."""
    if plan_id := request.GET.get("run"):
        template, context = "runs/turn.html", run_waiting(selectors.readable_run(request.user, plan_id))
    elif plan_id := request.GET.get("preview"):
        template, context = "runs/turn.html", preview_waiting(access.readable(request.user, plan_id))
    else:
        template, context = "parts/workers.html", worker_banner()
    return unchanged() if context["state"] in request.GET else render(request, template, context)
