"""Building blocks for sentences about a plan. Its own text is marked as `Code`, so it can't pass for Plangate's."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TypeAlias

import msgspec

from plangate.common.jsontext import Json, encode
from plangate.common.wording import counted, one_line

EFFECTS = {"read": "only reads", "write": "makes a change", "destructive": "destroys something"}
"""The words for each kind of effect that a tool can declare."""


class Code(str):
    """Text from a plan or from a tool's definition: a name, an expression, or a value as JSON."""

    __slots__ = ()


Phrase: TypeAlias = list[str]
"""The parts of a sentence: Plangate's words as `str`, and the plan's text as `Code`."""


def as_json(value: Json, indent: int = 0) -> Code:
    return Code(msgspec.json.format(encode(value), indent=indent).decode())


def to_text(phrase: Phrase) -> str:
    """The phrase as one line of plain text, with the plan's own text in backticks."""
    return "".join(f"`{_escaped(part)}`" if isinstance(part, Code) else part for part in phrase)


def _escaped(code: str) -> str:
    return one_line(code).replace("`", "\\u0060")


def join_phrases(phrases: Iterable[Phrase], between: str) -> Phrase:
    return [part for phrase in phrases for part in (between, *phrase)][1:]


def and_list(phrases: Sequence[Phrase], conjunction: str = "and") -> Phrase:
    """Joins the phrases as in "a, b and c"."""
    if len(phrases) < 2:
        return join_phrases(phrases, "")
    return [*join_phrases(phrases[:-1], ", "), f" {conjunction} ", *phrases[-1]]


def name_list(all_names: Sequence[str], max_shown: int = 6) -> Phrase:
    """Lists the names as in "a, b and 3 others"."""
    shown: list[Phrase] = [[Code(name)] for name in all_names[:max_shown]]
    rest = len(all_names) - len(shown)
    return and_list([*shown, [counted(rest, "other")]] if rest else shown)


def format_number(number: float) -> str:
    """Writes out every digit, since 1e+22 looks small to many readers."""
    return f"{Decimal(repr(number)):,f}".removesuffix(".0")


def capitalized(phrase: Phrase) -> Phrase:
    """Begins the phrase with a capital, unless it begins with the plan's own text."""
    first = phrase[0]
    return phrase if isinstance(first, Code) else [first[:1].upper() + first[1:], *phrase[1:]]


def sentence(phrase: Phrase) -> Phrase:
    return [*capitalized(phrase), "."]
