"""A frozen plan: everything that decides what its run can do. Its canonical text is hashed, shown and run."""

import hashlib
from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.common.jsontext import JsonObject, encode_sorted
from plangate.plans.core.authored_schemas import node_with_implied_types
from plangate.plans.core.document import Document
from plangate.plans.core.nodes import Call, Reason, class_of

Format: TypeAlias = Literal[1, 2]
"""The version of the rules that a plan was frozen under, and runs by. In 2, a schema's keywords imply its type."""


class Provenance(msgspec.Struct, frozen=True):
    """The plan that a clone was copied from."""

    parent: str
    parent_digest: str


class RoutineRef(msgspec.Struct, frozen=True):
    """The routine that an instance was made from."""

    id: str
    digest: str


class Frozen(msgspec.Struct, frozen=True):
    """A document, with the facts of the tools and models that it uses."""

    plan: str
    revision: int
    document: Document
    provenance: Provenance | None
    tools: dict[str, ToolFacts]
    models: dict[str, ModelFacts]
    summaries: dict[str, str] = {}
    format: Format = 1
    routine: RoutineRef | msgspec.UnsetType = msgspec.UNSET
    """Only an instance has it."""

    @property
    def facts(self) -> Facts:
        return Facts(self.tools, self.models, summaries=self.summaries)

    def definition(self, node: str) -> JsonObject:
        """The node's definition as a run enforces it, with implied types written out."""
        written: JsonObject = self.document.nodes[node]
        return node_with_implied_types(written) if self.format > 1 else written

    def instance(self, plan: str, own_digest: str) -> "Frozen":
        """The content of an instance of this routine: the same nodes, edges and tools, as an ordinary plan."""
        document, routine = replace(self.document, routine=msgspec.UNSET), RoutineRef(self.plan, own_digest)
        return replace(self, plan=plan, revision=1, document=document, provenance=None, routine=routine)

    def text(self) -> str:
        return encode_sorted(self).decode()


def format_for(document: Document) -> Format:
    """The lowest format that gives the document today's meaning. A higher one would needlessly change its digest."""
    nodes = (node for node in document.nodes.values() if isinstance(node, dict))
    return 2 if any(node_with_implied_types(node) != node for node in nodes) else 1


def read_frozen(text: str) -> Frozen:
    return msgspec.json.decode(text, type=Frozen)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def named_tools(document: Document) -> Iterator[tuple[str, str, JsonObject]]:
    """Each call's id, tool and definition. In a draft, a call that names no tool is passed over."""
    for node_id, node in document.nodes.items():
        if class_of(node) is Call and isinstance(node.get("tool"), str):
            yield node_id, node["tool"], node


def _named_models(document: Document) -> Iterator[str | None]:
    for node in document.nodes.values():
        if class_of(node) is Reason and isinstance(node.get("model"), str | None):
            yield node.get("model")


def facts_used(document: Document, catalog: Facts) -> tuple[Facts, bool]:
    """The part of the catalog that the document names, and whether it has every name."""
    tools = [catalog.tools.get(name) for name in {name for _, name, _ in named_tools(document)}]
    models = [catalog.model_for(name) for name in set(_named_models(document))]
    used = Facts(
        {tool.name: tool for tool in tools if tool},
        {model.name: model for model in models if model},
        summaries={tool.name: summary for tool in tools if tool and (summary := catalog.summaries.get(tool.name))},
        ungated=catalog.ungated.intersection(each.name for each in (*tools, *models) if each),
    )
    return used, all(tools) and all(models)
