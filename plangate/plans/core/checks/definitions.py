"""Checks each node by itself: its id, its kind, its fields and its schemas."""

import re
from collections.abc import Iterator

from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from plangate.common.jsontext import place
from plangate.common.schemas import InvalidSchema
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.nodes import KINDS, NODE_ID, RESERVED_IDS, Entry, FieldPath, ForEach, Node, Poll

_ID = re.compile(NODE_ID)
_ID_RULE = "a lower-case letter followed by at most 63 lower-case letters, digits and underscores"
_NESTED: dict[str | int, type[ForEach | Poll]] = {"for_each": ForEach, "poll": Poll}


def invalid_ids(plan: Analysis) -> Iterator[Issue]:
    for node in plan.document.nodes:
        if node in RESERVED_IDS or not _ID.fullmatch(node):
            why = "expressions reserve that word" if node in RESERVED_IDS else f"an id is {_ID_RULE}"
            better = re.sub("[^a-z0-9]+", "_", node[:56].lower()).strip("_")
            if better in RESERVED_IDS or better in plan.document.nodes or not _ID.fullmatch(better):
                better = f"step_{better}"
            fix = f"Rename it, say to `{better}`, in `nodes`, in its edges and in expressions. `label` takes any text."
            yield blocking("invalid_id", f"{quoted(node)} can't be a node's id: {why}.", fix, node)


def unknown_kinds(plan: Analysis) -> Iterator[Issue]:
    for node, definition in plan.document.nodes.items():
        if node in plan.parsed.kinds:
            continue
        kind = definition.get("kind") if isinstance(definition, dict) else None
        if isinstance(kind, str):
            message = f"{quoted(node)} has the unknown kind {quoted(kind)}."
            fix = f"{nearest(kind, KINDS)}Set `kind` to one of: {listed(KINDS)}."
        else:
            message = f"{quoted(node)} is not an object with a `kind`."
            fix = f"Write it as `{{kind: …}}`, with one of: {listed(KINDS)}."
        yield blocking("invalid_node", message, fix, node).at("kind")


def invalid_fields(plan: Analysis) -> Iterator[Issue]:
    for node, field_errors in plan.parsed.field_errors.items():
        kind = plan.parsed.kinds[node]
        unknown = [error["loc"] for error in field_errors if error["type"] == "extra_forbidden"]
        for error in field_errors:
            if error["type"] == "missing" and any(_is_misspelled(kind, error["loc"], other) for other in unknown):
                continue
            message, fix = _explained(node, kind, error)
            yield blocking("invalid_node", message, fix, node).at(*error["loc"])


def _fields_beside(kind: type[Node], path: FieldPath) -> dict[str, FieldInfo]:
    return (_NESTED[path[0]] if path[1:] else kind).model_fields


def _is_misspelled(kind: type[Node], missing: FieldPath, unknown: FieldPath) -> bool:
    """Whether the issue about the unknown field already suggests the missing one."""
    suggestion = nearest(str(unknown[-1]), _fields_beside(kind, unknown))
    return missing[:-1] == unknown[:-1] and quoted(str(missing[-1])) in suggestion


def _explained(node: str, kind: type[Node], error: ErrorDetails) -> tuple[str, str]:
    name, known = error["loc"][-1], _fields_beside(kind, error["loc"])
    field, subject = place(error["loc"]), f"The {kind.kind_name()} {quoted(node)}"
    if error["type"] == "extra_forbidden":
        return (
            f"{subject} has the unknown field {field}.",
            f"{nearest(str(name), known)}The fields are: {listed(known)}.",
        )
    meaning = f" {known[str(name)].description or ''}".rstrip()
    if error["type"] == "missing":
        return f"{subject} lacks the field {field}.", f"Add {field}.{meaning}"
    wanted = "be an object" if error["type"] in ("dict_type", "model_type") else error["msg"].split("should ")[-1]
    return f"{subject} has a wrong {field}: it should {wanted}.", f"Correct {field}.{meaning}"


def invalid_schemas(plan: Analysis) -> Iterator[Issue]:
    for name, node in plan.nodes.items():
        for path, definition in node.schemas().items():
            try:
                schema = plan.schema(definition)
            except InvalidSchema as error:
                message = f"In {quoted(name)}, {place(path)} is not a usable JSON Schema: {error}"
                fix = "Write a JSON Schema such as `{type: integer, maximum: 100}`, or `true` to allow anything."
                yield blocking("invalid_node", message + "." * (message[-1] != "?"), fix, name).at(*path)
                continue
            has_default = isinstance(node, Entry) and isinstance(definition, dict) and "default" in definition
            if has_default and (problem := schema.problem(definition["default"])):
                message = f"In {quoted(name)}, the default of {place(path)} misses its own schema: {problem}."
                fix = "Change the default, or widen the schema. Without a default the field is required."
                yield blocking("invalid_node", message, fix, name).at(*path, "default")
