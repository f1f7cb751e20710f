"""Finds the few values that stand out in a column of a table of planned calls, for an approver to check."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias, TypeVar

Kind: TypeAlias = Literal["different", "far", "unlike", "duplicate"]
"""How values stand out. The function of the same name says what each means."""
Number = TypeVar("Number", int, Decimal)

_MIN_VALUES = 3
"""The fewest values from which to tell what is usual."""
_MAX_DEVIATIONS = 7
"""How many median absolute deviations a usual number, or a usual text's length, can be from the median."""
_MIN_EXTRA_CHARACTERS = 20
"""A text stands out for its length only if it exceeds the median by more than this."""
_WORD = re.compile(r"\w+")


class Outliers(NamedTuple):
    """The indexes of the values that stand out, and why they do."""

    kind: Kind
    indexes: frozenset[int]


def different(values: Sequence[Hashable]) -> Outliers | None:
    """The values that differ from the majority's. With no majority, the rare ones, if common values make up 80%."""
    counts, total = Counter(values), len(values)
    if total < _MIN_VALUES or len(counts) == 1:
        return None
    usual = {value for value, count in counts.items() if count * 2 > total}
    if not usual:
        usual = {value for value, count in counts.items() if count >= max(_MIN_VALUES, total / 8)}
        if sum(counts[value] for value in usual) < total * 0.8:
            return None
    return _outliers("different", [value not in usual for value in values])


def far(numbers: Sequence[Decimal]) -> Outliers | None:
    """The numbers that lie well outside the spread of the rest, or beyond a tenfold gap from them."""
    median, deviation = _median_and_deviation(numbers)
    distinct = set(numbers)
    sizes = sorted({max(abs(number), Decimal(1)) for number in distinct})
    gaps = [(low, high) for low, high in pairwise(sizes) if high > 10 * low]

    def is_far(number: Decimal) -> bool:
        smaller, larger = sorted((abs(number), abs(median)))
        if abs(number - median) > _MAX_DEVIATIONS * deviation and (larger > 2 * smaller or number * median < 0):
            return True
        return any(smaller <= low and high <= larger for low, high in gaps)

    if not (gaps or is_far(min(distinct)) or is_far(max(distinct))):
        return None
    odd = set(filter(is_far, distinct))
    return _outliers_if_few("far", [number in odd for number in numbers])


def unlike(texts: Sequence[str]) -> Outliers | None:
    """The texts that lack a word which nearly all have, or are much longer: another domain, or one more sentence."""
    words = [set(_WORD.findall(text)) for text in texts]
    counts = Counter(word for each in words for word in each)
    common = {word for word, count in counts.items() if count >= len(texts) - max(1, len(texts) // 5)}
    median, deviation = _median_and_deviation([len(text) for text in texts])
    longest = median + max(_MIN_EXTRA_CHARACTERS, _MAX_DEVIATIONS * deviation)
    stands_out = [not common <= each or len(text) > longest for text, each in zip(texts, words, strict=True)]
    return _outliers_if_few("unlike", stands_out)


def duplicate(values: Sequence[Hashable]) -> Outliers | None:
    """The values that occur more than once, in a column whose values are mostly distinct."""
    counts = Counter(values)
    return _outliers("duplicate", [counts[value] > 1 for value in values]) if len(counts) * 2 > len(values) else None


def _median_and_deviation(numbers: Sequence[Number]) -> tuple[Number, Number]:
    median = median_low(numbers)
    return median, median_low([abs(number - median) for number in numbers])


def _outliers_if_few(kind: Kind, stands_out: list[bool]) -> Outliers | None:
    """None if more than a third stand out, since those are then not unusual."""
    return _outliers(kind, stands_out) if sum(stands_out) * 3 <= len(stands_out) else None


def _outliers(kind: Kind, stands_out: list[bool]) -> Outliers | None:
    indexes = frozenset(index for index, is_outlier in enumerate(stands_out) if is_outlier)
    return Outliers(kind, indexes) if indexes else None
