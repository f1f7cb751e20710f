"""Checks that expressions parse, and that the nodes they read have run by then."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from plangate.common.jsontext import place
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.expressions import Expression, InvalidExpression
from plangate.plans.core.expressions.syntax import look_alike_name
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.nodes import ITEM, POLL, RESULT, Entry, FieldPath


class _Reference(NamedTuple):
    """One name that an expression reads."""

    node: str
    path: FieldPath
    expression: Expression
    name: str

    def issue(self, code: str, what: str, fix: str) -> Issue:
        message = f"In {quoted(self.node)}, {place(self.path)} reads {what}."
        return blocking(code, message, fix, self.node).at(*self.path)


def invalid_expressions(plan: Analysis) -> Iterator[Issue]:
    for node, path, fault in chain(plan.parsed.expression_errors, _look_alikes(plan)):
        message = f"In {quoted(node)}, {place(path)} is not a valid expression: {fault.message}."
        yield blocking("invalid_expression", message, fault.fix, node).at(*path)


def _look_alikes(plan: Analysis) -> Iterator[tuple[str, FieldPath, InvalidExpression]]:
    """Finds names with look-alike letters. The compiler allows them, since plans frozen by 0.1.0 must still run."""
    for node, outer, inner, expression in _expressions(plan):
        if name := look_alike_name(expression.text):
            fault = InvalidExpression(f"{quoted(name)} is written with look-alike letters", 'Read it as `["…"]`.')
            yield node, (*outer, *inner), fault


def _expressions(plan: Analysis) -> Iterator[tuple[str, FieldPath, FieldPath, Expression]]:
    """Each valid expression, with its node, the place of its value in that node, and its own place in that value."""
    for node, values in plan.parsed.values.items():
        for outer, value in values.items():
            for inner, expression in value.expressions if value else ():
                yield node, outer, inner, expression


def _references(plan: Analysis) -> Iterator[_Reference]:
    for node, outer, inner, expression in _expressions(plan):
        for name in sorted(expression.references):
            if name not in plan.nodes[node].local_names(outer):
                yield _Reference(node, (*outer, *inner), expression, name)


def _both_on_routes(plan: Analysis, reference: _Reference) -> bool:
    """Whether a run can reach both the reader and the node that it reads. If not, another check says why."""
    return reference.node in plan.routes.position and reference.name in plan.routes.position


def unknown_references(plan: Analysis) -> Iterator[Issue]:
    for reference in _references(plan):
        node, path, _, name = reference
        if name == ITEM and node in plan.parsed.field_errors:
            continue  # The wrong field may be its `for_each`.
        if name not in plan.document.nodes:
            yield reference.issue(
                "unknown_reference", f"{quoted(name)}, which is no node", _suggestion(plan, reference)
            )
        elif name == node:
            fix = "Read the tool's answer as `result`." if path == POLL else "Read a node that runs before it."
            yield reference.issue("unknown_reference", "its own node", fix)
        elif _both_on_routes(plan, reference) and not plan.routes.is_upstream(name, node):
            fix = (
                f"Put {quoted(name)} on the route to {quoted(node)}. If it runs on a parallel route, lead both "
                f"routes into a `join`, and put {quoted(node)} after that."
            )
            yield reference.issue("unknown_reference", f"{quoted(name)}, which does not run before it", fix)
        elif isinstance(entry := plan.nodes.get(name), Entry) and name not in plan.parsed.field_errors:
            for key in sorted(key for owner, key in reference.expression.paths if owner == name and key is not None):
                if key not in entry.fields:
                    fix = f"{nearest(key, entry.fields)}Declare it under `fields` of {quoted(name)}, which has: "
                    what = f"the undeclared input field {quoted(key)}"
                    yield reference.issue("unknown_reference", what, f"{fix}{listed(entry.fields)}.")


def _suggestion(plan: Analysis, reference: _Reference) -> str:
    name = reference.name
    if name == ITEM:
        return "Only the `args` and `poll` of a call with `for_each` see `item`. Add `for_each`, or read a node."
    if name == RESULT:
        return "Only `poll.until` sees `result`. Elsewhere, read a call's result by the id of its node."
    for entry in islice(plan.graph.entries, 1):
        if isinstance(node := plan.nodes.get(entry), Entry) and name in node.fields:
            return f"Read the input field through the entry: {quoted(f'{entry}.{name}')}."
    if reference.path == POLL:
        return f"{nearest(name, [RESULT, *plan.document.nodes])}The tool's answer is `result`; text needs quotes."
    return f"{nearest(name, plan.document.nodes)}A name is the id of an earlier node; text needs quotes."


def uncertain_references(plan: Analysis) -> Iterator[Issue]:
    routes = plan.routes
    for reference in _references(plan):
        node, _, expression, name = reference
        if name not in expression.required or not _both_on_routes(plan, reference):
            continue
        may_be_absent = routes.is_upstream(name, node) and not routes.always_precedes(name, node)
        if may_be_absent and node not in plan.behind_routing_errors:
            fix = (
                f"Wrap what reads it in `default(…, fallback)`, as in `default({name}, null)`. If the routes run side "
                f"by side and {quoted(node)} should wait for all of them, lead them into a `join` first."
            )
            yield reference.issue("uncertain_reference", f"{quoted(name)}, but some route arrives without it", fix)
