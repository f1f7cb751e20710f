"""The canonical text: everything that decides what a run can do. It is what is hashed, shown and run."""

import hashlib
from typing import Literal

import msgspec

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.common.jsontext import encode_sorted
from plangate.plans.core.document import Document


class Provenance(msgspec.Struct, frozen=True):
    parent: str
    parent_digest: str


class Frozen(msgspec.Struct, frozen=True):
    plan: str
    revision: int
    document: Document
    provenance: Provenance | None
    tools: dict[str, ToolFacts]
    models: dict[str, ModelFacts]
    format: Literal[1] = 1

    @property
    def facts(self) -> Facts:
        return Facts(self.tools, self.models)

    def text(self) -> str:
        return encode_sorted(self).decode()


def read_frozen(text: str) -> Frozen:
    return msgspec.json.decode(text, type=Frozen)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
