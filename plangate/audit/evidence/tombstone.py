"""A tombstone: the signed note that stays of an erased plan. It is a published format: see docs/evidence.md."""

import codecs
from datetime import datetime

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from plangate.audit.evidence.pack import Unproven
from plangate.common.chain import Actor
from plangate.common.jsontext import JsonObject, decode, encode, encode_sorted
from plangate.plans.core.frozen import RoutineRef


class Approval(msgspec.Struct, frozen=True):
    hash: str
    """Of its record in the plan's log."""
    digest: str
    at: datetime
    voters: list[Actor]


class Counts(msgspec.Struct, frozen=True):
    records: int
    lookups: int
    events: int
    calls: int
    artifacts: int
    handled_failures: int = 0
    skipped: int = 0
    failed_items: int = 0
    unattempted_items: int = 0


class TombstoneFacts(msgspec.Struct, frozen=True, kw_only=True):
    """What can be said of a plan's history without any of its content."""

    plan: str
    family: str
    digest: str
    """The frozen text's, or for a draft the one in its last record."""
    first: str
    """The hash of the first record of the plan's log, which no other plan shares."""
    head: str
    run_head: str | None
    tools: list[str]
    counts: Counts
    outcome: str | None
    stop: str | None
    approvals: list[Approval]
    """Oldest first, with those that were withdrawn."""
    routine: RoutineRef | None
    """For an instance. The voters then approved this routine, and nobody saw the instance."""


class Tombstone(TombstoneFacts, frozen=True, kw_only=True):
    erased_by: Actor | None
    """None where retention erased it."""
    erased_at: datetime
    reason: str


def _signed_message(fields: JsonObject) -> bytes:
    """The keys are sorted, so that a tombstone still verifies after a program has laid its JSON out differently."""
    return b"plangate tombstone 1 " + encode_sorted(fields)


def signed_text(tombstone: Tombstone, key: Ed25519PrivateKey) -> str:
    fields = decode(encode(tombstone))
    return encode(fields | {"signature": key.sign(_signed_message(fields)).hex()}).decode()


def read_tombstone(text: bytes | str, key: Ed25519PublicKey) -> Tombstone:
    """Checks a tombstone's signature, or raises Unproven. It also takes the whole `erased` answer that holds one."""
    try:
        fields = decode(text.removeprefix(codecs.BOM_UTF8) if isinstance(text, bytes) else text)
        fields = fields["error"]["tombstone"] if "error" in fields else fields
        key.verify(bytes.fromhex(fields.pop("signature")), _signed_message(fields))
        return msgspec.convert(fields, Tombstone)
    except InvalidSignature:
        raise Unproven("The tombstone was changed, or is not from this key's install.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unproven("That is no tombstone. Give the file from an erased plan's page, in UTF-8.") from None
