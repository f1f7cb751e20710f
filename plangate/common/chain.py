"""The hash chain that every log uses."""

import hashlib

import msgspec


class Actor(msgspec.Struct, frozen=True):
    """An account as a log records it: its id, and the name that it had at the time."""

    id: int
    name: str


def link(previous: str, text: bytes) -> str:
    """The hash of a record, over the hex hash of the record before it and its own stored bytes."""
    return hashlib.sha256(previous.encode() + text).hexdigest()
