"""Finds the defaults that a tool will use for what a call leaves out, in its arguments or deeper inside them."""

from dataclasses import dataclass

from plangate.catalog.core.facts import MADE_BY_THE_TOOL
from plangate.common.jsontext import Json, JsonObject, encode
from plangate.common.schemas import UNKNOWN
from plangate.common.subschemas import Subschemas
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis, Origin
from plangate.plans.core.nodes import Call
from plangate.plans.core.values import known_parts

_MAX_UNKNOWN_PATHS = 2_000
"""How many paths are searched inside values that are decided during the run."""
_INDEX_PAST_PREFIX_ITEMS = 10**9
"""A list index so high that only the schema's `items` applies to it."""


@dataclass(frozen=True, slots=True)
class Default:
    """A default from a tool's schema, and where it applies."""

    path: str
    """Such as `options.dry_run`, or `lines[].quantity` for every element of a list."""
    value: Json
    """UNKNOWN where the tool makes one up, such as the time."""
    is_certain: bool
    """False if it applies only to some calls or elements, or if the run decides whether it applies."""


class Defaults:
    """Finds the defaults for the calls of one plan. A large constant that many of them get is searched only once."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._searched: dict[tuple[object, ...], tuple[Json, _SearchForDefaults]] = {}

    def of(self, node: str, call: Call) -> list[Default]:
        schema, origins = self._analysis.args_schema(call.tool), self._analysis.arguments(node)
        search = _SearchForDefaults()
        if ALL_ARGUMENTS in origins:
            for value in _possible_values(origins[ALL_ARGUMENTS], call.args):
                search.walk(value, schema, "")
        else:
            given = {name: _possible_values(origin, call.args.get(name)) for name, origin in origins.items()}
            here = schema.of_partial({name: each[0] if len(each) == 1 else UNKNOWN for name, each in given.items()})
            search.note_missing(given, here, "")
            for name, values in given.items():
                for value in values:
                    if isinstance(value, dict | list) or value == UNKNOWN:
                        search.add(self._cached_search(value, here.at(name), name))
        return [Default(path, value, path not in search.may_be_given) for (path, _), value in search.found.items()]

    def _cached_search(self, value: Json, schema: Subschemas, name: str) -> "_SearchForDefaults":
        if (key := (name, id(value), *map(id, schema.parts))) not in self._searched:
            self._searched[key] = value, _SearchForDefaults()  # Keeping the value stops its `id` being reused.
            self._searched[key][1].walk(value, schema, name)
        return self._searched[key][1]


def _possible_values(origin: Origin, template: Json) -> tuple[Json, ...]:
    """The values that an argument may have. A part that is decided during the run is UNKNOWN."""
    return (known_parts(template),) if origin.dependencies else origin.values


class _SearchForDefaults:
    """Walks a value and its schema together, and collects the default of each property that the value lacks.

    `schema` is all the subschemas for one place in the value. The local `here` keeps those that the value can match.
    """

    def __init__(self) -> None:
        self.found: dict[tuple[str, bytes], Json] = {}
        """Each default, by its path and its JSON."""
        self.may_be_given: set[str] = set()
        """The paths for which some call, or some element of a list, may give a value of its own."""
        self._unknown_path_count = 0
        self._visiting: set[int] = set()
        """The ids of the schemas that the search is inside of, so that it ends on a recursive schema."""

    def add(self, other: "_SearchForDefaults") -> None:
        self.found |= other.found
        self.may_be_given |= other.may_be_given

    def walk(self, value: Json, schema: Subschemas, path: str) -> None:
        if not schema.parts:
            return
        if isinstance(value, dict):
            here = schema.of_partial(value)
            self.note_missing(value, here, path)
            for name, part in value.items():
                self.may_be_given.add(_child_path(path, name))
                self.walk(part, here.at(name), _child_path(path, name))
        elif isinstance(value, list):
            here = schema.of_partial(value)
            for index, part in enumerate(value):
                if isinstance(part, dict | list) or part == UNKNOWN:
                    self.walk(part, here.at(index), f"{path}[]")
        elif value == UNKNOWN:
            self._walk_unknown(schema, path)

    def note_missing(self, given: JsonObject, here: Subschemas, path: str) -> None:
        for name in here.names:
            if name not in given:
                self._note_default(here.at(name), _child_path(path, name))

    def _note_default(self, schema: Subschemas, path: str) -> None:
        here, ids = schema.any(), set(map(id, schema.parts))
        for value in here.values_of("default")[:1] or [UNKNOWN for _ in here.values_of(MADE_BY_THE_TOOL)]:
            self.found[path, encode(value)] = value
            if value != UNKNOWN and not ids & self._visiting:
                self._visiting |= ids
                self.walk(value, schema, path)
                self._visiting -= ids

    def _walk_unknown(self, schema: Subschemas, path: str) -> None:
        """Searches a value that is decided during the run, and so may leave out anything."""
        here = schema.only(*(part for part in schema.any().parts if id(part) not in self._visiting))
        self._unknown_path_count += 1
        if not here.parts or self._unknown_path_count > _MAX_UNKNOWN_PATHS:
            return
        self._visiting |= set(map(id, here.parts))
        for name in here.names:
            self.may_be_given.add(_child_path(path, name))
            self._note_default(here.at(name), _child_path(path, name))
            self._walk_unknown(here.at(name), _child_path(path, name))
        prefix_items = [part for parts in here.values_of("prefixItems") for part in parts]
        self._walk_unknown(here.only(*prefix_items, *here.at(_INDEX_PAST_PREFIX_ITEMS).parts), f"{path}[]")
        by_pattern = [part for parts in here.values_of("patternProperties") for part in parts.values()]
        self._walk_unknown(here.only(*by_pattern, *here.values_of("additionalProperties")), _child_path(path, "*"))
        self._visiting -= set(map(id, here.parts))


def _child_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
