"""Finds the record, such as an order, that a call's arguments came from, so an approver can spot a mix-up.

It searches the look-ups: the read-only calls that were made, before approval, to preview the plan.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, cached_property

from plangate.common.jsontext import Json, JsonObject, encode_sorted
from plangate.plans.core.preview import Lookup, ShownCall
from plangate.review.core.calls.rows import SourceRecord

_MAX_RECORDS_PER_CALL = 3
_MAX_DEPTH = 3  # how many levels of nested objects are searched for lists
_MAX_CANDIDATES = 3
"""A value that is shared by more records than this, such as a status, does not tell which of them is meant."""


class SourceRecords:
    """Finds records in a preview's look-ups. Any other data could have been invented by the plan's author."""

    def __init__(self, lookups: list[Lookup], models: Container[str]) -> None:
        """`models` are the names that belong to language models and not to tools."""
        self._result_at = cache(lambda index: _LookupResult(lookups[index], lookups[index].tool in models))

    def records_for(self, call: ShownCall, computed_args: Iterable[str]) -> tuple[SourceRecord, ...]:
        """The records that the call's arguments came from. `computed_args` names those that are not constants."""
        values = [call.args[name] for name in computed_args if name in call.args]
        found = (record for index in call.sources for record in self._result_at(index).records(call.element, values))
        return tuple(found)[:_MAX_RECORDS_PER_CALL]


class _LookupResult:
    """One look-up's result, with each object in its lists as a record, indexed by content."""

    def __init__(self, lookup: Lookup, is_model: bool) -> None:
        self._whole = SourceRecord(lookup.tool, lookup.args, lookup.value, is_model)
        self._without_value = self._whole._replace(value=None)
        self._list_records = [self._whole._replace(value=each) for each in _objects_in_lists(lookup.value, 0)]
        self._by_json = {encode_sorted(each.value): each for each in self._list_records}
        fields = lookup.value.values() if isinstance(lookup.value, dict) else ()
        # Several plain fields beside its lists make the result a record too, such as an order with its lines.
        is_record_itself = sum(not isinstance(field, list | dict) for field in fields) > 1
        self._enclosing = [self._whole] if is_record_itself else []

    def records(self, element: Json, values: list[Json]) -> list[SourceRecord]:
        """The records behind a call. `values` are its arguments, and `element` is its item if it loops over a list."""
        if self._whole.value in values:
            return [self._without_value]  # The whole result is an argument, so the approver sees it already.
        if not self._list_records:
            return [self._whole]
        if exact := isinstance(element, dict) and self._by_json.get(encode_sorted(element)):
            return [exact, *self._enclosing]
        best = self._best_match(set(_scalars([element, *values])))
        return [best, *self._enclosing] if best else [self._whole]

    @cached_property
    def _by_field_value(self) -> dict[Json, list[SourceRecord]]:
        records = defaultdict(list)
        for record in self._list_records:
            for field in set(_scalars(record.value.values())):
                records[field].append(record)
        return records

    def _best_match(self, wanted: set[Json]) -> SourceRecord | None:
        """The record whose fields hold the most of these values. None if there is a tie, or no match."""
        having = (self._by_field_value.get(value, []) for value in wanted)
        candidates = {id(each): each for records in having if len(records) <= _MAX_CANDIDATES for each in records}
        scored = [(len(wanted.intersection(_scalars(each.value.values()))), each) for each in candidates.values()]
        highest = max((score for score, _ in scored), default=0)
        best = [each for score, each in scored if score == highest]
        return best[0] if len(best) == 1 else None


def _objects_in_lists(value: Json, depth: int) -> Iterator[JsonObject]:
    if isinstance(value, list):
        yield from (each for each in value if isinstance(each, dict))
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for field in value.values():
            yield from _objects_in_lists(field, depth + 1)


def _scalars(values: Iterable[Json]) -> Iterator[Json]:
    return (value for value in values if type(value) in (str, int, float))
