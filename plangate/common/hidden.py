"""Characters that a reader can't see, or that change how the text around them is shown."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Listed rather than taken from `unicodedata`, so that every Python version finds the same ones.
_RANGES = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, but for tab and line feed
    r"\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000"  # blanks that pass for a space or a line break
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # direction
    r"\xad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200d\u2060-\u2065\u206a-\u206f\u3164\ufeff\uffa0"
    r"\ufe00-\ufe0f\U000e0000-\U000e0fff"  # variation selectors and tags, which can carry a whole message
    r"\ufff0-\ufffc\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"  # layout marks
    r"\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff"  # no characters at all
)
_HIDDEN = re.compile(f"([{_RANGES}]+)")


class Segment(NamedTuple):
    text: str
    """Safe to show: hidden characters are already written as escapes."""
    hidden: bool


def first_hidden(text: str) -> str | None:
    found = _HIDDEN.search(text)
    return found[0][0] if found else None


def reveal(text: str) -> str:
    """The text with each hidden character as an escape, such as `\\u202e`. Tabs and line feeds stay."""
    return _HIDDEN.sub(lambda found: _escaped(found[0]), text)


def segments(text: str) -> Iterator[Segment]:
    """Splits the text into plain and hidden parts, so that a page can mark the hidden ones."""
    for position, part in enumerate(_HIDDEN.split(text)):
        if part:
            yield Segment(_escaped(part), True) if position % 2 else Segment(part, False)


def _escaped(characters: str) -> str:
    return "".join(f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}" for code in map(ord, characters))
