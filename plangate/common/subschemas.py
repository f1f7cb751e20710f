"""Walks a JSON Schema alongside a value, to find the subschemas that apply at each place in it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias
from urllib.parse import quote, unquote

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import InvalidSchema, Schema

_ROOT = "urn:plangate:root"
# As two patterns, each begins with a fixed byte, which is several times quicker to search for.
_POINT_ZERO, _EXPONENT = re.compile(rb"\.0\b"), re.compile(rb"e\d\d\d?\b")
_Fits: TypeAlias = Callable[[Json], bool]


class _Document:
    """A whole schema, which compiles any of its parts into a validator of its own."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self._parts: dict[int, Schema] = {}
        self._patterns: dict[str, Schema] = {}

    def referenced(self, reference: str) -> Json:
        """The part that a `$ref` points to, or `true` if it does not point into this schema."""
        start, *steps = unquote(reference).split("/")
        found = self.root
        with suppress(LookupError, TypeError, ValueError):
            for step in steps:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
            return found if start == "#" else True
        return True

    def part(self, definition: Json) -> Schema:
        if id(definition) not in self._parts:
            self._parts[id(definition)] = self._compile(definition)
        return self._parts[id(definition)]

    def matches(self, pattern: str, key: str) -> bool:
        if pattern not in self._patterns:
            self._patterns[pattern] = Schema({"pattern": pattern})
        return not self._patterns[pattern].problem(key)

    def _compile(self, definition: Json) -> Schema:
        if not isinstance(definition, dict):
            return Schema(bool(definition))
        # The part may refer to any other, so it is reached by a pointer into the whole.
        whole = self.root | {"$id": _ROOT, "id": _ROOT}
        try:
            return Schema({"$ref": f"{_ROOT}#{self._pointers[id(definition)]}", "$defs": {"whole": whole}})
        except InvalidSchema:
            return Schema(False)

    @cached_property
    def _pointers(self) -> dict[int, str]:
        found, pending = {}, [(self.root, "")]
        for part, pointer in pending:
            if isinstance(part, dict | list):
                found[id(part)] = pointer
                for step, inner in part.items() if isinstance(part, dict) else enumerate(part):
                    pending.append((inner, f"{pointer}/{quote(str(step).replace('~', '~0').replace('/', '~1'))}"))
        return found


class Subschemas:
    """The parts of a schema for one place in a value. Narrow them with `of` or `any`, then step inward with `at`."""

    __slots__ = ("_document", "parts")

    def __init__(self, document: _Document, parts: list[Json]) -> None:
        self._document = document
        self.parts: list[JsonObject] = [part for part in parts if isinstance(part, dict) and part]

    @classmethod
    def root(cls, schema: Json) -> "Subschemas":
        return cls(_Document(schema), [schema])

    def of(self, value: Json) -> "Subschemas":
        """The parts that apply to this value: references are followed, and the first option that fits is kept."""
        return self._expanded(lambda part: not self._document.part(part).problem(value))

    def of_partial(self, value: Json) -> "Subschemas":
        """As `of`, for a value with UNKNOWN parts."""
        return self._expanded(lambda part: not self._document.part(part).problem_so_far(value))

    def any(self) -> "Subschemas":
        """The parts that could apply to any value: references are followed, and every option is kept."""
        return self._expanded(None)

    def at(self, step: str | int) -> "Subschemas":
        inner = self._for_key if isinstance(step, str) else self._for_index
        return Subschemas(self._document, [found for part in self.parts for found in inner(part, step)])  # type: ignore[arg-type]

    def only(self, *parts: Json) -> "Subschemas":
        """Other parts of the same schema."""
        return Subschemas(self._document, list(parts))

    def referenced(self, reference: str) -> Json:
        return self._document.referenced(reference)

    def values_of(self, keyword: str) -> list[Json]:
        """The value of that keyword in each part that has it."""
        return [part[keyword] for part in self.parts if keyword in part]

    @property
    def names(self) -> list[str]:
        """The keys that an object here is described with."""
        return list(
            {name: None for fields in self.values_of("properties") for name in fields if fields[name] is not False}
        )

    def _expanded(self, fits: _Fits | None) -> "Subschemas":
        found = {id(part): part for part in self.parts}
        pending = list(found.values())
        for part in pending:
            for inner in self._in_place(part, fits):
                if isinstance(inner, dict) and id(inner) not in found:
                    found[id(inner)] = inner
                    pending.append(inner)
        return Subschemas(self._document, pending)

    def _in_place(self, part: JsonObject, fits: _Fits | None) -> Iterator[Json]:
        if "$ref" in part:
            yield self._document.referenced(part["$ref"])
        yield from part.get("allOf", ())
        for keyword in ("anyOf", "oneOf"):
            if options := part.get(keyword):
                yield from [next(filter(fits, options), True)] if fits else options
        if "if" in part:
            branches = ["then" if fits(part["if"]) else "else"] if fits else ["then", "else"]
            yield from (part.get(branch) for branch in branches)

    def _for_key(self, part: JsonObject, key: str) -> list[Json]:
        by_pattern = part.get("patternProperties", {})
        found = [inner for pattern, inner in by_pattern.items() if self._document.matches(pattern, key)]
        if key in part.get("properties", ()):
            found.append(part["properties"][key])
        return found or [part.get("additionalProperties")]

    def _for_index(self, part: JsonObject, index: int) -> list[Json]:
        first, rest = part.get("prefixItems", ()), part.get("items")
        if isinstance(rest, list):  # how drafts before 2020-12 describe a tuple
            first, rest = rest, part.get("additionalItems")
        return [first[index] if index < len(first) else rest]


def may_hold_whole_floats(json: bytes) -> bool:
    """Most values hold none, and this finds that out far sooner than `with_integers` would."""
    return bool(_POINT_ZERO.search(json) or _EXPONENT.search(json))


def with_integers(value: Json, schema: Subschemas) -> Json:
    """The value with `500` for each `500.0` where the schema asks for an integer. JSON Schema takes them for one."""
    if not schema.parts:
        return value
    if type(value) is float:
        return int(Decimal(repr(value))) if value.is_integer() and _wants_integer(value, schema) else value
    if type(value) is dict:
        here = schema.of(value)
        return {key: with_integers(part, here.at(key)) for key, part in value.items()}
    if type(value) is list:
        here = schema.of(value)
        return [with_integers(part, here.at(index)) for index, part in enumerate(value)]
    return value


def _wants_integer(value: float, schema: Subschemas) -> bool:
    here = schema.any()
    kinds = {kind for types in here.values_of("type") for kind in ([types] if isinstance(types, str) else types)}
    choices = [*here.values_of("const"), *(choice for choices in here.values_of("enum") for choice in choices)]
    return ("integer" in kinds and "number" not in kinds) or any(type(c) is int and c == value for c in choices)
