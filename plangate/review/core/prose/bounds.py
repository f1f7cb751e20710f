"""Puts a JSON Schema into words, such as a guard: the schema with which a plan limits an argument of a call.

The words may allow more than the schema does, and never less.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from plangate.common.jsontext import Json, JsonObject
from plangate.common.subschemas import Subschemas
from plangate.common.wording import counted
from plangate.plans.core.authored_schemas import ANNOTATIONS, DIALECT
from plangate.review.core.prose.narrowing import narrowed_by_tool
from plangate.review.core.prose.phrases import Code, Phrase, and_list, as_json, format_number, join_phrases

GuardStrength: TypeAlias = Literal["none", "weak", "tight"]
"""How much a schema restricts. `none` allows anything. `weak` leaves the size or the content open, or can't be put into
words. `tight` fixes the range or the choices."""

_FORMATS = {"email": "email address", "date": "date", "date-time": "date and time", "uuid": "UUID", "uri": "URI"}
_DESCRIBED_KEYWORDS = {
    *("type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern"),
    *("items", "minItems", "maxItems", "properties", "required", "multipleOf"),
}


@dataclass(frozen=True, slots=True)
class Bound:
    """What a schema allows."""

    words: Phrase
    strength: GuardStrength


def describe_schema(schema: Json) -> Bound:
    """Puts a valid schema into words, and rates how much it restricts."""
    if isinstance(schema, bool):
        return Bound(["anything"], "none") if schema else Bound(["nothing at all"], "tight")
    schema = {key: rule for key, rule in schema.items() if not _is_annotation(key, rule)}
    if schema.keys() <= {"$defs", "definitions"}:
        return Bound(["anything"], "none")
    if "$schema" in schema:
        # Under an older draft, some of the keywords below mean something else, or nothing.
        return _quote_as_json(schema)
    if "const" in schema:
        return Bound(["exactly ", as_json(schema["const"])], "tight")
    if "enum" in schema:
        return Bound(and_list([[as_json(choice)] for choice in schema["enum"]], "or") or ["nothing at all"], "tight")
    if "type" not in schema:
        # `maximum` alone says nothing about a string, nor `maxLength` about a number.
        is_choice = schema.keys() == {"anyOf"}
        return _any_of([describe_schema(option) for option in schema["anyOf"]]) if is_choice else _quote_as_json(schema)
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    found = _any_of([_describe_type(kind, schema) for kind in kinds])
    further = {key: rule for key, rule in schema.items() if not _is_described(key, rule)}
    rest = [", with a further rule that may exclude nothing: ", as_json(further)] if further else []
    return Bound(found.words + rest, found.strength)


def describe_guard(guard: Json, argument: str, args_schema: Subschemas) -> Bound:
    """Describes the values of an argument that both the plan's guard and the tool's `args_schema` allow.

    If the guard allows anything, the strength is `none`, unless the tool's own schema is `tight`.
    """
    own, both = describe_schema(guard), describe_schema(narrowed_by_tool(guard, argument, args_schema))
    return Bound(both.words, "none") if own.strength == "none" and both.strength != "tight" else both


def _is_annotation(key: str, rule: Json) -> bool:
    """Whether the keyword checks nothing. If shown, free text such as a `description` could be taken for a limit."""
    return key in ANNOTATIONS or key.startswith("x-") or (key == "$schema" and rule.rstrip("#") == DIALECT)


def _is_described(key: str, rule: Json) -> bool:
    """Whether `_describe_type` puts this keyword into words."""
    is_closed = key == "additionalProperties" and rule is False
    return key in _DESCRIBED_KEYWORDS or (key == "format" and rule in _FORMATS) or is_closed


def _quote_as_json(schema: JsonObject) -> Bound:
    return Bound(["perhaps anything, of any type, under a rule that has no plain wording: ", as_json(schema)], "weak")


def _any_of(options: list[Bound]) -> Bound:
    strengths = {option.strength for option in options}
    strength: GuardStrength = "none" if "none" in strengths else "weak" if "weak" in strengths else "tight"
    return Bound(join_phrases([option.words for option in options], ", or "), strength)


def _describe_type(kind: str, schema: JsonObject) -> Bound:
    match kind:
        case "integer" | "number":
            return _describe_number("whole number" if kind == "integer" else "number", schema)
        case "string":
            return _describe_string(schema)
        case "array":
            return _describe_array(schema)
        case "object":
            return _describe_object(schema)
    return Bound(["true or false" if kind == "boolean" else "null"], "tight")


def _describe_number(noun: str, schema: JsonObject) -> Bound:
    def limits(*wordings: tuple[str, str]) -> list[str]:
        return [f"{words} {format_number(schema[key])}" for key, words in wordings if key in schema]

    low = limits(("minimum", "at least"), ("exclusiveMinimum", "more than"))
    high = limits(("maximum", "at most"), ("exclusiveMaximum", "less than"))
    if "multipleOf" in schema:
        whole = "whole " if noun != "number" and schema["multipleOf"] % 1 else ""
        noun = f"{whole}multiple of {format_number(schema['multipleOf'])}"
    if not low and not high:
        return Bound([f"any {noun}, however large"], "weak")
    if len(low + high) == 2 and schema.keys() >= {"minimum", "maximum"}:
        least, most = format_number(schema["minimum"]), format_number(schema["maximum"])
        return Bound([f"a {noun} from {least} to {most}"], "tight")
    open_end = "" if low and high else f", with no {'upper' if low else 'lower'} limit"
    link = "that is" if "multipleOf" in schema else "of"
    return Bound([f"a {noun} {link} {' and '.join(low + high)}{open_end}"], "weak" if open_end else "tight")


def _size_words(least: float, most: float | None, unit: str) -> str:
    if most is None:
        return f" of at least {counted(int(least), unit)}" if least else ""
    return f" of {f'{int(least):,}' if least else 'up'} to {counted(int(most), unit)}"


def _describe_string(schema: JsonObject) -> Bound:
    noun = _FORMATS.get(schema.get("format", ""), "text")
    words = f"any {noun}{_size_words(schema.get('minLength', 0), schema.get('maxLength'), 'character')}"
    if "pattern" in schema:
        # A pattern need not match the whole text, and nothing here can tell how much it lets through.
        return Bound([f"{words} that contains a match for the pattern ", Code(schema["pattern"])], "weak")
    # A short text can still be any address or any command.
    return Bound([words], "weak")


def _describe_array(schema: JsonObject) -> Bound:
    size = _size_words(schema.get("minItems", 0), schema.get("maxItems"), "item") or " of any length"
    each = describe_schema(schema.get("items", True))
    which = "each after the first few" if "prefixItems" in schema else "each"
    is_tight = "maxItems" in schema and each.strength == "tight" and "prefixItems" not in schema
    return Bound([f"a list{size} ({which}: ", *each.words, ")"], "tight" if is_tight else "weak")


def _describe_object(schema: JsonObject) -> Bound:
    fields = {name: describe_schema(field) for name, field in schema.get("properties", {}).items()}
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    required = set(schema.get("required", []))
    parts: list[Phrase] = [
        [Code(name), " (" if name in required else " (optional: ", *field.words, ")"] for name, field in fields.items()
    ]
    parts.append(["nothing else" if closed else "perhaps other fields"])
    is_tight = closed and all(field.strength == "tight" for field in fields.values())
    words = ["an object with ", *and_list(parts)] if fields else ["an empty object" if closed else "any object"]
    return Bound(words, "tight" if is_tight else "weak")
