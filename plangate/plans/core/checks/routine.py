"""Checks that the daily budget (`amount_per_day`) of a routine, a plan approved for many runs, covers all its calls."""

from collections.abc import Iterator

from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.issues import Issue, advisory, blocking
from plangate.plans.core.totals import plan_totals


def unbounded_amounts(plan: Analysis) -> Iterator[Issue]:
    if not (plan.document.routine and (units := plan.document.routine.amount_per_day)):
        return
    totals = plan_totals(plan)
    for node, tool in totals.tools.items():
        call = f"{quoted(node)} calls {quoted(tool.name)}"
        if tool.unit in units and not totals.by_node[node].is_finite():
            message = f"{call} with an amount that has no bound, so `amount_per_day` can't limit it."
            fix = f"Its amount is {quoted(tool.amount or '')}. Guard those arguments with a `minimum` and a `maximum`."
        elif tool.unit in units or not tool.has_effect:
            continue
        elif tool.unit:
            message = f"{call}, which counts {quoted(tool.unit)}, and `amount_per_day` has no limit for that."
            fix = f"Add {quoted(tool.unit)} to `amount_per_day`."
        else:
            message = f"{call}, which has no amount, so `amount_per_day` can't limit it."
            fix = "Ask the operator to give the tool an `amount`, or leave `amount_per_day` out."
        yield blocking("unbounded_amount", message, fix, node)
    counted = sorted({tool.unit for tool in totals.tools.values() if tool.unit})
    for unit in sorted(units.keys() - counted):
        message = f"No call of this routine counts {quoted(unit)}, so that limit holds nothing back."
        others = f"Its calls count {listed(counted)}. " if counted else ""
        fix = f"{nearest(unit, counted) or others}Correct the unit, or remove it."
        yield advisory("unknown_unit", message, fix).at("routine", "amount_per_day", unit)
