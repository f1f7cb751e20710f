"""Adds the `type` that a schema's keywords imply. In plain JSON Schema, `{maximum: 5}` lets any text through."""

from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.nodes import class_of

_KEYWORDS_BY_TYPE = {
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "array": {"items", "prefixItems", "unevaluatedItems", "minItems", "maxItems", "uniqueItems"}
    | {"contains", "minContains", "maxContains"},
    "object": {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"required", "dependentRequired", "dependentSchemas", "minProperties", "maxProperties"},
}
TYPE_OF_KEYWORD = {keyword: kind for kind, keywords in _KEYWORDS_BY_TYPE.items() for keyword in keywords}

# Without `not` and `if`: a narrower schema under those would let more through.
HOLDS_ONE = {"items", "contains", "additionalProperties", "propertyNames", "then", "else"}
HOLDS_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
HOLDS_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
HOLDS_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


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
    if not isinstance(schema, dict):
        return schema
    kinds = sorted({TYPE_OF_KEYWORD[keyword] for keyword in schema if keyword in TYPE_OF_KEYWORD})
    implied = {"type": kinds if kinds[1:] else kinds[0]} if kinds and not _names_its_types(schema) else {}
    return implied | {keyword: _inside(keyword, value) for keyword, value in schema.items()}


def _names_its_types(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    choices = [options for keyword in ("anyOf", "oneOf") if isinstance(options := schema.get(keyword), list)]
    return bool({"type", "enum", "const"} & schema.keys()) or any(all(map(_names_its_types, c)) for c in choices)


def _inside(keyword: str, value: Json) -> Json:
    if keyword in HOLDS_LIST and isinstance(value, list):
        return list(map(with_implied_types, value))
    return (
        _each_named(value) if keyword in HOLDS_NAMED else with_implied_types(value) if keyword in HOLDS_ONE else value
    )


def _each_named(schemas: Json) -> Json:
    return {name: with_implied_types(each) for name, each in schemas.items()} if isinstance(schemas, dict) else schemas
