"""Narrows a guard by the tool's own schema, since a call must fit both.

The result may allow more than the two do together, and never less: a rule that is not simple to merge is left out.
"""

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import schema_for
from plangate.common.subschemas import Subschemas

_MAX_DEPTH = 4
_MAX_OPTIONS = 4
_LIMITS = (
    (1, ("minimum", "exclusiveMinimum")),
    (-1, ("maximum", "exclusiveMaximum")),
    (1, ("minLength",)),
    (-1, ("maxLength",)),
    (1, ("minItems",)),
    (-1, ("maxItems",)),
)
"""The keywords for each end of a range, and whether a higher (1) or a lower (-1) number is the stricter."""


def narrowed_by_tool(guard: Json, argument: str, args_schema: Subschemas) -> Json:
    for root in args_schema.parts:
        guard = _narrowed(guard, root.get("properties", {}).get(argument), args_schema, 0)
    return guard


def _narrowed(guard: Json, accepted: Json, whole: Subschemas, depth: int) -> Json:
    own = {} if guard is True else guard
    is_plain = isinstance(own, dict) and (not own or "type" in own) and not own.keys() & {"enum", "const"}
    if not is_plain or not isinstance(accepted, dict) or depth > _MAX_DEPTH:
        return guard
    if "$ref" in accepted:
        return _narrowed(guard, whole.referenced(accepted["$ref"]), whole, depth + 1)
    if choices := accepted.get("enum"):
        return {"enum": [choice for choice in choices if not schema_for(guard).problem(choice)]}
    if 0 < len(options := accepted.get("anyOf", ())) <= _MAX_OPTIONS:
        each = [_narrowed(guard, option, whole, depth + 1) for option in options]
        possible = [option for option in each if option is not False]
        return guard if guard in possible else {"anyOf": possible} if possible else False
    if "type" not in accepted:
        return guard
    if not (types := _common_types(own, accepted)):
        return False
    both = _stricter_limits(own, accepted) | {"type": types}
    if "multipleOf" in accepted:
        both.setdefault("multipleOf", accepted["multipleOf"])
    if "items" in accepted and "prefixItems" not in own | accepted:
        both["items"] = _narrowed(own.get("items", True), accepted["items"], whole, depth + 1)
    return both


def _common_types(guard: JsonObject, accepted: JsonObject) -> list[str]:
    def types(schema: JsonObject) -> list[str]:
        named = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        return [*named, "integer"] if "number" in named else named

    common = [kind for kind in dict.fromkeys(types(accepted)) if not guard or kind in types(guard)]
    return [kind for kind in common if kind != "integer" or "number" not in common]


def _stricter_limits(guard: JsonObject, accepted: JsonObject) -> JsonObject:
    both = dict(guard)
    for sign, keywords in _LIMITS:
        # In draft 4, `exclusiveMinimum` is a boolean.
        limits = [(key, each[key]) for each in (guard, accepted) for key in keywords if key in each]
        if numbers := [(sign * limit, key != keywords[0], key) for key, limit in limits if type(limit) is not bool]:
            limit, _, strictest = max(numbers)
            both = {key: rule for key, rule in both.items() if key not in keywords} | {strictest: sign * limit}
    return both
