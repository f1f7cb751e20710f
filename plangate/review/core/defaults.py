"""The defaults that a tool will use for what a call leaves out, at any depth."""

from dataclasses import dataclass

from plangate.catalog.core.facts import MADE_BY_THE_TOOL
from plangate.common.jsontext import Json, JsonObject, encode
from plangate.common.schemas import UNKNOWN
from plangate.common.subschemas import Subschemas
from plangate.plans.core.analysis import ALL_ARGUMENTS, Origin
from plangate.plans.core.values import is_marked, known_parts

_MOST_OPEN_PLACES = 2_000
_PAST_ANY_PREFIX = 10**9


@dataclass(frozen=True, slots=True)
class Default:
    place: str
    """Such as `options.dry_run`, or `lines[].quantity` for every element of a list."""
    value: Json
    """UNKNOWN where the tool makes one up, such as the time."""
    is_certain: bool
    """Otherwise it applies to some calls or elements only, or the run decides whether it does."""


def defaults_of(schema: Subschemas, args: JsonObject, origins: dict[str, Origin]) -> list[Default]:
    search = _Search()
    if ALL_ARGUMENTS in origins:
        for value in _possible(origins[ALL_ARGUMENTS], args):
            search.inside(value, schema, "")
    else:
        given = {name: _possible(origins[name], None if is_marked(args) else args[name]) for name in origins}
        whole = {name: values[0] if len(values) == 1 else UNKNOWN for name, values in given.items()}
        search.among(given, schema.of_partial(whole), "")
    return [Default(place, value, place not in search.may_be_given) for (place, _), value in search.found.items()]


def _possible(origin: Origin, template: Json) -> tuple[Json, ...]:
    return (known_parts(template),) if origin.sources else origin.values


class _Search:
    def __init__(self) -> None:
        self.found: dict[tuple[str, bytes], Json] = {}
        self.may_be_given: set[str] = set()
        self._open_places = 0
        self._around: set[int] = set()
        """The parts of the schema that are being searched without a given value. A recursive one ends there."""

    def inside(self, value: Json, schema: Subschemas, place: str) -> None:
        if not schema.parts:
            return
        if isinstance(value, dict):
            self.among({key: (part,) for key, part in value.items()}, schema.of_partial(value), place)
        elif isinstance(value, list):
            here = schema.of_partial(value)
            for index, part in enumerate(value):
                if isinstance(part, dict | list) or part == UNKNOWN:
                    self.inside(part, here.at(index), f"{place}[]")
        elif value == UNKNOWN:
            self._inside_open(schema, place)

    def among(self, given: dict[str, tuple[Json, ...]], here: Subschemas, place: str) -> None:
        for name in here.names:
            if name not in given:
                self._left_out(here.at(name), _joined(place, name))
        for name, values in given.items():
            self.may_be_given.add(_joined(place, name))
            for value in values:
                self.inside(value, here.at(name), _joined(place, name))

    def _left_out(self, schema: Subschemas, place: str) -> None:
        here, ids = schema.any(), set(map(id, schema.parts))
        for value in here.said("default")[:1] or [UNKNOWN for _ in here.said(MADE_BY_THE_TOOL)]:
            self.found[place, encode(value)] = value
            if value != UNKNOWN and not ids & self._around:
                self._around |= ids
                self.inside(value, schema, place)
                self._around -= ids

    def _inside_open(self, schema: Subschemas, place: str) -> None:
        here = schema.only(*(part for part in schema.any().parts if id(part) not in self._around))
        self._open_places += 1
        if not here.parts or self._open_places > _MOST_OPEN_PLACES:
            return
        self._around |= set(map(id, here.parts))
        for name in here.names:
            self.may_be_given.add(_joined(place, name))
            self._left_out(here.at(name), _joined(place, name))
            self._inside_open(here.at(name), _joined(place, name))
        firsts = [part for parts in here.said("prefixItems") for part in parts]
        self._inside_open(here.only(*firsts, *here.at(_PAST_ANY_PREFIX).parts), f"{place}[]")
        by_pattern = [part for parts in here.said("patternProperties") for part in parts.values()]
        self._inside_open(here.only(*by_pattern, *here.said("additionalProperties")), _joined(place, "*"))
        self._around -= set(map(id, here.parts))


def _joined(place: str, name: str) -> str:
    return f"{place}.{name}" if place else name
