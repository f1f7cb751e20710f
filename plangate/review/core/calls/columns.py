"""The columns of the table that shows an approver many calls to one tool.

A column is one argument across all the calls, or one field of the records that the arguments came from.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from msgspec import UNSET

from plangate.common.jsontext import Json, encode_sorted
from plangate.review.core.calls import outliers
from plangate.review.core.calls.outliers import Outliers
from plangate.review.core.prose.phrases import Code, Phrase, format_number

_MAX_FIELDS = 40  # Objects with more fields stay whole, in one column.
_MAX_DEPTH = 3  # how many levels of nested objects are split into columns
_SHORT_BYTES = 60
"""A value with longer JSON is shown once above the table, and each call shows only how its own differs."""


class Cell(NamedTuple):
    """One call's value in one column."""

    column: "Column"
    value: Json
    """UNSET where this call has none."""
    stands_out: bool

    @property
    def is_missing(self) -> bool:
        return self.value is UNSET

    @property
    def is_usual(self) -> bool:
        return self.column.key(self.value) == self.column.key(self.column.usual)


class Column:
    """Each call's value at `path`, a chain of field names, in the order of the calls. UNSET where a call has none."""

    def __init__(self, path: tuple[str, ...], values: Sequence[Json]) -> None:
        self.path, self.values = path, values
        self.keys = [self.key(value) for value in values]  # each value as JSON
        self.counts = Counter(self.keys)

    @staticmethod
    def key(value: Json) -> bytes:
        """The value as JSON, to compare by, since Python's `==` takes `true` for 1."""
        return b"" if value is UNSET else encode_sorted(value)

    @property
    def name(self) -> str:
        return " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} ".join(self.path)

    @property
    def is_shared(self) -> bool:
        """Whether every call has the same value."""
        return len(self.counts) == 1

    @cached_property
    def outliers(self) -> list[Outliers]:
        """Up to two groups of odd values: the rare ones, and those of an unusual size, type or wording."""
        if self.is_shared:
            return []
        types = ["number" if type(value) in (int, float) else type(value).__name__ for value in self.values]
        if set(types) == {"number"}:
            unlike = outliers.far([Decimal(key.decode()) for key in self.keys])
        elif of_another_type := outliers.different(types):
            unlike = of_another_type._replace(kind="unlike")
        else:
            unlike = outliers.unlike(self.values if set(types) == {"str"} else [key.decode() for key in self.keys])
        return list(filter(None, (outliers.different(self.keys), unlike)))

    def stands_out(self, index: int) -> bool:
        return any(index in found.indexes for found in self.outliers)

    @cached_property
    def usual(self) -> Json:
        """The commonest value that is not an outlier, and the first in a tie. UNSET if there is none."""
        indexes = (index for index, key in enumerate(self.keys) if key and not self.stands_out(index))
        index = max(indexes, key=lambda index: self.counts[self.keys[index]], default=None)
        return UNSET if index is None else self.values[index]

    @cached_property
    def usual_count(self) -> int:
        return self.counts[self.key(self.usual)]

    @cached_property
    def is_shown_above(self) -> bool:
        """Whether the usual value is shown once above the table, and not in each line."""
        is_long = len(self.key(self.usual)) > _SHORT_BYTES
        return self.is_shared or (is_long and (isinstance(self.usual, str) or self.usual_count > 1))

    def cell(self, index: int) -> Cell:
        return Cell(self, self.values[index], self.stands_out(index))

    def describe_outliers(self, found: Outliers) -> Phrase:
        """Says how these outliers differ, as in "23 say this; 1 says something else"."""
        rest = [value for index, value in enumerate(self.values) if index not in found.indexes]
        odd_count = len(found.indexes)
        verbs = ("is", "says", "gives") if odd_count == 1 else ("are", "say", "give")
        are, say, give = (f"{odd_count:,} {verb}" for verb in verbs)
        if found.kind == "far":
            low, high = format_number(min(rest)), format_number(max(rest))
            return [f"{len(rest):,} are {low if low == high else f'from {low} to {high}'}; {are} far from that"]
        if found.kind == "unlike":
            return [f"{len(rest):,} are alike; {are} not like them"]
        if self.counts[self.key(rest[0])] < len(rest):
            return [f"{len(rest):,} say the same few things; {say} something else"]
        if rest[0] is UNSET:
            return [f"{len(rest):,} leave it out; {give} it"]
        text = rest[0] if isinstance(rest[0], str) and rest[0].strip() else self.key(rest[0]).decode()
        usual = Code(text) if len(text) <= _SHORT_BYTES else "the same"
        return [f"{len(rest):,} say ", usual, f"; {say} something else"]


def columns_of(values: Sequence[Json], path: tuple[str, ...] = ()) -> Iterator[Column]:
    """A column for each field of these objects, and of the objects inside them. Other values are one column."""
    objects = [value for value in values if value is not UNSET]
    if len(path) < _MAX_DEPTH and all(isinstance(each, dict) and (each or not path) for each in objects):
        names = dict.fromkeys(name for each in objects for name in each)
        # Where few calls share the fields of an inner object, its empty cells would far outnumber its values.
        is_sparse = path and len(names) * len(values) > _MAX_FIELDS * sum(map(len, objects))
        if len(names) <= _MAX_FIELDS and not is_sparse:
            for name in names:
                inner = [UNSET if value is UNSET else value.get(name, UNSET) for value in values]
                yield from columns_of(inner, (*path, name))
            return
    yield Column(path, values)
