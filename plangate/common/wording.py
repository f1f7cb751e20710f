"""Putting an author's own words into a message, which stays short, on one line and safe to print."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from difflib import get_close_matches
from itertools import islice

from plangate.common.hidden import reveal

_MOST_CHARACTERS = 80


def one_line(text: str) -> str:
    return reveal(text).replace("\n", "\\n").replace("\t", "\\t")


def quoted(text: str) -> str:
    return f"`{one_line(text[:_MOST_CHARACTERS])}{'…' * (len(text) > _MOST_CHARACTERS)}`"


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(map(quoted, islice(names, most)))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown or "none"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(parts: Sequence[str]) -> str:
    """Joins them as in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def timestamp(moment: datetime) -> str:
    """Such as `2031-05-04 09:00:00 UTC`, in the moment's own zone."""
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def clipped(text: str, most: int) -> str:
    """The text, or its start and an ellipsis, in at most `most` characters."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def without_middle(text: str, most: int) -> str:
    """The text, or if it has over `most` characters, its start and its end."""
    half = most // 2
    return text if len(text) <= most else f"{text[:half]} … {text[-half:]}"


def shortened(message: str, most: int = 300) -> str:
    """Cuts out the middle of a library's message, which may quote a huge value and ends with the cause."""
    return one_line(without_middle(message, most))


def nearest(name: str, names: Iterable[str]) -> str:
    """`Did you mean …? ` with the closest of the names, or nothing if none is close."""
    by_lower_case = {known.lower(): known for known in islice(names, 1_000)}
    close = get_close_matches(name[:_MOST_CHARACTERS].lower(), by_lower_case, n=1)
    return f"Did you mean {quoted(by_lower_case[close[0]])}? " if close else ""
