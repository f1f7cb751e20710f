"""A value as the log holds it: inline, or spilled to an artifact when it is large."""

from typing import NamedTuple

from msgspec import Raw

from plangate.common.jsontext import Json, decode, encode
from plangate.common.limits import INLINE_VALUE_BYTES
from plangate.runs.core.batches import BrokenLog
from plangate.runs.core.events import NULL, Error
from plangate.runs.core.handles import ArtifactStore, Handle, as_handle


class Payload(NamedTuple):
    raw: Raw = NULL
    spilled: bool = False
    artifacts: tuple[Handle, ...] = ()

    @classmethod
    def of(cls, json: bytes, artifact_store: ArtifactStore, artifacts: tuple[Handle, ...] = ()) -> "Payload":
        if len(json) > INLINE_VALUE_BYTES and (handle := artifact_store.put(json)):
            return cls(Raw(encode(handle.as_value())), True, artifacts)
        return cls(Raw(json), False, artifacts)

    @classmethod
    def of_error(cls, error: Error) -> "Payload":
        return cls(Raw(encode({"error": error})))

    @property
    def spill(self) -> Handle | None:
        if not self.spilled:
            return None
        if handle := as_handle(decode(self.raw)):
            return handle
        raise BrokenLog("a spilled value has no handle")

    def load(self, artifact_store: ArtifactStore) -> Json:
        handle = self.spill
        return decode(artifact_store.read(handle) if handle else self.raw)
