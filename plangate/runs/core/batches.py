"""Writes and reads batches of events. A batch is committed as one row, whose hash chains it to the row before."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from plangate.common.chain import link
from plangate.common.jsontext import JsonObject, decode, encode
from plangate.runs.core import upgrade
from plangate.runs.core.events import Event, RunStarted

FORMAT = 2


class BrokenLog(Exception):
    """The log is not one that Plangate wrote."""


class Batch(msgspec.Struct, frozen=True, kw_only=True):
    """The events that were committed together."""

    format: int = 1
    """The default is for release 0.1.0, which left this out. Later batches of the same run have `FORMAT`."""
    batch: int
    """Its number, from 1."""
    seq: int
    """The number of its first event."""
    epoch: int
    """Rises each time a worker takes the run."""
    at: datetime
    events: list[Event]
    """As they are stored. `RunState.events_of` gives them in the current format."""

    @property
    def last_seq(self) -> int:
        return self.seq + len(self.events) - 1


class Row(NamedTuple):
    """A batch as the database holds it."""

    seq: int
    text: str
    hash: str


class Head(msgspec.Struct, frozen=True):
    """The end of a log: all that is needed to check or write the next row."""

    batch: int = 0
    """The number of the last batch."""
    seq: int = 0
    """The number of the last event."""
    epoch: int = 0
    hash: str = ""

    def write(self, events: list[Event], at: datetime, *, new_epoch: bool = False) -> tuple[Row, "Head"]:
        """Encodes the next row. Gives it together with the head that follows it."""
        epoch = self.epoch + new_epoch
        batch = Batch(format=FORMAT, batch=self.batch + 1, seq=self.seq + 1, epoch=epoch, at=at, events=events)
        text = encode(batch)
        head = self._after(batch, text)
        return Row(batch.seq, text.decode(), head.hash), head

    def read(self, row: Row) -> tuple[Batch, "Head"]:
        """Decodes the next row, and checks that it belongs here."""
        text = row.text.encode()
        batch = decode_batch(text, f"batch {self.batch + 1}")
        if (batch.batch, batch.seq, row.seq) != (self.batch + 1, self.seq + 1, self.seq + 1) or not batch.events:
            raise BrokenLog(f"batch {self.batch + 1} is missing or out of place")
        head = self._after(batch, text)
        if head.hash != row.hash:
            raise BrokenLog(f"batch {batch.batch} does not match its hash")
        return batch, head

    def _after(self, batch: Batch, text: bytes) -> "Head":
        previous = self.hash or _chain_start(batch.events[0])
        return Head(batch.batch, self.seq + len(batch.events), batch.epoch, link(previous, text))


_DECODER = msgspec.json.Decoder(Batch)


def decode_batch(text: bytes, name: str = "a batch") -> Batch:
    """Decodes a row's text, without checking its hash. An error calls the batch by `name`."""
    try:
        batch = _DECODER.decode(text)
        if batch.format == 1:
            return replace(batch, events=upgrade.decode_events(text))
    except msgspec.DecodeError as error:
        raise BrokenLog(f"{name} can't be read: {error}") from None
    if batch.format != FORMAT:
        raise BrokenLog(f"{name} is in format {batch.format}, which only a newer Plangate can read")
    return batch


def _chain_start(first: Event) -> str:
    """A run's chain starts from the hashes of the approved plan and of its approval."""
    if not isinstance(first, RunStarted):
        raise BrokenLog("the log does not begin with run_started")
    return link(first.digest, first.approval.encode())


def sealed_message(head_hash: str) -> bytes:
    """The bytes that Plangate signs whenever a run stops. That signature, the *seal*, vouches for the log."""
    return f"plangate run head 1 {head_hash}".encode()


def public_events(text: str) -> Iterator[JsonObject]:
    """A batch's events as the API shows them: as stored, each with its `seq` and its batch's number and time."""
    batch = decode(text)
    for seq, event in enumerate(batch["events"], batch["seq"]):
        yield {"seq": seq, "batch": batch["batch"], "at": batch["at"], **event}
