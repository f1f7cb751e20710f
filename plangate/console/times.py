"""Moments and durations as text."""

from datetime import datetime

from django.utils import timezone
from django.utils.timesince import timesince


def full_time(moment: datetime, pattern: str) -> str:
    """With its date and the reader's zone. `pattern` is for the time of day."""
    local = timezone.localtime(moment)
    zone = f"{local:%Z}"
    return f"{local.day} {local:%b %Y}, {local:{pattern}} {zone if zone.isalpha() else f'UTC{zone}'}"


def short_time(moment: datetime) -> str:
    """In the reader's zone: "15:10" today, and otherwise "9 Jan, 15:10"."""
    local = timezone.localtime(moment)
    return f"{local:%H:%M}" if local.date() == timezone.localdate() else f"{local.day} {local:%b, %H:%M}"


def age(moment: datetime) -> str:
    span = timesince(moment, timezone.now(), depth=1)
    return "just now" if span.startswith("0") else f"{span} ago"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes:,} min {rest} s" if minutes else f"{seconds:.1f} s"
