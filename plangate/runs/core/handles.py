"""How the log names content that lives outside it."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from plangate.common.jsontext import Json

MARKER = "$artifact"


class Handle(msgspec.Struct, frozen=True):
    tag: str
    locator: str
    size: int
    sha256: str
    name: str
    media_type: str

    def as_value(self) -> Json:
        return {MARKER: msgspec.structs.asdict(self)}


def as_handle(value: Json) -> Handle | None:
    """The handle that a value spells, if any. Anyone can spell one, so this says nothing of who may open it."""
    if not isinstance(value, dict) or value.keys() != {MARKER}:
        return None
    try:
        return msgspec.convert(value[MARKER], Handle)
    except msgspec.ValidationError:
        return None


def replace_handles(value: Json, replacement: Callable[[Handle, Json], object]) -> Json:
    if handle := as_handle(value):
        return replacement(handle, value)
    if isinstance(value, dict):
        return {key: replace_handles(part, replacement) for key, part in value.items()}
    if isinstance(value, list):
        return [replace_handles(part, replacement) for part in value]
    return value


class ArtifactStore(Protocol):
    """Artifact storage, as the core sees it. Reads and `check` raise `RunBlocked` where an artifact can't be had."""

    def put(self, json: bytes) -> Handle | None:
        """Keeps a value that is too large for the log. None if it can't, and then the log takes it after all."""

    def read(self, handle: Handle) -> bytes: ...

    def read_masked(self, handle: Handle) -> bytes:
        """The content with secrets masked, for an expression, whose value goes into the history."""

    def check(self, handle: Handle) -> None: ...
