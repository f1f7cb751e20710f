"""The plan of a single call, and the test of whether a routine makes the same call."""

from typing import NamedTuple

from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import Json, JsonObject, encode, same
from plangate.plans.core.amounts import sentence_of
from plangate.plans.core.document import Document, parse_document
from plangate.plans.core.expressions import ExpressionFailed
from plangate.plans.core.nodes import Conditional
from plangate.plans.core.values import is_expr_or_literal
from plangate.runs.core.inputs import fields_of
from plangate.runs.core.program import Program

NODE = "call"


def document_for(tool: ToolFacts, args: JsonObject, reason: str) -> Document:
    literal = {"$literal": args} if is_expr_or_literal(args) else {name: _literal(part) for name, part in args.items()}
    nodes = {"start": {"kind": "entry"}, NODE: {"kind": "call", "tool": tool.name, "args": literal}}
    title = sentence_of(tool, args) or f"Call {tool.name}"
    return parse_document({"title": title, "goal": reason, "nodes": nodes, "edges": [{"from": "start", "to": NODE}]})


def _literal(value: Json) -> Json:
    text = encode(value)
    return {"$literal": value} if b'"$expr":' in text or b'"$literal":' in text else value


def input_for(routine: Program, fixed: JsonObject, tool: ToolFacts, args: JsonObject) -> JsonObject | None:
    """The input with which the routine makes this very call and no other, if it has one. `fixed` is its approver's.

    Whether that input is within the routine's bounds is left to its start.
    """
    steps = routine.steps.values()
    calls = [step for step in steps if step.callee]
    if len(calls) != 1 or any(isinstance(step.node, Conditional) for step in steps):
        return None
    [call], fields = calls, fields_of(routine)
    if not call.tool or call.tool.name != tool.name or call.items or call.poll or call.reads - {routine.entry.id}:
        return None
    if routine.analysis.max_runs(call.id) != 1:  # Each route that reaches it would make the call again.
        return None
    given = {name: value for name, value in args.items() if name in fields}
    try:
        made = call.formula.evaluate(_Input(_defaults(fields) | given | fixed))
    except ExpressionFailed:
        return None
    # To send an argument's default is to leave it out.
    usual = _defaults(tool.args_schema.get("properties", {}))
    return given if isinstance(made, dict) and same(usual | made, usual | args) else None


class _Input(NamedTuple):
    """The scope of a call that reads nothing but the entry."""

    fields: JsonObject

    def value(self, name: str) -> Json:
        return self.fields

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        raise ExpressionFailed("an input holds no file")


def _defaults(schemas: JsonObject) -> JsonObject:
    return {name: each["default"] for name, each in schemas.items() if isinstance(each, dict) and "default" in each}
