"""Describes a tool's parameters for the Tools page, as an outline in which each `$ref` is written out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from plangate.catalog.core.facts import MADE_BY_THE_TOOL
from plangate.common.jsontext import Json, JsonObject
from plangate.common.subschemas import Subschemas
from plangate.review.core.prose.bounds import describe_schema
from plangate.review.core.prose.phrases import Code, Phrase, as_json, join_phrases

_MAX_SUBSCHEMAS = 1_000
"""The most subschemas to visit for one tool. References can make a small schema unfold into a huge one."""
_MAX_DEPTH = 8
_LIMIT_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern"}
_LIMIT_KEYWORDS |= {"minItems", "maxItems", "type", "enum", "const"}


@dataclass(slots=True)
class Parameter:
    """One parameter. `words` says what it accepts, and `description` is the tool's own text."""

    name: str
    is_required: bool
    words: Phrase = field(default_factory=list)
    description: str = ""
    default: Phrase = field(default_factory=list)
    groups: list["Group"] = field(default_factory=list)
    """The nested parameters: one group for each kind of object that the value may be or contain."""


@dataclass(frozen=True, slots=True)
class Group:
    """The parameters of one object."""

    caption: str  # the `title` of the object's schema, if it has one
    parameters: list[Parameter]


def parameters_of(args_schema: JsonObject) -> list[Group]:
    """A tool's parameters, with one group for each shape that its arguments may take."""
    return _Outline(args_schema).parameter("", args_schema, True, ()).groups


class _Outline:
    """Builds the outline of one schema."""

    def __init__(self, schema: JsonObject) -> None:
        self._root, self._subschemas_left = Subschemas.root(schema), _MAX_SUBSCHEMAS

    def parameter(self, name: str, schema: Json, is_required: bool, ancestors: tuple[int, ...]) -> Parameter:
        found, schemas = Parameter(name, is_required), self._root.only(schema).any()
        found.words = self._describe(schema, found.groups, ancestors)
        found.description = next(iter(schemas.values_of("description")), "")
        if defaults := schemas.values_of("default"):
            found.default = [as_json(defaults[0])]
        elif schemas.values_of(MADE_BY_THE_TOOL):
            found.default = ["worked out by the tool"]
        return found

    def _describe(self, schema: Json, groups: list[Group], ancestors: tuple[int, ...]) -> Phrase:
        """Says what the schema accepts, and appends a `Group` to `groups` for each object in it.

        `ancestors` has an `id()` for each enclosing schema, to detect a schema that contains itself.
        """
        each = [self._describe_option(option, groups, ancestors) for option in self._options(schema, ())]
        distinct = [words for n, words in enumerate(each) if words not in each[:n]]
        return join_phrases(distinct, ", or ") or ["not shown here"]

    def _options(self, schema: Json, seen_refs: tuple[str, ...]) -> Iterator[JsonObject]:
        """Each thing that a value may be, as one schema with no `$ref`, `allOf`, `anyOf` or `oneOf`."""
        self._subschemas_left -= 1
        if self._subschemas_left < 0 or schema is False:
            return
        own = dict(schema) if isinstance(schema, dict) else {}
        if (reference := own.pop("$ref", None)) and reference not in seen_refs:
            own["allOf"], seen_refs = [self._root.referenced(reference), *own.get("allOf", ())], (*seen_refs, reference)
        if parts := own.pop("allOf", None):
            for option in self._options(parts[0], seen_refs):
                yield from self._options(_merged(option, own) | {"allOf": parts[1:]}, seen_refs)
        elif choices := own.pop("anyOf", None) or own.pop("oneOf", None):
            # Where a format has a pattern as its alternative, the format alone is easier to read.
            for choice in choices[:1] if _is_format_or_pattern(choices) else choices:
                for option in self._options(choice, seen_refs):
                    yield from self._options(_merged(own, option), seen_refs)
        else:
            yield own

    def _describe_option(self, schema: JsonObject, groups: list[Group], ancestors: tuple[int, ...]) -> Phrase:
        fields = {name: part for name, part in schema.get("properties", {}).items() if part is not False}
        inner = next(filter(None, map(schema.get, ("prefixItems", "items", "additionalProperties"))), None)
        if "$artifact" in fields:
            return ["an artifact"]  # a reference to a stored file
        if not fields and not isinstance(inner, dict | list):
            return _describe_scalar(schema)
        # `_merged` copies a schema but shares its subschemas, so the `id` of the first subschema identifies it.
        first = id(next(iter(fields.values())) if fields else inner)
        inside, noun = (*ancestors, first), "a list" if "items" in schema else "an object"
        if first in ancestors or len(ancestors) == _MAX_DEPTH:
            words = [f"{noun} like the one around it" if first in ancestors else noun]
        elif fields:
            required = schema.get("required", ())
            parameters = [self.parameter(name, part, name in required, inside) for name, part in fields.items()]
            groups.append(Group(schema.get("title", ""), parameters))
            words = [noun]
        elif isinstance(inner, list):
            words = ["a list of ", *join_phrases([self._describe(part, groups, inside) for part in inner], "; then ")]
        else:
            words = [f"{noun}{_item_count_words(schema)} (each: ", *self._describe(inner, groups, inside), ")"]
        return [*words, ", or null"] if "null" in schema.get("type", ()) else words


def _describe_scalar(schema: JsonObject) -> Phrase:
    limits = {keyword: rule for keyword, rule in schema.items() if keyword in _LIMIT_KEYWORDS}
    for end in ("Minimum", "Maximum"):
        # In JSON Schema draft 4, `exclusiveMinimum: true` makes `minimum` exclusive.
        if isinstance(limits.get(f"exclusive{end}"), bool) and limits.pop(f"exclusive{end}"):
            limits[f"exclusive{end}"] = limits.pop(end.lower())
    in_format = [" in the format ", Code(schema["format"])] if "format" in schema else []
    return [*describe_schema(limits).words, *in_format]


def _merged(first: JsonObject, second: JsonObject) -> JsonObject:
    properties = first.get("properties", {}) | second.get("properties", {})
    required = [*first.get("required", ()), *second.get("required", ())]
    return first | second | {"properties": properties, "required": required}


def _is_format_or_pattern(choices: list[Json]) -> bool:
    return [isinstance(choice, dict) and list(choice) for choice in choices] == [["format"], ["pattern"]]


def _item_count_words(schema: JsonObject) -> str:
    limits = {"minItems": "at least", "maxItems": "at most"}
    ends = [f"{words} {schema[key]:,}" for key, words in limits.items() if key in schema]
    return f" of {' and '.join(ends)}" if ends else ""
