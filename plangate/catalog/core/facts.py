"""The facts that an approval relies on. They go under the plan's digest, so a change voids the approval."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

import msgspec

from plangate.common.jsontext import JsonObject

Effect: TypeAlias = Literal["read", "write", "destructive"]
EFFECTS: tuple[Effect, ...] = ("read", "write", "destructive")
"""From the mildest to the gravest."""
_SUMMARY_CHARACTERS = 200


def summary_of(description: str) -> str:
    """Its first paragraph, on one line and without the backticks of Markdown."""
    words = " ".join(re.split(r"\n\s*\n", description.strip(), maxsplit=1)[0].replace("`", "").split())
    return words if len(words) <= _SUMMARY_CHARACTERS else f"{words[: _SUMMARY_CHARACTERS - 1]}…"


class ToolFacts(msgspec.Struct, frozen=True):
    name: str
    args_schema: JsonObject
    effect: Effect
    replay_safe: bool
    version: str
    target: str
    """The function, URL or command behind it, without secrets."""


class ModelFacts(msgspec.Struct, frozen=True):
    name: str
    """What plans call it."""
    model: str
    """What its endpoint calls it."""
    target: str
    default: bool = False
    """Whether a `reason` node that names no model gets this one."""


class Facts(msgspec.Struct, frozen=True):
    """The catalog at one moment, or the part of it that one plan uses."""

    tools: Mapping[str, ToolFacts] = {}
    models: Mapping[str, ModelFacts] = {}
    unavailable: Mapping[str, str] = {}
    """Why a server's tools are missing, by the prefix of their names (`git` for `git.commit`)."""
    summaries: Mapping[str, str] = {}
    """What each tool does, for the approver. These are frozen too, but rewording one voids nothing."""

    def model_for(self, name: str | None) -> ModelFacts | None:
        if name is None:
            return next((model for model in self.models.values() if model.default), None)
        return self.models.get(name)
