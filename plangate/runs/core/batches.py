"""Events are committed in batches. Each batch is one hashed row, chained to the row before it."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from plangate.common.chain import link
from plangate.common.jsontext import JsonObject, decode, encode
from plangate.runs.core.events import Event, RunStarted


class BrokenLog(Exception):
    """The log is not one that Plangate wrote."""


class Batch(msgspec.Struct, frozen=True):
    batch: int
    seq: int
    """Of its first event."""
    epoch: int
    """Rises each time a worker takes the run."""
    at: datetime
    events: list[Event]


class Row(NamedTuple):
    seq: int
    text: str
    hash: str


class Head(NamedTuple):
    """The end of a log: all that is needed to check or write the next row."""

    batch: int = 0
    seq: int = 0
    """Of the last event."""
    epoch: int = 0
    hash: str = ""

    def write(self, events: list[Event], at: datetime, *, new_epoch: bool = False) -> tuple[Row, "Head"]:
        batch = Batch(self.batch + 1, self.seq + 1, self.epoch + new_epoch, at, events)
        text = encode(batch)
        head = self._after(batch, text)
        return Row(batch.seq, text.decode(), head.hash), head

    def read(self, row: Row) -> tuple[Batch, "Head"]:
        """Decodes the next row, and checks that it belongs here."""
        text = row.text.encode()
        try:
            batch = _decode_batch(text)
        except msgspec.DecodeError as error:
            raise BrokenLog(f"batch {self.batch + 1} can't be read: {error}") from None
        if (batch.batch, batch.seq, row.seq) != (self.batch + 1, self.seq + 1, self.seq + 1) or not batch.events:
            raise BrokenLog(f"batch {self.batch + 1} is missing or out of place")
        head = self._after(batch, text)
        if head.hash != row.hash:
            raise BrokenLog(f"batch {batch.batch} does not match its hash")
        return batch, head

    def _after(self, batch: Batch, text: bytes) -> "Head":
        previous = self.hash or _origin(batch.events[0])
        return Head(batch.batch, self.seq + len(batch.events), batch.epoch, link(previous, text))


_decode_batch = msgspec.json.Decoder(Batch).decode


def _origin(first: Event) -> str:
    """A run's chain starts from the approved digest and its approval."""
    if not isinstance(first, RunStarted):
        raise BrokenLog("the log does not begin with run_started")
    return link(first.digest, first.approval.encode())


def sealed_message(head_hash: str) -> bytes:
    """What the install signs whenever a run stops."""
    return f"plangate run head 1 {head_hash}".encode()


def public_events(text: str) -> Iterator[JsonObject]:
    """A stored batch's events as the API shows them."""
    batch = decode(text)
    for seq, event in enumerate(batch["events"], batch["seq"]):
        yield {"seq": seq, "batch": batch["batch"], "at": batch["at"], **event}
