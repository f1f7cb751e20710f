"""A JSON Schema in plain words. The words may allow more than the schema does, and never less."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.authored_schemas import DIALECT
from plangate.review.core.phrases import Code, Phrase, counted, figure, joined, listed, written

GuardStrength: TypeAlias = Literal["none", "loose", "firm"]
"""`none` lets anything through. `loose` leaves the size or the content open, or can't be put into words."""

_REMARKS = {"title", "description", "default", "examples", "$comment", "deprecated", "readOnly", "writeOnly"}
_REMARKS |= {"contentEncoding", "contentMediaType"}
_FORMATS = {"email": "email address", "date": "date", "date-time": "date and time", "uuid": "UUID", "uri": "URI"}
_SAID = {
    *("type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern"),
    *("items", "minItems", "maxItems", "properties", "required"),
}


@dataclass(frozen=True, slots=True)
class Bound:
    words: Phrase
    strength: GuardStrength


def bound(schema: Json) -> Bound:
    """The schema is a valid one."""
    if isinstance(schema, bool):
        return Bound(["anything"], "none") if schema else Bound(["nothing at all"], "firm")
    schema = {key: rule for key, rule in schema.items() if not _is_remark(key, rule)}
    if schema.keys() <= {"$defs", "definitions"}:
        return Bound(["anything"], "none")
    if "$schema" in schema:
        # Under an older draft, some of the keywords below mean something else, or nothing.
        return _unsaid(schema)
    if "const" in schema:
        return Bound(["exactly ", written(schema["const"])], "firm")
    if "enum" in schema:
        return Bound(listed([[written(choice)] for choice in schema["enum"]], "or") or ["nothing at all"], "firm")
    if "type" not in schema:
        # `maximum` alone says nothing about a string, nor `maxLength` about a number.
        is_choice = schema.keys() == {"anyOf"}
        return _either([bound(option) for option in schema["anyOf"]]) if is_choice else _unsaid(schema)
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    found = _either([_of_type(kind, schema) for kind in kinds])
    further = {key: rule for key, rule in schema.items() if not _is_said(key, rule)}
    rest = [", with a further rule that may exclude nothing: ", written(further)] if further else []
    return Bound(found.words + rest, found.strength)


def _is_remark(key: str, rule: Json) -> bool:
    """It checks nothing, so showing it could only pass an author's words off as a bound."""
    return key in _REMARKS or key.startswith("x-") or (key == "$schema" and rule.rstrip("#") == DIALECT)


def _is_said(key: str, rule: Json) -> bool:
    return key in _SAID or (key == "format" and rule in _FORMATS) or (key == "additionalProperties" and rule is False)


def _unsaid(schema: JsonObject) -> Bound:
    return Bound(["perhaps anything, of any type, under a rule that has no plain wording: ", written(schema)], "loose")


def _either(options: list[Bound]) -> Bound:
    strengths = {option.strength for option in options}
    strength: GuardStrength = "none" if "none" in strengths else "loose" if "loose" in strengths else "firm"
    return Bound(joined([option.words for option in options], ", or "), strength)


def _of_type(kind: str, schema: JsonObject) -> Bound:
    match kind:
        case "integer" | "number":
            return _number("whole number" if kind == "integer" else "number", schema)
        case "string":
            return _text(schema)
        case "array":
            return _list(schema)
        case "object":
            return _record(schema)
    return Bound(["true or false" if kind == "boolean" else "null"], "firm")


def _number(noun: str, schema: JsonObject) -> Bound:
    def limits(*wordings: tuple[str, str]) -> list[str]:
        return [f"{words} {figure(schema[key])}" for key, words in wordings if key in schema]

    low = limits(("minimum", "at least"), ("exclusiveMinimum", "more than"))
    high = limits(("maximum", "at most"), ("exclusiveMaximum", "less than"))
    if not low and not high:
        return Bound([f"any {noun}, however large"], "loose")
    if len(low + high) == 2 and schema.keys() >= {"minimum", "maximum"}:
        return Bound([f"a {noun} from {figure(schema['minimum'])} to {figure(schema['maximum'])}"], "firm")
    open_end = "" if low and high else f", with no {'upper' if low else 'lower'} limit"
    return Bound([f"a {noun} of {' and '.join(low + high)}{open_end}"], "loose" if open_end else "firm")


def _size(least: float, most: float | None, unit: str) -> str:
    if most is None:
        return f" of at least {counted(int(least), unit)}" if least else ""
    return f" of {f'{int(least):,}' if least else 'up'} to {counted(int(most), unit)}"


def _text(schema: JsonObject) -> Bound:
    noun = _FORMATS.get(schema.get("format", ""), "text")
    words = f"any {noun}{_size(schema.get('minLength', 0), schema.get('maxLength'), 'character')}"
    if "pattern" in schema:
        # A pattern need not match the whole text, and nothing here can tell how much it lets through.
        return Bound([f"{words} that contains a match for the pattern ", Code(schema["pattern"])], "loose")
    # A short text can still be any address or any command.
    return Bound([words], "loose")


def _list(schema: JsonObject) -> Bound:
    size = _size(schema.get("minItems", 0), schema.get("maxItems"), "item") or " of any length"
    each = bound(schema.get("items", True))
    which = "each after the first few" if "prefixItems" in schema else "each"
    firm = "maxItems" in schema and each.strength == "firm" and "prefixItems" not in schema
    return Bound([f"a list{size} ({which}: ", *each.words, ")"], "firm" if firm else "loose")


def _record(schema: JsonObject) -> Bound:
    fields = {name: bound(field) for name, field in schema.get("properties", {}).items()}
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    required = set(schema.get("required", []))
    parts: list[Phrase] = [
        [Code(name), " (" if name in required else " (optional: ", *field.words, ")"] for name, field in fields.items()
    ]
    parts.append(["nothing else" if closed else "perhaps other fields"])
    firm = closed and all(field.strength == "firm" for field in fields.values())
    words = ["an object with ", *listed(parts)] if fields else ["an empty object" if closed else "any object"]
    return Bound(words, "firm" if firm else "loose")
