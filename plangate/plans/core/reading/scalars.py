"""What unquoted text means, by YAML 1.2's core schema. So `no`, `1:30` and `2031-05-04` stay text."""

import re

from plangate.common.jsontext import Json
from plangate.common.limits import MOST_DIGITS
from plangate.common.wording import quoted

WORDS: dict[str, Json] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<zeros>[-+]?0[0-9]++(?:\.[0-9]*+)?)"
    r"|(?P<integer>[-+]?[0-9]++|0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|(?P<fraction>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)


def plain_value(text: str) -> Json:
    """Raises ValueError where JSON has no such value, or readers would disagree."""
    if text in WORDS:
        return WORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    match number.lastgroup:
        case "zeros":
            raise ValueError(f"{quoted(text)} begins with a zero, so it could be text, decimal or octal")
        case "integer" if len(text.lstrip("+-")) > MOST_DIGITS:
            raise ValueError(f"the integer has more than {MOST_DIGITS:,} digits")
        case "integer":
            return int(text, 0)
        case "fraction":
            return float(text)
    raise ValueError(f"{quoted(text)} is not a finite number")
