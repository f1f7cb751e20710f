"""Reads HTTP's `Retry-After` header."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_SECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]*)?|\.[0-9]+")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that an answer asks its client to wait, given as a number or a date. None if it names none."""
    fields = {name.lower(): str(value).strip() for name, value in headers.items()}
    asked = fields.get("retry-after", "")
    if _SECONDS.fullmatch(asked):
        return float(asked)
    if until := _date(asked):
        # By the server's own clock where it gives it, since ours may differ.
        now = _date(fields.get("date", "")) or datetime.now(UTC)
        return max((until - now).total_seconds(), 0)
    return None


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
