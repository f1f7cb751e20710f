"""Makes a draft routine of plans that have one shape, which means that only their constant arguments differ."""

import keyword
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from plangate.common.jsontext import Json, JsonObject, decode, encode, encode_sorted
from plangate.plans.core.amounts import add_up
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import Document, Routine
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.core.graph import Graph
from plangate.plans.core.totals import plan_totals


def shape_of(document: Document) -> bytes:
    """Equal for plans that differ only in their words, their guards and their calls' constant arguments."""
    nodes = {
        name: {field: part for field, part in node.items() if field not in ("label", "guards")}
        for name, node in document.nodes.items()
    }
    for name, argument in _constants(document):
        nodes[name]["args"] = nodes[name]["args"] | {argument: None}
    return encode_sorted([nodes, sorted((edge.source, edge.handle, edge.target) for edge in document.edges)])


def _constants(document: Document) -> Iterator[tuple[str, str]]:
    """Each call and argument that holds no expression."""
    for name, _, node in named_tools(document):
        for argument, value in node.get("args", {}).items():
            if b'"$expr"' not in encode({argument: value}):
                yield name, argument


def draft_routine(plans: Sequence[tuple[date, Frozen]], days: int) -> Document:
    """A routine that would have covered these plans, given with the days on which they were approved.

    Each constant that varied becomes an input field, bounded by the values that it had. The limits are those of the
    busiest day.
    """
    model = plans[0][1]
    nodes: JsonObject = decode(encode(model.document.nodes))
    entry = Graph(model.document).entry
    fields, field_for = nodes[entry].setdefault("fields", {}), dict[bytes, str]()
    for name, argument in _constants(model.document):
        values = [frozen.document.nodes[name]["args"][argument] for _, frozen in plans]
        if len(set(map(encode_sorted, values))) == 1:
            continue
        # Arguments that always had the same value, such as an order's id, share a field.
        if not (field := field_for.get(encode_sorted(values))):
            field = field_for[encode_sorted(values)] = _free_name(argument, fields)
            fields[field] = _schema_for(values)
        nodes[name]["args"][argument] = {"$expr": f"{entry}.{field}"}
        if model.tools[nodes[name]["tool"]].has_effect:
            nodes[name].setdefault("guards", {})[argument] = fields[field]
    for node in nodes.values():
        node.pop("label", None)  # It speaks of one case.
    tools = ", ".join(sorted(name for name, tool in model.tools.items() if tool.has_effect) or model.tools)
    terms = Routine(days, max(Counter(day for day, _ in plans).values()), _busiest_amounts(plans))
    return replace(model.document, title=f"Routine: {tools}", goal="", nodes=nodes, routine=terms)


def _free_name(argument: str, fields: JsonObject) -> str:
    name = argument if re.fullmatch(r"[a-z]\w*", argument, re.ASCII) and not keyword.iskeyword(argument) else "value"
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(fields) + 2))) if each not in fields)


def _schema_for(values: list[Json]) -> JsonObject:
    types, distinct = set(map(type, values)), list({encode_sorted(value): value for value in values}.values())
    if types <= {int, float}:
        return {"type": "number" if float in types else "integer", "minimum": min(values), "maximum": max(values)}
    if types == {str} and len(distinct) > len(values) / 2:
        return {"type": "string", "maxLength": max(map(len, values))}
    return {"enum": distinct}


def _busiest_amounts(plans: Sequence[tuple[date, Frozen]]) -> dict[str, int | float]:
    """By unit, the highest total of one day. Empty where a budget could not cover every call."""
    daily: defaultdict[str, defaultdict[date, list[Decimal]]] = defaultdict(lambda: defaultdict(list))
    for day, frozen in plans:
        totals = plan_totals(Analysis.of(frozen))
        counted = (totals.by_node[node] for node, tool in totals.tools.items() if tool.unit or tool.has_effect)
        if not add_up(counted).is_finite():
            return {}
        for unit, amount in totals.by_unit.items():
            daily[unit][day].append(amount)
    return {unit: math.ceil(max(map(add_up, days.values()))) for unit, days in daily.items()}
