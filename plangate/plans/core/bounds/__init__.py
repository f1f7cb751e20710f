"""The most that a call's amount can be, where some of its arguments are known only during the run."""

import ast
from collections.abc import Collection
from decimal import Decimal
from functools import cache

from plangate.catalog.core.facts import MADE_BY_THE_TOOL, ToolFacts
from plangate.common.jsontext import Json, JsonObject, encode
from plangate.common.subschemas import Subschemas
from plangate.plans.core.amounts import UNBOUNDED, CallArguments, amount_of, arguments_schema, compiled_amount
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis
from plangate.plans.core.bounds import ranges
from plangate.plans.core.bounds.intervals import largest_amount
from plangate.plans.core.bounds.ranges import ABSENT, ANYTHING, Key, Range
from plangate.plans.core.expressions import InvalidExpression
from plangate.plans.core.expressions.syntax import parse
from plangate.plans.core.nodes import ITEM, Call, Entry
from plangate.plans.core.values import is_expr_or_literal


class CallBounds:
    """Bounds the calls of one node, by the schemas of its arguments (guards), of the run's input, and of its tool."""

    def __init__(self, plan: Analysis, call: Call, tool: ToolFacts) -> None:
        self._plan, self._call, self._tool = plan, call, tool
        self._range_of = cache(self._argument_range)
        self._bounds: dict[bytes, Decimal] = {}

    @property
    def most_items(self) -> int:
        """How many calls one execution of the node can make, if its list is not known."""
        if not self._call.for_each:
            return 1
        lengths = self._template(self._call.for_each.items, in_args=False).types.get("array", ranges.ZERO)
        return int(min(lengths.high, Decimal(self._call.for_each.max_items)))

    def amount(self, known: JsonObject, later: Collection[str]) -> Decimal:
        """The amount of one call, or its bound if it reads any of the arguments in `later`."""
        try:
            read = compiled_amount(self._tool.amount or "").references
        except InvalidExpression:
            return UNBOUNDED
        unknown = read.difference(known) if ALL_ARGUMENTS in later else read.intersection(later)
        if not unknown:
            return amount_of(self._tool, known) or Decimal(0)
        key = encode([sorted(unknown), {name: known[name] for name in read if name in known}])
        if key not in self._bounds:
            self._bounds[key] = largest_amount(
                self._tool.amount or "",
                CallArguments(self._tool, known, unknown),
                lambda name: self._range_of(name) if name in unknown else self._left_out_or_known(name, known),
            )
        return self._bounds[key]

    def _left_out_or_known(self, name: str, known: JsonObject) -> Range:
        given = ranges.of_constant(known[name]) if name in known else ABSENT
        return _with_defaults(given, arguments_schema(self._tool).at(name))

    def _argument_range(self, name: str) -> Range:
        """What an argument may be once the run has checked it, and the tool has filled in its defaults."""
        given = self._template(self._call.args).inside(name) & ranges.of_schema(self._tool.args_schema).inside(name)
        if name in self._call.guards:
            given &= ranges.of_schema(self._call.guards[name]) | ABSENT
        return _with_defaults(given, arguments_schema(self._tool).at(name))

    def _template(self, template: Json, *, in_args: bool = True) -> Range:
        """The range of a value as the author wrote it. `item` is defined only `in_args`."""
        if isinstance(template, list):
            return ranges.list_of([self._template(part, in_args=in_args) for part in template])
        if not isinstance(template, dict):
            return ranges.of_constant(template)
        if not is_expr_or_literal(template):
            return ranges.object_of({key: self._template(part, in_args=in_args) for key, part in template.items()})
        if "$literal" in template:
            return ranges.of_constant(template["$literal"])
        try:
            return self._reference_range(parse(str(template["$expr"])), in_args).present
        except InvalidExpression:
            return ANYTHING.present

    def _reference_range(self, expression: ast.expr, in_args: bool) -> Range:
        """The range of an expression that only reads from the input or from `item`. Any other may give anything."""
        match expression:
            case ast.Name(name) if name == ITEM and in_args and self._call.for_each:
                return self._template(self._call.for_each.items, in_args=False).inside(None)
            case ast.Name(name) if isinstance(entry := self._plan.nodes.get(name), Entry):
                return ranges.object_of({name: ranges.of_schema(field) for name, field in entry.fields.items()})
            case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
                return self._reference_range(owner, in_args).inside(key)
        return ANYTHING


def _with_defaults(given: Range, schema: Subschemas) -> Range:
    """The range with the tool's default wherever a key may be absent."""
    here = schema.any()
    if not here.parts:
        return given
    # Where the schema has options, the default of one does not hold for a value that fits another.
    has_options = any(map(here.values_of, ("anyOf", "oneOf", "if", "prefixItems")))

    def inside(key: Key) -> Range:
        part = given.inside(key)
        if key is None and (here.values_of("prefixItems") or list in map(type, here.values_of("items"))):
            return ANYTHING.present
        filled = _with_defaults(part, here.at(0 if key is None else key))
        return filled | part if has_options else filled

    lengths = {"object": ANYTHING.types["object"]} if "object" in given.types else {}
    filled = Range(given.types | lengths, cache(inside), given.spelled)
    if "absent" not in given.types:
        return filled
    if here.values_of(MADE_BY_THE_TOOL):
        return ANYTHING.present
    if not (defaults := list(map(ranges.of_constant, here.values_of("default")))):
        return filled
    return filled.present | _with_defaults(ranges.union(defaults), schema)
