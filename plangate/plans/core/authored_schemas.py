"""Checks the JSON Schemas that a plan's author writes. Each must mean what an approver reads, and be quick to apply."""

from collections.abc import Iterator

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import InvalidSchema, Schema
from plangate.common.wording import nearest, quoted
from plangate.plans.core.nodes import class_of

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_MAX_PARTS = 2_000
_MAX_DEPTH = 64

_KEYWORDS_BY_TYPE = {
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "array": {"items", "prefixItems", "unevaluatedItems", "minItems", "maxItems", "uniqueItems"}
    | {"contains", "minContains", "maxContains"},
    "object": {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"required", "dependentRequired", "dependentSchemas", "minProperties", "maxProperties"},
}
_TYPE_OF_KEYWORD = {keyword: kind for kind, keywords in _KEYWORDS_BY_TYPE.items() for keyword in keywords}

_HOLDS_ONE = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
_HOLDS_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_HOLDS_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_HOLDS_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_ASSERTS = {"$ref", "type", "enum", "const", *_TYPE_OF_KEYWORD}
ANNOTATIONS = {"$comment", "title", "description", "default", "examples", "deprecated"}
ANNOTATIONS |= {"readOnly", "writeOnly", "contentEncoding", "contentMediaType"}
_KEYWORDS = _HOLDS_ONE | _HOLDS_LIST | _HOLDS_NAMED | _ASSERTS | ANNOTATIONS | {"$schema"}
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


def _parts(schema: Json, root: Json, ancestors: tuple[int, ...]) -> Iterator[Json]:
    """Yields each subschema once for each use of it. A malformed one is left for the validator to report."""
    yield schema
    if not isinstance(schema, dict):
        return
    if id(schema) in ancestors:
        raise InvalidSchema("a `$ref` leads back to a schema that holds it; write out the levels that you need")
    if len(ancestors) == _MAX_DEPTH:
        raise InvalidSchema(f"it is more than {_MAX_DEPTH} schemas deep")
    _refuse_what_is_ignored(schema)
    for inner in _subschemas(schema, root):
        yield from _parts(inner, root, (*ancestors, id(schema)))


def _subschemas(schema: JsonObject, root: JsonObject) -> Iterator[Json]:
    for keyword, value in schema.items():
        if keyword in _HOLDS_ONE:
            yield value
        elif keyword in _HOLDS_LIST and isinstance(value, list):
            yield from value
        elif keyword in _HOLDS_NAMED and isinstance(value, dict):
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
        allowed = [*kinds, "number"] if "integer" in kinds else kinds
        for keyword in schema:
            if (kind := _TYPE_OF_KEYWORD.get(keyword)) and kind not in allowed:
                raise InvalidSchema(f"{quoted(keyword)} checks only the type `{kind}`, which `type` does not allow")


def node_with_implied_types(definition: JsonObject) -> JsonObject:
    """The node with `type` written out in its guards, input fields and output. It may be a draft's, and malformed."""
    kind = class_of(definition)
    typed = {
        field: (with_implied_types if holds == "one" else _each_named)(definition[field])
        for field, holds in (kind.schema_fields.items() if kind else ())
        if field in definition
    }
    return definition | typed if typed else definition


def with_implied_types(schema: Json) -> Json:
    """Adds the `type` that the keywords imply. In plain JSON Schema, `{maximum: 5}` lets any text through."""
    if not isinstance(schema, dict):
        return schema
    kinds = sorted({_TYPE_OF_KEYWORD[keyword] for keyword in schema if keyword in _TYPE_OF_KEYWORD})
    implied = {"type": kinds if kinds[1:] else kinds[0]} if kinds and not _names_its_types(schema) else {}
    return implied | {keyword: _inside(keyword, value) for keyword, value in schema.items()}


def _names_its_types(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    choices = [options for keyword in ("anyOf", "oneOf") if isinstance(options := schema.get(keyword), list)]
    return bool({"type", "enum", "const"} & schema.keys()) or any(all(map(_names_its_types, c)) for c in choices)


def _inside(keyword: str, value: Json) -> Json:
    if keyword in _HOLDS_LIST and isinstance(value, list):
        return list(map(with_implied_types, value))
    if keyword in _HOLDS_NAMED:
        return _each_named(value)
    # A narrower schema under `not` or `if` would let more through.
    return with_implied_types(value) if keyword in _HOLDS_ONE - {"not", "if"} else value


def _each_named(schemas: Json) -> Json:
    return {name: with_implied_types(each) for name, each in schemas.items()} if isinstance(schemas, dict) else schemas
