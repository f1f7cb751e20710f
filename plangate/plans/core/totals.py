"""Adds up the most that a plan can amount to: each call's amount, or its bound, times how often it may be made."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import JsonObject
from plangate.plans.core.amounts import LOSSLESS, UNBOUNDED, add_up
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis
from plangate.plans.core.bounds import CallBounds
from plangate.plans.core.document import Routine
from plangate.plans.core.nodes import Call
from plangate.plans.core.preview import Preview, ShownCall


@dataclass(frozen=True, slots=True)
class Totals:
    """The most that one run can amount to. An amount that has no bound is `UNBOUNDED`."""

    by_node: dict[str, Decimal]
    """For each `call` node that may make a call. It is `UNBOUNDED` where its tool has no amount."""
    tools: dict[str, ToolFacts]
    """The tool of each of those nodes."""

    @property
    def by_unit(self) -> dict[str, Decimal]:
        """Tools that have no amount play no part in it."""
        units = sorted({tool.unit for tool in self.tools.values() if tool.unit})
        return {
            unit: add_up(self.by_node[node] for node, tool in self.tools.items() if tool.unit == unit) for unit in units
        }


def plan_totals(plan: Analysis, given: JsonObject | None = None) -> Totals:
    """The totals before anything is looked up. `given` are input fields, which may decide amounts and branches."""
    plan = plan.with_input(given) if given else plan
    return _with_tools(plan, {node: _node_total(plan, node, call) for node, call in _calls_in_reach(plan)})


def preview_totals(plan: Analysis, preview: Preview) -> Totals:
    """The totals of the calls in this preview. A run asks a person before any other call, and counts it then."""
    shown: defaultdict[str, list[ShownCall]] = defaultdict(list)
    for entry in preview.calls:
        shown[entry.node].append(entry)
    by_node = {}
    for node, call in _calls_in_reach(plan):
        if call.tool in preview.ungated:  # The run looks it up afresh, and is not held to the preview.
            by_node[node] = _node_total(plan, node, call)
        elif node in shown:
            by_node[node] = _shown_total(plan, call, shown[node])
    return _with_tools(plan, by_node)


def totals_for_rules(plan: Analysis, totals: Totals) -> dict[str, Decimal]:
    """What a rule's `above` counts, in each unit of the plan's tools: one run, or a routine's worst day."""
    of_a_run = {tool.unit: Decimal(0) for tool in plan.facts.tools.values() if tool.unit} | totals.by_unit
    return worst_day(plan.document.routine, of_a_run) if plan.document.routine else of_a_run


def worst_day(routine: Routine, per_run: Mapping[str, Decimal]) -> dict[str, Decimal]:
    """The most that a routine's instances can amount to in 24 hours: every run at its bound, or else the budget."""
    return {
        unit: min(LOSSLESS.multiply(amount, routine.runs_per_day), routine.budget.get(unit, UNBOUNDED))
        for unit, amount in per_run.items()
    }


def _with_tools(plan: Analysis, by_node: dict[str, Decimal]) -> Totals:
    calls = {node: call for node, call in plan.nodes.items() if node in by_node and isinstance(call, Call)}
    return Totals(by_node, {node: plan.facts.tools[call.tool] for node, call in calls.items()})


def _calls_in_reach(plan: Analysis) -> Iterator[tuple[str, Call]]:
    """The `call` nodes, without those behind a branch that constants rule out."""
    reached = set(plan.routes.order[:1])
    for name in plan.routes.order:
        if name not in reached:
            continue
        node = plan.nodes.get(name)
        fixed = plan.fixed_handle(name) if node else None
        for handle, targets in plan.routes.targets[name].items():
            if fixed in (None, handle):
                reached.update(targets)
        if isinstance(node, Call) and node.tool in plan.facts.tools:
            yield name, node


def _node_total(plan: Analysis, node: str, call: Call) -> Decimal:
    tool, arguments, items = plan.facts.tools[call.tool], plan.arguments(node), plan.items(node)
    if not tool.amount:
        return UNBOUNDED
    bounds = CallBounds(plan, call, tool)
    later = {name for name, origin in arguments.items() if not origin.values}

    def amount(item: int) -> Decimal:
        known = {name: each.values[item * each.per_item] for name, each in arguments.items() if each.values}
        if ALL_ARGUMENTS not in known:
            return bounds.amount(known, later)
        return bounds.amount(known[ALL_ARGUMENTS], ()) if type(known[ALL_ARGUMENTS]) is dict else UNBOUNDED

    count = len(items.values[0]) if items.is_constant and type(items.values[0]) is list else bounds.most_items
    varies = any(origin.per_item for origin in arguments.values())
    once = add_up(map(amount, range(count))) if varies else _times(amount(0), count)
    return _times(once, plan.max_runs(node) * _most_polls(call))


def _shown_total(plan: Analysis, call: Call, entries: list[ShownCall]) -> Decimal:
    tool = plan.facts.tools[call.tool]
    if not tool.amount:
        return UNBOUNDED
    bounds = CallBounds(plan, call, tool)
    amounts = (
        _times(bounds.amount(entry.args, entry.later), entry.times * (bounds.most_items if entry.list_later else 1))
        for entry in entries
    )
    return _times(add_up(amounts), _most_polls(call))


def _most_polls(call: Call) -> int | Decimal:
    if not call.poll:
        return 1
    pauses = call.poll.max_seconds / call.poll.every
    return math.ceil(pauses) + 1 if math.isfinite(pauses) else UNBOUNDED


def _times(amount: Decimal, count: int | Decimal) -> Decimal:
    return LOSSLESS.multiply(amount, count) if amount and count else Decimal(0)
