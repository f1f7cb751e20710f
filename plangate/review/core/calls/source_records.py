"""Finds the records that a previewed call's values came from, so that a wrong one can be recognized."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache

from plangate.common.jsontext import Json, JsonObject, encode_sorted
from plangate.plans.core.preview import Lookup, ShownCall
from plangate.review.core.calls.rows import SourceRecord

_MAX_RECORDS = 3
_MAX_DEPTH = 3
_MAX_CANDIDATES = 3
"""A value that more records have, such as a status, does not tell which of them is meant."""


class SourceRecords:
    """Finds records in a preview's look-ups, and nowhere else: an author could make up any element of a list."""

    def __init__(self, lookups: list[Lookup], models: Container[str]) -> None:
        self._source = cache(lambda place: _Source(lookups[place], lookups[place].tool in models))

    def behind(self, call: ShownCall, open_names: Iterable[str]) -> tuple[SourceRecord, ...]:
        """`open_names` are the call's arguments that are not constants."""
        values = [call.args[name] for name in open_names if name in call.args]
        found = (record for place in call.sources for record in self._source(place).records(call.element, values))
        return tuple(found)[:_MAX_RECORDS]


class _Source:
    """One look-up's result, with the records of its lists indexed by what they hold."""

    def __init__(self, lookup: Lookup, is_model: bool) -> None:
        self._whole = SourceRecord(lookup.tool, lookup.args, lookup.value, is_model)
        self._named = self._whole._replace(value=None)
        self._listed = [self._whole._replace(value=each) for each in _listed(lookup.value, 0)]
        self._by_text = {encode_sorted(each.value): each for each in self._listed}
        self._by_field: defaultdict[Json, list[SourceRecord]] = defaultdict(list)
        fields = lookup.value.values() if isinstance(lookup.value, dict) else ()
        is_record_itself = sum(not isinstance(field, list | dict) for field in fields) > 1
        self._around = [self._whole] if is_record_itself else []

    def records(self, element: Json, values: list[Json]) -> list[SourceRecord]:
        if self._whole.value in values:
            return [self._named]  # The argument already shows it.
        if not self._listed:
            return [self._whole]
        if exact := isinstance(element, dict) and self._by_text.get(encode_sorted(element)):
            return [exact, *self._around]
        best = self._best_match(set(_scalars([element, *values])))
        return [best, *self._around] if best else [self._whole]

    def _best_match(self, wanted: set[Json]) -> SourceRecord | None:
        """The one record that has the most of these values."""
        if not self._by_field:
            for record in self._listed:
                for field in set(_scalars(record.value.values())):
                    self._by_field[field].append(record)
        having = (self._by_field.get(value, []) for value in wanted)
        candidates = {id(each): each for records in having if len(records) <= _MAX_CANDIDATES for each in records}
        scored = [(len(wanted.intersection(_scalars(each.value.values()))), each) for each in candidates.values()]
        best = [each for score, each in scored if score == max(score for score, _ in scored)]
        return best[0] if len(best) == 1 else None


def _listed(value: Json, depth: int) -> Iterator[JsonObject]:
    """The objects in the value's outermost lists."""
    if isinstance(value, list):
        yield from (each for each in value if isinstance(each, dict))
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for field in value.values():
            yield from _listed(field, depth + 1)


def _scalars(values: Iterable[Json]) -> Iterator[Json]:
    return (value for value in values if type(value) in (str, int, float))
