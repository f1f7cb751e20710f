"""Sets of possible values, made from a JSON Schema or a constant. They keep only what can bound a call's amount."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

from plangate.common.jsontext import Json, JsonObject
from plangate.common.subschemas import Subschemas
from plangate.plans.core.amounts import UNBOUNDED, as_number
from plangate.plans.core.expressions.exact import exactly

Key: TypeAlias = str | None
"""A key of an object, or None for any element of a list."""


class Interval(NamedTuple):
    low: Decimal
    high: Decimal

    @classmethod
    def at(cls, number: int | Decimal) -> "Interval":
        return cls(Decimal(number), Decimal(number))

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))


ZERO = Interval.at(0)
_ANY_NUMBER, _ANY_LENGTH = Interval(-UNBOUNDED, UNBOUNDED), Interval(Decimal(0), UNBOUNDED)
_MAX_SCHEMA_DEPTH = 16
"""It ends a `$ref` that leads back to itself."""
_LIMITS = {
    "number": (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")),
    "string": (("minLength",), ("maxLength",)),
    "array": (("minItems",), ("maxItems",)),
    "object": (("minProperties",), ("maxProperties",)),
}


@dataclass(frozen=True, slots=True)
class Range:
    """A set of values. It may hold more than are really possible, and never fewer. `|` is union, `&` intersection."""

    types: dict[str, Interval]
    """Each JSON type in it, with the interval of its numbers or its lengths. `absent` stands for a missing key."""
    inside: Callable[[Key], "Range"] = lambda key: ANYTHING
    """What its objects hold under a key, or its lists in any place."""
    spelled: Interval = _ANY_NUMBER
    """The numbers that its strings spell, such as "19.99". It has no ends unless they all spell one."""

    def __or__(self, other: "Range") -> "Range":
        return union([self, other])

    def __and__(self, other: "Range") -> "Range":
        shared = {kind: _overlap(mine, other.types[kind]) for kind, mine in self.types.items() if kind in other.types}
        types = {kind: interval for kind, interval in shared.items() if interval.low <= interval.high}
        return Range(
            types, cache(lambda key: self.inside(key) & other.inside(key)), _overlap(self.spelled, other.spelled)
        )

    @property
    def present(self) -> "Range":
        """The same without `absent`."""
        return Range({kind: self.types[kind] for kind in self.types if kind != "absent"}, self.inside, self.spelled)


ANYTHING: Range = Range(
    {"number": _ANY_NUMBER, "boolean": ZERO, "null": ZERO, "absent": ZERO}
    | dict.fromkeys(("string", "array", "object"), _ANY_LENGTH)
)
ABSENT = Range({"absent": ZERO})


def _overlap(one: Interval, other: Interval) -> Interval:
    return Interval(max(one.low, other.low), min(one.high, other.high))


def union(ranges: Iterable[Range]) -> Range:
    parts = list(ranges)
    types: dict[str, Interval] = {}
    for part in parts:
        types |= {kind: interval.hull(types.get(kind, interval)) for kind, interval in part.types.items()}

    def inside(key: Key) -> Range:
        return union(part.inside(key) for part in parts if ("array" if key is None else "object") in part.types)

    spelled = [part.spelled for part in parts if "string" in part.types]
    return Range(types, cache(inside), reduce(Interval.hull, spelled or [_ANY_NUMBER]))


def list_of(elements: list[Range]) -> Range:
    return Range({"array": Interval.at(len(elements))}, cache(lambda key: union(elements)))


def object_of(fields: dict[str, Range]) -> Range:
    return Range({"object": Interval.at(len(fields))}, lambda key: fields.get(key or "", ABSENT))


def of_constant(value: Json) -> Range:
    if isinstance(value, list):
        return Range({"array": Interval.at(len(value))}, cache(lambda key: union(map(of_constant, value))))
    if isinstance(value, dict):
        return Range(
            {"object": Interval.at(len(value))}, lambda key: of_constant(value[key]) if key in value else ABSENT
        )
    number = as_number(exactly(value))
    if isinstance(value, str):
        return Range(
            {"string": Interval.at(len(value))}, spelled=_ANY_NUMBER if number is None else Interval.at(number)
        )
    return Range({"null" if value is None else "boolean": ZERO} if number is None else {"number": Interval.at(number)})


def of_schema(schema: Json) -> Range:
    """The values that fit a schema. A keyword that is not understood narrows nothing."""
    return _SchemaReader(schema).read(schema)


class _SchemaReader:
    def __init__(self, root: Json) -> None:
        self._referenced = Subschemas.root(root).referenced
        self._is_old_draft = isinstance(root, dict) and "draft-0" in str(root.get("$schema"))
        self._read: dict[int, Range] = {}

    def read(self, schema: Json, depth: int = 0) -> Range:
        if not isinstance(schema, dict) or depth > _MAX_SCHEMA_DEPTH:
            return Range({}) if schema is False else ANYTHING.present
        if id(schema) not in self._read:
            self._read[id(schema)] = reduce(Range.__and__, self._constraints(schema, depth + 1))
        return self._read[id(schema)]

    def _constraints(self, schema: JsonObject, depth: int) -> Iterable[Range]:
        if "$ref" in schema:
            yield self.read(self._referenced(schema["$ref"]), depth)
            if self._is_old_draft:  # There, whatever stands beside a `$ref` is ignored.
                return
        yield Range(_types(schema), cache(lambda key: self._inside(schema, key)))
        if "const" in schema:
            yield of_constant(schema["const"])
        if "enum" in schema:
            yield union(map(of_constant, schema["enum"]))
        yield from (self.read(part, depth) for part in schema.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                yield union(self.read(option, depth) for option in schema[keyword])

    def _inside(self, schema: JsonObject, key: Key) -> Range:
        if key is None:
            return self.read(True if "prefixItems" in schema else schema.get("items"))
        value = self.read(schema.get("properties", {}).get(key))
        return value if key in schema.get("required", ()) else value | ABSENT


def _types(schema: JsonObject) -> dict[str, Interval]:
    named = schema.get("type", list(ANYTHING.present.types))
    kinds = {"number" if kind == "integer" else kind for kind in ([named] if isinstance(named, str) else named)}
    types = {}
    for kind in kinds:
        lows, highs = (
            [Decimal(exactly(schema[keyword])) for keyword in keywords if type(schema.get(keyword)) in (int, float)]
            for keywords in _LIMITS.get(kind, ((), ()))
        )
        widest = ANYTHING.types[kind]
        types[kind] = Interval(max([widest.low, *lows]), min([widest.high, *highs]))
    return types
