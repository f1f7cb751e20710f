"""Putting an author's own words into a message, which stays short, on one line and safe to print."""

from collections.abc import Collection, Iterable, Sequence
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


def clipped(text: str, most: int) -> str:
    """The text, or its start and an ellipsis, in at most `most` characters."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def shortened(message: str, most: int = 300) -> str:
    """Cuts out the middle of a library's message, which may quote a huge value and ends with the cause."""
    half = most // 2
    return one_line(message if len(message) <= most else f"{message[:half]} … {message[-half:]}")


def nearest(name: str, names: Iterable[str]) -> str:
    """`Did you mean …? ` with the closest of the names, or nothing if none is close."""
    by_lower_case = {known.lower(): known for known in islice(names, 1_000)}
    close = get_close_matches(name[:_MOST_CHARACTERS].lower(), by_lower_case, n=1)
    return f"Did you mean {quoted(by_lower_case[close[0]])}? " if close else ""
