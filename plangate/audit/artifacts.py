"""Finds the artifacts that stored logs name, without folding them."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from plangate.common.jsontext import JsonObject, decode
from plangate.runs.core.handles import Handle, as_handle


def events_in(batch: str) -> list[JsonObject]:
    """A stored batch's events. A damaged batch has none, so that it can't hold up an export, a search or an erasure."""
    with suppress(msgspec.DecodeError, LookupError, TypeError):
        return [event for event in decode(batch)["events"] if isinstance(event, dict)]
    return []


def spilled_in(event: JsonObject) -> Handle | None:
    """The artifact that holds the event's value, if that was too large for the log."""
    return as_handle(event.get("args") or event.get("calls") or event.get("value")) if event.get("spilled") else None


def artifacts_in(event: JsonObject) -> Iterator[Handle]:
    """The artifacts that were stored for the event. A handle that is only part of a value could name anything."""
    if spilled := spilled_in(event):
        yield spilled
    with suppress(msgspec.ValidationError):
        yield from msgspec.convert(event.get("artifacts", ()), list[Handle])
