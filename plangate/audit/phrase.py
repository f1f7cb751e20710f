"""A text to look for in stored JSON, in any case and however it was escaped."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import msgspec
from django.db import connection
from django.db.models import F, Q
from django.db.models.functions import Collate
from django.db.models.lookups import IContains

from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, decode

MOST_CHARACTERS = 1000
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_LEVELS = 3
"""Of escaping: the stored JSON, a JSON text inside one of its strings, and one more inside that."""
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 !#$%()*,\-.:;?@\[\]^_{|}~]+")
"""Common JSON encoders leave these as they are. Some escape `/`, `+`, `=` and HTML's special characters."""
_DOUBLE_S = re.compile("s{2,}", re.IGNORECASE)
"""The stored text may have `ß` for it."""
_ANY_I = re.compile("[iI\u0130\u0131]\u0307?")
"""Turkish has an I with a dot and one without, and its capitals differ from other languages', so all count as one."""
_SIGNS_OF_A_TURKISH_I = ("\u0130", "\u0131", "\u0307", "\\u")
_NON_ASCII = re.compile(r"[^\x00-\x7f]{1,2}")
_CONTEXT = 40


class Phrase:
    """The database narrows the rows down with `may_be_in`, and `excerpt` then decides."""

    def __init__(self, text: str) -> None:
        if not text.strip() or len(text) > MOST_CHARACTERS:
            message = f"The text to look for must have 1 to {MOST_CHARACTERS:,} characters, besides spaces."
            raise Refusal("invalid_request", message, "Give a name, an address or a number.")
        self._text = unicodedata.normalize("NFC", text.strip())
        self._folded = _folded(self._text)

    def may_be_in(self, column: str) -> Q:
        """A quick condition for the rows that may hold the phrase. Databases fold only ASCII quickly."""
        condition = _may_hold(column, _ANY_I.sub("\0", self._text))
        if _ANY_I.search(self._text):
            # What lies between its I's may be common, so a row needs them too, unless it may have a Turkish one.
            condition &= _may_hold(column, _ANY_I.sub("i", self._text)) | _holds_any(column, _SIGNS_OF_A_TURKISH_I)
        return condition

    def excerpt(self, stored: str) -> str | None:
        """The first place where the phrase occurs, with the text around it. None if there is none."""
        for text in _unescaped(stored):
            text = unicodedata.normalize("NFC", text)
            if (start := (folded := _folded(text)).find(self._folded)) >= 0:
                # Folding lengthens a few letters, and a place in one text is then no place in the other.
                shown = text if len(text) == len(folded) else folded
                return shown[max(start - _CONTEXT, 0) : start + len(self._folded) + _CONTEXT]
        return None

    def excerpt_of_json(self, stored: str) -> str | None:
        """Like `excerpt`, but only of the field that holds the phrase, unless it spans several."""
        if around := self.excerpt(stored):
            with suppress(msgspec.DecodeError):  # A damaged log is searched too.
                return next(filter(None, map(self.excerpt, _fields(decode(stored)))), around)
        return around

    def excerpt_of_stream(self, chunks: Iterable[str]) -> str | None:
        overlap, tail = len(self._text) * 24, ""  # enough for every character to be an escaped pair of surrogates
        for chunk in chunks:
            if found := self.excerpt(tail + chunk):
                return found
            tail = (tail + chunk)[-overlap:]
        return None


def _may_hold(column: str, text: str) -> Q:
    """Asks for the text's longest pieces of plain ASCII, or else for two of its other letters in any spelling."""
    pieces = sorted(_NEVER_ESCAPED.findall(_DOUBLE_S.sub("ß", text)), key=len, reverse=True)[:3]
    stored: Any = Collate(column, "C") if connection.vendor == "postgresql" else F(column)
    condition = Q(*(IContains(stored, piece) for piece in pieces))
    if not (pieces and len(pieces[0]) > 2) and (letters := _NON_ASCII.findall(text)):
        spellings = {"".join(each) for each in product(*map(_cases, max(letters, key=len)))} | {"\\u"}
        spellings |= {unicodedata.normalize("NFD", each) for each in spellings}  # as macOS writes file names
        condition &= _holds_any(column, sorted(spellings))
    return condition or Q((f"{column}__isnull", False))  # An OR would drop an empty condition.


def _holds_any(column: str, texts: Iterable[str]) -> Q:
    return Q(*((f"{column}__contains", text) for text in texts), _connector=Q.OR)


def _fields(value: Json, name: str = "value") -> Iterator[str]:
    """Each value that is no list or object, as `name: value`, and each key."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _fields(part, key)
        yield from value
    elif isinstance(value, list):
        for part in value:
            yield from _fields(part, name)
    else:
        yield f"{name}: {value if isinstance(value, str) else json.dumps(value)}"


def _folded(text: str) -> str:
    """The text with no difference of case. See `_ANY_I`."""
    return text.casefold().replace("\u0131", "i").replace("i\u0307", "i")


def _cases(letter: str) -> set[str]:
    final_sigma = "ς" if letter.upper() == "Σ" else letter
    return {letter, letter.lower(), letter.upper(), letter.upper().lower(), final_sigma}


def _unescaped(text: str) -> Iterator[str]:
    """The text as it is, and then with one more level of JSON's escapes undone each time."""
    yield text
    for _ in range(_LEVELS):
        if "\\" not in text:
            return
        yield (text := _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text))
