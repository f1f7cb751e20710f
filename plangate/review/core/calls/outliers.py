"""Finds the few values in a column that are unlike the rest."""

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

_FEWEST = 3
"""Of two values, neither is the usual one."""
_DEVIATIONS = 7
"""How many median deviations lie between the middle and what counts as far from it."""
_EXTRA_CHARACTERS = 20
_WORD = re.compile(r"\w+")


class Outliers(NamedTuple):
    """The places of the values that stand out, and why they do."""

    kind: Kind
    places: frozenset[int]


def different(values: Sequence[Hashable]) -> Outliers | None:
    """The values other than the one that most have. Where a few values are common, those that are rare."""
    counts, total = Counter(values), len(values)
    if total < _FEWEST or len(counts) == 1:
        return None
    usual = {value for value, count in counts.items() if count * 2 > total}
    if not usual:
        usual = {value for value, count in counts.items() if count >= max(_FEWEST, total / 8)}
        if sum(counts[value] for value in usual) < total * 0.8:
            return None
    return _among("different", [value not in usual for value in values])


def far(numbers: Sequence[Decimal]) -> Outliers | None:
    """The numbers that lie well outside the spread of the rest, or beyond a tenfold gap from them."""
    middle, spread = _middle_and_spread(numbers)
    distinct = set(numbers)
    sizes = sorted({max(abs(number), Decimal(1)) for number in distinct})
    gaps = [(low, high) for low, high in pairwise(sizes) if high > 10 * low]

    def is_far(number: Decimal) -> bool:
        smaller, larger = sorted((abs(number), abs(middle)))
        if abs(number - middle) > _DEVIATIONS * spread and (larger > 2 * smaller or number * middle < 0):
            return True
        return any(smaller <= low and high <= larger for low, high in gaps)

    if not (gaps or is_far(min(distinct)) or is_far(max(distinct))):
        return None
    odd = set(filter(is_far, distinct))
    return _few("far", [number in odd for number in numbers])


def unlike(texts: Sequence[str]) -> Outliers | None:
    """The texts that lack a word which nearly all have, or are much longer: another domain, or one more sentence."""
    words = [set(_WORD.findall(text)) for text in texts]
    counts = Counter(word for each in words for word in each)
    common = {word for word, count in counts.items() if count >= len(texts) - max(1, len(texts) // 5)}
    middle, spread = _middle_and_spread([len(text) for text in texts])
    longest = middle + max(_EXTRA_CHARACTERS, _DEVIATIONS * spread)
    return _few("unlike", [not common <= each or len(text) > longest for text, each in zip(texts, words, strict=True)])


def duplicate(values: Sequence[Hashable]) -> Outliers | None:
    """The values that occur more than once, where the others occur once."""
    counts = Counter(values)
    return _among("duplicate", [counts[value] > 1 for value in values]) if len(counts) * 2 > len(values) else None


def _middle_and_spread(numbers: Sequence[Number]) -> tuple[Number, Number]:
    middle = median_low(numbers)
    return middle, median_low([abs(number - middle) for number in numbers])


def _few(kind: Kind, stands_out: list[bool]) -> Outliers | None:
    return _among(kind, stands_out) if sum(stands_out) * _FEWEST <= len(stands_out) else None


def _among(kind: Kind, stands_out: list[bool]) -> Outliers | None:
    places = frozenset(place for place, does in enumerate(stands_out) if does)
    return Outliers(kind, places) if places else None
