"""Ops: the six kinds of edit that build a plan's document. They apply in the order of their logical `clock`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import UNSET

from plangate.common.jsontext import Json, ensure_json, malformed
from plangate.plans.core.document import ROUTINE_HELP, Limits, Routine, WrittenEdge, convert_or_refuse
from plangate.plans.core.nodes import EXPRESSION_FIELDS
from plangate.plans.core.values import ensure_expressions_fit

MAX_CHOSEN_CLOCK = 2**52
"""A client may pick any clock up to this one. Past it, clocks go up one at a time, so there is always a next one."""


# JSON holds no cycles, and tracking a long log's ops would set off full garbage collections at every edit.
class _Op(
    msgspec.Struct, frozen=True, gc=False, kw_only=True, tag_field="op", forbid_unknown_fields=True, omit_defaults=True
):
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=128)] | None = None
    clock: Annotated[int, msgspec.Meta(ge=0)] | None = None


class PutNode(_Op, frozen=True, tag="put_node"):
    """Adds a node, or replaces it."""

    node: str
    definition: Json


class SetField(_Op, frozen=True, tag="set_field"):
    """Sets one field of a node. Without `value`, it removes the field."""

    node: str
    field: str
    value: Json = UNSET


class RemoveNode(_Op, frozen=True, tag="remove_node"):
    """Removes a node and its edges."""

    node: str


class AddEdge(_Op, frozen=True, tag="add_edge"):
    edge: WrittenEdge


class RemoveEdge(_Op, frozen=True, tag="remove_edge"):
    edge_id: str


class SetPlan(_Op, frozen=True, tag="set_plan"):
    """Sets a field of the plan itself. A `routine` of null makes it an ordinary plan again."""

    field: Literal["title", "goal", "limits", "routine"]
    value: Json


Op: TypeAlias = PutNode | SetField | RemoveNode | AddEdge | RemoveEdge | SetPlan


class LoggedOp(msgspec.Struct, frozen=True, order=True, gc=False):
    """An op with its sort key. Every fold applies ops in this order, and no two have the same id."""

    clock: int
    actor: int
    id: str
    op: Op


def logged(actor: int, ops: Iterable[Op]) -> list[LoggedOp]:
    return [LoggedOp(op.clock or 0, actor, op.id or "", op) for op in ops]


_SHAPE_HELP = (
    "Send a list of objects, each with an `op` and its fields: put_node (node, definition), set_field (node, field, "
    "value), remove_node (node), add_edge (edge), remove_edge (edge_id) or set_plan (field, value)."
)
_PLAN_FIELDS = "`title` and `goal` are text, and `limits` is an object with `max_steps` and `max_parallel`."


def parse_ops(value: object) -> list[Op]:
    if not isinstance(value, list):
        raise malformed("invalid_document", ["ops"], "expected a list", _SHAPE_HELP)
    return [_parse_op(item, ("ops", index)) for index, item in enumerate(value)]


def _parse_op(value: Json, at: tuple[str, int]) -> Op:
    # Nesting is counted as it will be in the document, so that whatever ops build can also be sent whole.
    sets_field = isinstance(value, dict) and value.get("op") == "set_field"
    ensure_json(value, "invalid_document", at, depth=2 if sets_field else 1)
    op: Op = convert_or_refuse(value, Op, at, _SHAPE_HELP)
    if isinstance(op, PutNode):
        ensure_expressions_fit(op.definition, (*at, "definition"))
    elif isinstance(op, SetField):
        ensure_expressions_fit({"$expr": op.value} if op.field in EXPRESSION_FIELDS else op.value, (*at, "value"))
    elif isinstance(op, SetPlan) and op.field == "routine":
        convert_or_refuse(op.value, Routine | None, (*at, "value"), ROUTINE_HELP)
    elif isinstance(op, SetPlan):
        convert_or_refuse(op.value, Limits if op.field == "limits" else str, (*at, "value"), _PLAN_FIELDS)
    return op


def ensure_clocks_in_range(ops: Sequence[Op], highest: int) -> None:
    """Refuses a clock so high that the plan could run out of clocks. `highest` is the plan's highest so far."""
    most = max(MAX_CHOSEN_CLOCK, highest + len(ops))
    for index, op in enumerate(ops):
        if (op.clock or 0) > most:
            fix = f"Leave `clock` out, or count on from the plan's highest, which is {highest}."
            raise malformed("invalid_document", ["ops", index, "clock"], f"the clock is above {most}", fix)


def with_ids_and_clocks(ops: Sequence[Op], highest: int, id_prefix: str) -> list[Op]:
    """Fills in missing ids and clocks, so that ops without a clock apply last, in the order given."""
    after = max([highest, *(op.clock or 0 for op in ops)])
    return [
        msgspec.structs.replace(op, id=op.id or f"{id_prefix}-{n}", clock=after + n if op.clock is None else op.clock)
        for n, op in enumerate(ops, 1)
    ]
