"""Checks a run's input against the calls that get it unchanged, before the run starts.

A plan runs only once, so a typing mistake should be refused while it can still be corrected. A value that the plan
computes from the input is checked only when its call is reached.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.checks.arguments import invalid_arguments
from plangate.plans.core.expressions.syntax import parse
from plangate.plans.core.nodes import ITEM, ITEMS, Call, Conditional, Entry, FieldPath, Transform
from plangate.plans.core.values import Value


class InputLimits:
    """The limits that guards, tool schemas and `max_items` put on the input of a plan with no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._entry = analysis, analysis.graph.entry
        self._fields_read: dict[str, set[str]] = {}
        """By node: the input fields on which its value depends, also through calls."""
        self._passed: dict[str, dict[FieldPath, set[str]]] = defaultdict(dict)
        """By call, and by its argument or list: the input fields that it is given unchanged."""
        copies = {self._entry}  # the nodes whose values are only parts of the input
        for name in analysis.routes.order:
            node, values = analysis.nodes[name], analysis.parsed.values[name]
            self._fields_read[name] = self._fields_in(values.values())
            if isinstance(node, Transform) and _only_copies(values["value",], copies):
                copies.add(name)
            # With an `error` edge, the plan has its own answer to a value that does not fit.
            elif isinstance(node, Call) and "error" not in analysis.routes.targets[name]:
                self._record_passed_fields(name, values, copies)

    def _record_passed_fields(self, call: str, values: dict[FieldPath, Value | None], copies: set[str]) -> None:
        items = values.get(ITEMS)
        if items:
            copies = copies | {ITEM} if _only_copies(items, copies) else copies - {ITEM}
        for place, value in values.items():
            if value and _only_copies(value, copies):
                reads_item = items and ITEM in value.references
                if fields := self._fields_in([value, items] if reads_item else [value]):
                    self._passed[call][place] = fields

    def _fields_in(self, values: Iterable[Value | None]) -> set[str]:
        entry = self._analysis.nodes[self._entry]
        assert isinstance(entry, Entry)
        fields: set[str] = set()
        for value in filter(None, values):
            for name, key in value.paths:
                if name == self._entry:
                    fields.update(entry.fields if key is None else [key])
                else:
                    fields.update(self._fields_read.get(name, ()))
        return fields

    def guards_on(self, field: str) -> Iterator[tuple[str, Json]]:
        """Each call that takes this field as a whole argument, with its guard on that argument."""
        spellings = [{"$expr": f"{self._entry}.{field}"}, *({"$expr": f"{self._entry}[{q}{field}{q}]"} for q in "'\"")]
        for name in self._passed:
            call = self._analysis.nodes[name]
            assert isinstance(call, Call)
            yield from (
                (name, guard) for argument, guard in call.guards.items() if call.args.get(argument) in spellings
            )

    def problems(self, given: JsonObject) -> dict[str, str]:
        """By field, the first call that would refuse its value. `given` may lack fields that are decided later."""
        if not (self._passed and given):
            return {}
        known = self._analysis.with_input(given)
        rejections = list(self._rejections(known))
        if not rejections:
            return {}
        exempt = self._exempt_fields(known, set(given), refusing={call for call, _, _ in rejections})
        found: dict[str, str] = {}
        for call, fields, problem in rejections:
            if call in exempt and not fields & exempt[call]:
                found.setdefault(min(fields & given.keys()), problem)
        return found

    def _rejections(self, known: Analysis) -> Iterator[tuple[str, set[str], str]]:
        """Each call that would refuse the known input, with the fields at fault and the reason."""
        for name, passed in self._passed.items():
            call, lists = known.nodes[name], known.items(name).values
            assert isinstance(call, Call)
            if call.for_each and ITEMS in passed and lists:
                most = call.for_each.max_items
                if not isinstance(lists[0], list) or len(lists[0]) > most:
                    yield name, passed[ITEMS], f"{quoted(name)} takes a list of at most {most:,} items"
        for issue in invalid_arguments(known):
            passed = self._passed.get(issue.node or "", {})
            fields = passed.get(tuple(issue.within[:2])) or passed.get(("args",))
            # With an empty list, a loop never works out its arguments.
            if issue.node and fields and known.items(issue.node).values != ([],):
                yield issue.node, fields, issue.message[0].lower() + issue.message[1:].removesuffix(".")

    def _exempt_fields(self, known: Analysis, given: set[str], refusing: set[str]) -> dict[str, set[str]]:
        """For each node that this input leads to, the fields not to blame there, as they may be for another route.

        That is so where an undecided condition on the way reads the field, or can lead to a call that accepts it.
        """
        routes, accepted = known.routes, self._fields_accepted(refusing)
        arrived: dict[str, list[set[str]]] = {self._entry: [set()]}
        exempt = {}
        for name in routes.order:
            if name not in arrived or (routes.is_join(name) and len(arrived[name]) < len(routes.arrivals[name])):
                continue
            exempt[name] = fields = set[str]().union(*arrived[name])
            handles = routes.targets[name]
            chooses = isinstance(known.nodes[name], Conditional) or "error" in handles
            decided = known.fixed_handle(name) if chooses else "ok"
            if not (decided or self._fields_read[name] <= given):
                continue  # The start will have the fields that decide it.
            passed_on: dict[str, set[str]] = {}
            for handle in handles.keys() & {decided} if decided else handles.keys() - {"error"}:
                others = (accepted[target] for other in handles if other != handle for target in handles[other])
                reasons = fields if decided else fields.union(self._fields_read[name], *others)
                passed_on |= dict.fromkeys(handles[handle], reasons)
            for target, reasons in passed_on.items():
                arrived.setdefault(target, []).append(reasons)
        return exempt

    def _fields_accepted(self, refusing: set[str]) -> dict[str, set[str]]:
        """By node: the fields that calls read from there on, short of the calls that refuse this input."""
        routes, accepted = self._analysis.routes, defaultdict[str, set[str]](set)
        for name in reversed(routes.order):
            if name not in refusing:
                own = self._fields_read[name] if isinstance(self._analysis.nodes[name], Call) else set()
                accepted[name] = own.union(*(accepted[edge.target] for edge in routes.graph.outgoing[name]))
        return accepted


def _only_copies(value: Value | None, copies: set[str]) -> bool:
    """Whether each expression in the value only picks a part of one of these nodes, as `start.order.cents` does."""
    if not value or not value.references <= copies:
        return False
    return all(_is_path(parse(expression.text)) for _, expression in value.expressions)


def _is_path(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
        node = node.value
    return isinstance(node, ast.Name)
