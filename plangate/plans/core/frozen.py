"""The canonical text: everything that decides what a run can do. It is what is hashed, shown and run."""

import hashlib
from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.common.jsontext import JsonObject, encode_sorted
from plangate.plans.core.document import Document
from plangate.plans.core.implied_types import node_with_implied_types

Format: TypeAlias = Literal[1, 2]
"""A plan runs by the rules that it was approved under. In format 2, the keywords of its schemas imply their types."""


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
    summaries: dict[str, str] = {}
    format: Format = 1

    @property
    def facts(self) -> Facts:
        return Facts(self.tools, self.models, summaries=self.summaries)

    def definition(self, node: str) -> JsonObject:
        """The node as it is enforced."""
        written: JsonObject = self.document.nodes[node]
        return node_with_implied_types(written) if self.format > 1 else written

    def text(self) -> str:
        return encode_sorted(self).decode()


def format_for(document: Document) -> Format:
    """The lowest that gives the document today's meaning, so that a new format changes no digest without need."""
    nodes = (node for node in document.nodes.values() if isinstance(node, dict))
    return 2 if any(node_with_implied_types(node) != node for node in nodes) else 1


def read_frozen(text: str) -> Frozen:
    return msgspec.json.decode(text, type=Frozen)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def named_tools(document: Document) -> Iterator[tuple[str, str, JsonObject]]:
    """Each call's id, tool and definition. In a draft, a call that names no tool is passed over."""
    for node_id, node in document.nodes.items():
        if isinstance(node, dict) and node.get("kind") == "call" and isinstance(node.get("tool"), str):
            yield node_id, node["tool"], node


def _named_models(document: Document) -> Iterator[str | None]:
    for node in document.nodes.values():
        if isinstance(node, dict) and node.get("kind") == "reason" and isinstance(node.get("model"), str | None):
            yield node.get("model")


def facts_used(document: Document, catalog: Facts) -> tuple[Facts, bool]:
    """The part of the catalog that the document names, and whether it has every name."""
    tools = [catalog.tools.get(name) for name in {name for _, name, _ in named_tools(document)}]
    models = [catalog.model_for(name) for name in set(_named_models(document))]
    used = Facts(
        {tool.name: tool for tool in tools if tool},
        {model.name: model for model in models if model},
        summaries={tool.name: summary for tool in tools if tool and (summary := catalog.summaries.get(tool.name))},
    )
    return used, all(tools) and all(models)
