"""Handles, by which a run's event log refers to *artifacts*: content, such as a file, stored outside the log."""

from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from plangate.common.jsontext import Json

MARKER = "$artifact"  # the only key of a handle's JSON


class Handle(msgspec.Struct, frozen=True):
    """Says which storage backend (`tag`) keeps an artifact, where (`locator`), and what its content must be."""

    tag: str
    locator: str
    size: int
    sha256: str
    name: str
    media_type: str

    def as_value(self) -> Json:
        return {MARKER: msgspec.structs.asdict(self)}


def as_handle(value: Json) -> Handle | None:
    """The value as a handle, or None if it is not one. A plan can forge a handle, so having one grants no access."""
    if not isinstance(value, dict) or value.keys() != {MARKER}:
        return None
    try:
        return msgspec.convert(value[MARKER], Handle)
    except msgspec.ValidationError:
        return None


def replace_handles(value: Json, replacement: Callable[[Handle, Json], object]) -> Json:
    """The value with each handle in it replaced. `replacement` gets the parsed handle and its JSON."""
    if handle := as_handle(value):
        return replacement(handle, value)
    if isinstance(value, dict):
        return {key: replace_handles(part, replacement) for key, part in value.items()}
    if isinstance(value, list):
        return [replace_handles(part, replacement) for part in value]
    return value


class ArtifactStore(Protocol):
    """The interface to artifact storage. Reads and `check` raise `RunBlocked` if the artifact is unavailable."""

    def put(self, json: bytes) -> Handle | None:
        """Stores a value that is too large for the log. None if that fails, and the log must then hold it."""

    def put_stream(self, json: Iterable[bytes]) -> Handle:
        """Stores a value that is too large to hold in memory. Raises RunBlocked if it can't."""

    def read(self, handle: Handle) -> bytes: ...

    def read_masked(self, handle: Handle) -> bytes:
        """The content with secrets masked. A plan's expressions read this, because their values are logged."""

    def check(self, handle: Handle) -> None:
        """Makes sure that the artifact can be opened, without reading it."""
