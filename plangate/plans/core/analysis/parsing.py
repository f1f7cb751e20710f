"""Reads each node of a draft as far as it can be read, and keeps what is wrong with it."""

from contextlib import suppress

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from plangate.common.jsontext import Json
from plangate.plans.core.authored_schemas import node_with_implied_types
from plangate.plans.core.document import Document
from plangate.plans.core.expressions import InvalidExpression
from plangate.plans.core.frozen import Format
from plangate.plans.core.nodes import FieldPath, Node, class_of
from plangate.plans.core.values import InvalidValue, Value, is_expr_or_literal


class ParsedNodes:
    """A draft's nodes as typed objects with compiled values, and the errors met on the way."""

    def __init__(self, document: Document, frozen_format: Format) -> None:
        self.kinds: dict[str, type[Node]] = {}
        self.nodes: dict[str, Node] = {}
        self.field_errors: dict[str, list[ErrorDetails]] = {}
        """By node. Such a node is in `nodes` too, without its wrong fields, unless those are required."""
        self.values: dict[str, dict[FieldPath, Value | None]] = {}
        """What each node evaluates, with each argument by itself. None stands for one of the `expression_errors`."""
        self.expression_errors: list[tuple[str, FieldPath, InvalidExpression]] = []
        for name, definition in document.nodes.items():
            if kind := class_of(definition):
                self.kinds[name] = kind
                node, errors = read_node(node_with_implied_types(definition) if frozen_format > 1 else definition)
                if errors:
                    self.field_errors[name] = errors
                if node:
                    self.nodes[name] = node
                    self.values[name] = {at: self._read_value(name, at, part) for at, part in _parts(node).items()}

    def _read_value(self, name: str, place: FieldPath, template: Json) -> Value | None:
        try:
            return Value(template)
        except InvalidValue as invalid:
            self.expression_errors += [(name, (*place, *inner), fault) for inner, fault in invalid.faults]
            return None


def read_node(definition: Json) -> tuple[Node | None, list[ErrorDetails]]:
    """Reads a draft's node without its wrong fields, and lists those. The node is None if it can't do without them."""
    if not (kind := class_of(definition)):
        return None, []
    try:
        return kind.model_validate(definition), []
    except ValidationError as error:
        errors = error.errors(include_url=False, include_context=False, include_input=False)
    wrong = {each["loc"][0] for each in errors}
    with suppress(ValidationError):
        return kind.model_validate({key: definition[key] for key in definition if key not in wrong}), errors
    return None, errors


def _parts(node: Node) -> dict[FieldPath, Json]:
    parts = node.templates()
    if ("args",) in parts and not is_expr_or_literal(parts["args",]):
        parts |= {("args", name): template for name, template in parts.pop(("args",)).items()}
    return parts
