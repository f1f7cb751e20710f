"""The rules for a schema that a plan's author wrote. It must mean what an approver reads, and be quick to check."""

from collections.abc import Iterator

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import InvalidSchema, Schema
from plangate.common.wording import nearest, quoted
from plangate.plans.core.implied_types import HOLDS_LIST, HOLDS_NAMED, HOLDS_ONE, TYPE_OF_KEYWORD

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_MAX_PARTS = 2_000
_MAX_DEPTH = 64

_HOLDS_ONE = HOLDS_ONE | {"not", "if"}
_ASSERTS = {"$ref", "type", "enum", "const", *TYPE_OF_KEYWORD}
_DESCRIBES = {"$schema", "$comment", "title", "description", "default", "examples", "deprecated"}
_DESCRIBES |= {"readOnly", "writeOnly", "contentEncoding", "contentMediaType"}
_KEYWORDS = _HOLDS_ONE | HOLDS_LIST | HOLDS_NAMED | _ASSERTS | _DESCRIBES
_FORMATS = {"date", "time", "date-time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6"}
_FORMATS |= {"uri", "uri-reference", "iri", "iri-reference", "uri-template", "uuid", "regex", "json-pointer"}


def authored_schema(definition: Json) -> Schema:
    """Compiles the schema, or raises InvalidSchema.

    It is stricter than JSON Schema, which ignores `maximun: 5` and would let such a guard allow anything.
    """
    for count, _ in enumerate(_parts(definition, definition, ())):
        if count == _MAX_PARTS:
            raise InvalidSchema(f"it has more than {_MAX_PARTS:,} parts, counting each `$ref` in full")
    return Schema(definition, look_around=False)


def _parts(schema: Json, root: Json, around: tuple[int, ...]) -> Iterator[Json]:
    """Yields each subschema once for each use of it. A malformed one is left for the validator to report."""
    yield schema
    if not isinstance(schema, dict):
        return
    if id(schema) in around:
        raise InvalidSchema("a `$ref` leads back to a schema that holds it; write out the levels that you need")
    if len(around) == _MAX_DEPTH:
        raise InvalidSchema(f"it is more than {_MAX_DEPTH} schemas deep")
    _refuse_what_is_ignored(schema)
    for inner in _subschemas(schema, root):
        yield from _parts(inner, root, (*around, id(schema)))


def _subschemas(schema: JsonObject, root: JsonObject) -> Iterator[Json]:
    for keyword, value in schema.items():
        if keyword in _HOLDS_ONE:
            yield value
        elif keyword in HOLDS_LIST and isinstance(value, list):
            yield from value
        elif keyword in HOLDS_NAMED and isinstance(value, dict):
            yield from value.values()
        elif keyword == "$ref":
            yield _referenced(value, root)


def _referenced(reference: Json, root: JsonObject) -> Json:
    match str(reference).split("/"):
        case ["#"]:
            return root
        case ["#", "$defs" | "definitions" as section, name] if not {"~", "%"} & set(name):
            if isinstance(root.get(section), dict) and name in root[section]:
                return root[section][name]
    raise InvalidSchema(f"`$ref` can only name one of the schema's own `#/$defs/NAME`, not {quoted(str(reference))}")


def _refuse_what_is_ignored(schema: JsonObject) -> None:
    for keyword in schema:
        if keyword not in _KEYWORDS and not keyword.startswith("x-"):
            hint = nearest(keyword, sorted(_KEYWORDS)) or "An object's own keys go under `properties`"
            raise InvalidSchema(f"{quoted(keyword)} is no keyword that plans can use. {hint.strip()}")
    if str(schema.get("$schema", DIALECT)).rstrip("#") != DIALECT:
        raise InvalidSchema("plans use JSON Schema 2020-12; leave `$schema` out")
    if str(name := schema.get("format", "date")) not in _FORMATS:
        raise InvalidSchema(f"the format {quoted(str(name))} would check nothing; use {', '.join(sorted(_FORMATS))}")
    if isinstance(kinds := schema.get("type"), str | list):
        kinds = [kinds] if isinstance(kinds, str) else kinds
        for keyword in schema:
            if (
                (kind := TYPE_OF_KEYWORD.get(keyword))
                and kind not in kinds
                and (kind != "number" or "integer" not in kinds)
            ):
                raise InvalidSchema(f"{quoted(keyword)} checks only the type `{kind}`, which `type` does not allow")
