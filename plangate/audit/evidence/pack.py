"""The lines of an evidence pack. They are a published format: see docs/evidence.md before changing one."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypeAlias

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from plangate.common.chain import Actor
from plangate.common.jsontext import encode

FORMAT = 2
READABLE_FORMATS = (1, 2)
"""A pack of format 1 holds only batches of that format, and no preview."""
MEDIA_TYPE = "application/jsonl"


class Unproven(Exception):
    """The pack does not show what it claims to."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unproven(otherwise)


class _Line(msgspec.Struct, frozen=True, tag_field="type", forbid_unknown_fields=True):
    pass


class Header(_Line, frozen=True, tag="plangate_evidence"):
    """`head`, `has_run` and `outcome` are what the database's columns said. The logs must bear them out."""

    format: int
    plan: str
    key: str
    exported_at: datetime
    exported_by: Actor
    head: str
    has_run: bool
    outcome: str | None


class RecordLine(_Line, frozen=True, tag="record"):
    hash: str
    text: str


class FrozenLine(_Line, frozen=True, tag="frozen"):
    """Follows the `froze` record that names its digest."""

    text: str


class PreviewLine(_Line, frozen=True, tag="preview"):
    """Follows the `previewed` record that names its hash."""

    text: str


PlanLine: TypeAlias = RecordLine | FrozenLine | PreviewLine
"""A line of a plan's log. A routine has no preview, but an earlier revision of it may have had one."""


class RoutineLine(_Line, frozen=True, tag="routine"):
    """A line of an instance's routine. These come before the instance's own."""

    line: PlanLine


class RoutineTombstoneLine(_Line, frozen=True, tag="routine_tombstone"):
    """Takes the place of the routine's lines once the routine has been erased."""

    text: str


class ValueLine(_Line, frozen=True, tag="value"):
    """JSON that was too large for the log. It comes before the first batch that names it."""

    sha256: str
    text: str


class BatchLine(_Line, frozen=True, tag="batch"):
    seq: int
    hash: str
    text: str


class Seal(_Line, frozen=True, tag="seal"):
    """Made when the run stopped, and only copied here."""

    signature: str


class End(_Line, frozen=True, tag="end"):
    signature: str


Line: TypeAlias = Header | PlanLine | RoutineLine | RoutineTombstoneLine | ValueLine | BatchLine | Seal | End

_DECODER: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)
read_line = _DECODER.decode


def key_name(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def signed_message(sha256: str, pack_format: int = FORMAT) -> bytes:
    """What the last line signs, given the hash of all earlier lines. It can't pass for the message of a run's seal."""
    return f"plangate evidence {pack_format} {sha256}".encode()


def written(lines: Iterable[Line], key: Ed25519PrivateKey) -> Iterator[bytes]:
    """The lines as text, followed by the line that signs them."""
    whole = hashlib.sha256()
    for line in lines:
        text = encode(line) + b"\n"
        whole.update(text)
        yield text
    yield encode(End(key.sign(signed_message(whole.hexdigest())).hex())) + b"\n"
