"""Arguments and results: how a run's log holds one, and how its state refers to one without keeping it in memory."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Raw

from plangate.common.jsontext import Json, decode, encode
from plangate.common.limits import INLINE_VALUE_BYTES, MIB
from plangate.runs.core.batches import Batch, BrokenLog
from plangate.runs.core.events import NULL, Error
from plangate.runs.core.handles import ArtifactStore, Handle, as_handle

SMALL_VALUE_BYTES = 1024
"""A value up to this size always stays in memory."""
RECENT_VALUES_BYTES = 4 * MIB
"""How much of its latest larger values a run keeps in memory. Older ones are read from the log when needed."""
_BYTES_READ_TOGETHER = 8 * MIB

BatchReader: TypeAlias = Callable[[int], Batch]
"""Gives the stored batch of events that holds the one with this `seq`, its number in the log."""
ValueField: TypeAlias = Literal["args", "value", "exchange", "calls"]
"""The fields of events that hold values: arguments, a result, a model's prompt and answer, or calls to confirm."""


class Payload(NamedTuple):
    """A value as an event holds it: its JSON, and the artifacts (stored files) that came with it."""

    raw: Raw = NULL
    spilled: bool = False
    """The value was too large for the log and is stored as an artifact. `raw` is that artifact's handle."""
    artifacts: tuple[Handle, ...] = ()

    @classmethod
    def of(cls, json: bytes, artifact_store: ArtifactStore, artifacts: tuple[Handle, ...] = ()) -> "Payload":
        if len(json) > INLINE_VALUE_BYTES and (handle := artifact_store.put(json)):
            return cls.of_spill(handle, artifacts)
        return cls(Raw(json), False, artifacts)

    @classmethod
    def of_spill(cls, handle: Handle, artifacts: tuple[Handle, ...] = ()) -> "Payload":
        return cls(Raw(encode(handle.as_value())), True, artifacts)

    @classmethod
    def of_error(cls, error: Error) -> "Payload":
        return cls(Raw(encode({"error": error})))

    @property
    def spill(self) -> Handle | None:
        """The artifact that holds the value, if it was spilled."""
        if not self.spilled:
            return None
        if handle := as_handle(decode(self.raw)):
            return handle
        raise BrokenLog("a spilled value has no handle")

    @property
    def handles(self) -> tuple[Handle, ...]:
        """The handles of everything that was stored for it outside the log."""
        return (*self.artifacts, spill) if (spill := self.spill) else self.artifacts

    @property
    def sha256(self) -> str:
        """The hash of the value's JSON, wherever that is stored."""
        return spill.sha256 if (spill := self.spill) else hashlib.sha256(self.raw).hexdigest()

    def json(self, artifact_store: ArtifactStore) -> bytes:
        handle = self.spill
        return artifact_store.read(handle) if handle else bytes(self.raw)

    def load(self, artifact_store: ArtifactStore) -> Json:
        return decode(self.json(artifact_store))


class ValueRef:
    """Refers to a value in one field of one event. `RecordedValues.read` gives the value itself."""

    __slots__ = ("artifacts", "field", "hash_when_dropped", "raw", "seq", "size", "spill")

    def __init__(self, seq: int, field: ValueField, raw: Raw, spilled: bool, artifacts: tuple[Handle, ...]) -> None:
        self.seq, self.field, self.artifacts = seq, field, artifacts
        self.spill = Payload(raw, spilled).spill if spilled else None
        self.size = self.spill.size if self.spill else len(raw)
        # A copy, or the value would keep its whole batch in memory.
        self.raw: Raw | None = raw.copy()
        """None once it has been dropped from memory."""
        self.hash_when_dropped = b""  # set when `raw` is dropped

    @property
    def is_in_memory(self) -> bool:
        return self.raw is not None and not self.spill


class RecordedValues:
    """The values of one run's events. It keeps the small and the recent ones, so that large results never pile up.

    Without a way to read the log, it keeps them all.
    """

    def __init__(self, read_batch: BatchReader | None = None) -> None:
        self.bytes_kept = 0  # not counting small values
        self._read_batch = read_batch
        self._recent: deque[ValueRef] = deque()
        self._batches_read: deque[Batch] = deque(maxlen=2)

    def add(
        self, seq: int, field: ValueField, raw: Raw, spilled: bool = False, artifacts: tuple[Handle, ...] = ()
    ) -> ValueRef:
        """Gives a reference to a value in the event being applied. Adding it again keeps no second copy."""
        if self._recent and (self._recent[-1].seq, self._recent[-1].field) == (seq, field):
            return self._recent[-1]
        ref = ValueRef(seq, field, raw, spilled, artifacts)
        if ref.size > SMALL_VALUE_BYTES and not spilled:
            self._recent.append(ref)
            self.bytes_kept += ref.size
            while self.bytes_kept > RECENT_VALUES_BYTES and self._read_batch:
                oldest = self._recent.popleft()
                oldest.raw, oldest.hash_when_dropped = None, hashlib.sha256(oldest.raw or b"").digest()
                self.bytes_kept -= oldest.size
        return ref

    def read(self, ref: ValueRef) -> Payload:
        """Gives the value. Unless it is in memory, its event must have been committed."""
        return Payload(ref.raw or self._read_from_log(ref), bool(ref.spill), ref.artifacts)

    def read_all(self, refs: Iterable[ValueRef]) -> Iterator[Payload]:
        """Gives the values in this order. Each group is read in the log's order, to avoid fetching a batch again."""
        for group in _grouped(refs):
            payloads = {ref: self.read(ref) for ref in sorted(group, key=lambda ref: ref.seq)}
            yield from (payloads[ref] for ref in group)

    def _read_from_log(self, ref: ValueRef) -> Raw:
        assert self._read_batch
        batch = next((each for each in tuple(self._batches_read) if each.seq <= ref.seq <= each.last_seq), None)
        if not batch:
            self._batches_read.append(batch := self._read_batch(ref.seq))
        raw = getattr(batch.events[ref.seq - batch.seq], ref.field, NULL) if ref.seq <= batch.last_seq else NULL
        # This read skips the log's hash chain, so compare with the hash that was saved when the value was dropped.
        if hashlib.sha256(raw).digest() != ref.hash_when_dropped:
            raise BrokenLog(f"event {ref.seq} has changed since it was first read")
        return raw.copy()


def _grouped(refs: Iterable[ValueRef]) -> Iterator[list[ValueRef]]:
    group: list[ValueRef] = []
    size = 0
    for ref in refs:
        group.append(ref)
        size += ref.size
        if size > _BYTES_READ_TOGETHER:
            yield group
            group, size = [], 0
    yield group
