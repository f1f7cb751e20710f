"""Narrows a *guard* (a plan's schema for an argument) by the tool's own schema, since a call must fit both.

The result may allow more than the two do together, and never less: a rule that is not simple to merge is left out.
"""

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import schema_for
from plangate.common.subschemas import Subschemas

_MAX_NARROWING_DEPTH = 4
_MAX_MERGED_OPTIONS = 4  # a tool's `anyOf` with more options is not merged into a guard
_LIMIT_KEYWORDS: list[tuple[str, ...]] = [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
_LIMIT_KEYWORDS += [("minLength",), ("maxLength",), ("minItems",), ("maxItems",)]


def narrowed_by_tool(guard: Json, argument: str, args_schema: Subschemas) -> Json:
    """The guard, narrowed by the tool's own schema for the argument. A rule that is hard to merge is left out."""
    for root in args_schema.parts:
        guard = _narrowed(guard, root.get("properties", {}).get(argument), args_schema, 0)
    return guard


def _narrowed(guard: Json, tool_schema: Json, root: Subschemas, depth: int) -> Json:
    """The guard with the rules of `tool_schema` added where that is simple. False is the schema that nothing fits."""
    own = {} if guard is True else guard
    is_plain = isinstance(own, dict) and (not own or "type" in own) and not own.keys() & {"enum", "const"}
    if not is_plain or not isinstance(tool_schema, dict) or depth > _MAX_NARROWING_DEPTH:
        return guard
    if "$ref" in tool_schema:
        return _narrowed(guard, root.referenced(tool_schema["$ref"]), root, depth + 1)
    if choices := tool_schema.get("enum"):
        return {"enum": [choice for choice in choices if not schema_for(guard).problem(choice)]}
    if 0 < len(options := tool_schema.get("anyOf", ())) <= _MAX_MERGED_OPTIONS:
        each = [_narrowed(guard, option, root, depth + 1) for option in options]
        possible = [option for option in each if option is not False]
        return guard if guard in possible else {"anyOf": possible} if possible else False
    if "type" not in tool_schema:
        return guard
    if not (types := _common_types(own, tool_schema)):
        return False
    both = _stricter_limits(own, tool_schema) | {"type": types}
    if "multipleOf" in tool_schema:
        both.setdefault("multipleOf", tool_schema["multipleOf"])
    if "items" in tool_schema and "prefixItems" not in own | tool_schema:
        both["items"] = _narrowed(own.get("items", True), tool_schema["items"], root, depth + 1)
    return both


def _common_types(guard: JsonObject, tool_schema: JsonObject) -> list[str]:
    def types(schema: JsonObject) -> list[str]:
        named = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        return [*named, "integer"] if "number" in named else named

    common = [kind for kind in dict.fromkeys(types(tool_schema)) if not guard or kind in types(guard)]
    return [kind for kind in common if kind != "integer" or "number" not in common]


def _stricter_limits(guard: JsonObject, tool_schema: JsonObject) -> JsonObject:
    both = dict(guard)
    for keywords in _LIMIT_KEYWORDS:
        sign = 1 if keywords[0].startswith("min") else -1  # so that the strictest is the highest
        # In draft 4, `exclusiveMinimum` is a boolean.
        limits = [(key, each[key]) for each in (guard, tool_schema) for key in keywords if key in each]
        if numbers := [(sign * limit, key != keywords[0], key) for key, limit in limits if type(limit) is not bool]:
            limit, _, strictest = max(numbers)
            both = {key: rule for key, rule in both.items() if key not in keywords} | {strictest: sign * limit}
    return both
