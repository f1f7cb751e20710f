"""Says whose votes a waiting plan needs, and what its author has asked for lately."""

from typing import Any

from django import template

from plangate.plans import access
from plangate.plans.core.amounts import amount_words
from plangate.plans.models import Plan
from plangate.plans.policy import condition_of, demands_of, policy
from plangate.plans.selectors import frozen_facts
from plangate.plans.totals import totals_of
from plangate.plans.votes import Tally
from plangate.review.recent_totals import recent_totals

register = template.Library()


@register.inclusion_tag("plans/votes.html", takes_context=True)
def votes_needed(context: template.RequestContext, plan: Plan, tally: Tally) -> dict[str, Any]:
    tools, totals = frozen_facts(plan.digest).tools.values(), totals_of(plan)
    thresholds = {
        (tool.unit, rule.threshold, f"{condition_of(rule, tool.unit)} needs {demands_of(rule)}")
        for rule in policy().rules
        for tool in tools
        if tool.unit and rule.threshold is not None and rule.matches(tool.name) and demands_of(rule)
    }
    recent = recent_totals(context["user"], plan) if thresholds and not plan.is_routine else {}
    return {
        "plan": plan,
        "tally": tally,
        "is_plain": tally.needed == 1 and not any(each.groups for each in tally.missing.requirements),
        "recent": [
            {
                "amount": amount_words(total.amount, unit),
                "is_bounded": total.amount.is_finite(),
                "plans": total.plans,
                "passed": sorted(
                    words for of, most, words in thresholds if of == unit and totals[unit] <= most < total.amount
                ),
            }
            for unit, total in sorted(recent.items())
            if any(of == unit for of, _, _ in thresholds)
        ],
        "restricted_to": sorted(access.restricted_to(plan)) if policy().rules else [],
    }
