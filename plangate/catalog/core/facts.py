"""The facts that an approval relies on. They go under the plan's digest, so a change voids the approval."""

import re
from collections.abc import Mapping
from typing import Literal, Protocol, Self, TypeAlias

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from plangate.common.jsontext import JsonObject
from plangate.common.wording import clipped

Effect: TypeAlias = Literal["read", "write", "destructive"]
EFFECTS: tuple[Effect, ...] = ("read", "write", "destructive")
"""From the mildest to the gravest."""
Place: TypeAlias = Literal["path", "url", "query", "form"]
"""Where an HTTP tool puts an argument. `url` is a `{place}` after the `?`, and `query` a field that is added there."""
MADE_BY_THE_TOOL = "x-default-made-by-tool"
"""In an argument schema, it marks a field whose default is not a constant."""
_SUMMARY_CHARACTERS = 200


def summary_of(description: str) -> str:
    """Its first paragraph, on one line and without the backticks of Markdown."""
    words = " ".join(re.split(r"\n\s*\n", description.strip(), maxsplit=1)[0].replace("`", "").split())
    return clipped(words, _SUMMARY_CHARACTERS)


class Declared(Protocol):
    """What the operator says of a tool's calls, in `@tool` or in `plangate.toml`."""

    @property
    def says(self) -> str | None: ...
    @property
    def amount(self) -> str | None: ...
    @property
    def unit(self) -> str | None: ...


class ToolFacts(msgspec.Struct, frozen=True):
    name: str
    args_schema: JsonObject
    effect: Effect
    replay_safe: bool
    version: str
    target: str
    """The function, URL or command behind it, with its headers or `env`, and without secrets."""
    # A frozen text must be written again byte for byte, so a fact that older texts lack is left out while it is unset.
    places: dict[str, Place] | UnsetType = UNSET
    """An HTTP tool's arguments that are not sent as JSON."""
    format: Literal[2] | UnsetType = UNSET
    """In format 1, a target left out headers and `env`, and a Python tool's schema let unknown nested keys through."""
    says: str | UnsetType = UNSET
    """A call as a sentence: the body of an f-string over its arguments."""
    amount: str | UnsetType = UNSET
    """An expression over its arguments, which counts `unit`."""
    unit: str | UnsetType = UNSET

    @property
    def has_effect(self) -> bool:
        """Whether a call changes something, so that making it twice could do harm."""
        return self.effect != "read"

    def with_declared(self, declared: Declared) -> Self:
        return replace(self, says=declared.says or UNSET, amount=declared.amount or UNSET, unit=declared.unit or UNSET)

    def comparable_to(self, frozen: "ToolFacts") -> Self:
        """These facts without the differences that void no approval: new wording, and an amount where none was."""
        if self.amount and not frozen.amount:
            return replace(self, says=frozen.says, amount=UNSET, unit=UNSET)
        return self if self.says == frozen.says else replace(self, says=frozen.says)


class ModelFacts(msgspec.Struct, frozen=True):
    name: str
    """What plans call it."""
    model: str
    """What its endpoint calls it."""
    target: str
    default: bool = False
    """Whether a `reason` node that names no model gets this one."""
    format: Literal[2] | UnsetType = UNSET
    """In format 1, its target was only its URL."""


class Facts(msgspec.Struct, frozen=True):
    """The catalog at one moment, or the part of it that one plan uses."""

    tools: Mapping[str, ToolFacts] = {}
    models: Mapping[str, ModelFacts] = {}
    unavailable: Mapping[str, str] = {}
    """Why a server's tools are missing, by the prefix of their names (`git` for `git.commit`)."""
    summaries: Mapping[str, str] = {}
    """What each tool does, for the approver. These are frozen too, but rewording one voids nothing."""
    ungated: frozenset[str] = frozenset()
    """The tools and models that may now be called with no approval. This is never frozen."""
    forbidden: frozenset[str] = frozenset()
    """The tools that a draft names, and that its author may not use. They are not among `tools`."""

    def model_for(self, name: str | None) -> ModelFacts | None:
        if name is None:
            return next((model for model in self.models.values() if model.default), None)
        return self.models.get(name)
