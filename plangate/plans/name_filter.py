"""How what someone types into a filter matches the name of a tool or an account."""

from typing import NamedTuple

from django.db.models import Q

from plangate.common.hidden import reveal

_MOST_CHARACTERS = 1000
"""Longer than any name. SQLite refuses a very long pattern."""


class NameFilter(NamedTuple):
    """Matches any part of a name, in any case. Text in double quotes matches only a whole name."""

    text: str
    is_whole: bool

    @classmethod
    def typed(cls, text: str) -> "NameFilter":
        # Revealing matches what the columns hold, and keeps NUL out of the query.
        text = reveal(text.strip()[:_MOST_CHARACTERS])
        is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
        return cls(text[1:-1] if is_quoted else text, is_quoted)

    def on(self, field: str) -> Q:
        """For names that are ASCII, as accounts' are. SQLite ignores the case of no other letters."""
        return Q((f"{field}__{'iexact' if self.is_whole else 'icontains'}", self.text))

    def matches(self, name: str) -> bool:
        text, name = self.text.casefold(), name.casefold()
        return text == name if self.is_whole else text in name
