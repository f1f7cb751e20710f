"""What can be known about a plan before it runs. The checks and the review page both read it from here."""

from copy import copy
from functools import cache, cached_property, lru_cache

from msgspec.structs import replace

from plangate.catalog.core.facts import Facts
from plangate.common.jsontext import Json, JsonObject, decode, encode
from plangate.common.schemas import Schema
from plangate.common.subschemas import Subschemas
from plangate.plans.core.analysis.execution_counts import ExecutionCounts
from plangate.plans.core.analysis.origins import ALL_ARGUMENTS, Dependency, Origin, Origins
from plangate.plans.core.analysis.parsing import ParsedNodes
from plangate.plans.core.analysis.previewable import Previewable
from plangate.plans.core.analysis.routes import Routes
from plangate.plans.core.authored_schemas import authored_schema
from plangate.plans.core.document import Document, Edge
from plangate.plans.core.frozen import Format, Frozen
from plangate.plans.core.graph import Graph
from plangate.plans.core.nodes import Call

__all__ = ["ALL_ARGUMENTS", "Analysis", "Dependency", "Origin"]


class Analysis:
    """The analysis of any draft, computed as needed. It leaves out broken nodes, and never raises."""

    def __init__(self, document: Document, facts: Facts, frozen_format: Format = 2) -> None:
        self.document, self.facts = document, facts
        self.graph = Graph(document)
        self.parsed = ParsedNodes(document, frozen_format)
        self.nodes = self.parsed.nodes
        """The typed nodes, without those that can't be read."""
        self._compiled = lru_cache(64)(lambda text: authored_schema(decode(text)))
        self.args_schema = cache(lambda tool: Subschemas.root(tool in facts.tools and facts.tools[tool].args_schema))

    @classmethod
    def of(cls, frozen: Frozen) -> "Analysis":
        return cls(frozen.document, frozen.facts, frozen.format)

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.document, self.graph, self.parsed.kinds)

    @cached_property
    def execution_counts(self) -> ExecutionCounts:
        return ExecutionCounts(self.routes)

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.parsed, self.routes, self.args_schema)

    @cached_property
    def previewable(self) -> Previewable:
        """What a preview can look up, going by `facts.ungated`. A routine has no preview."""
        facts = replace(self.facts, ungated=frozenset()) if self.document.routine else self.facts
        return Previewable(self.parsed, self.routes, self.origins, facts)

    def with_input(self, given: JsonObject) -> "Analysis":
        """The same plan, with these input fields known."""
        known = copy(self)
        known.origins = Origins(self.parsed, self.routes, self.args_schema, given)
        return known

    @cached_property
    def wrong_handles(self) -> list[Edge]:
        kinds, edges = self.parsed.kinds, self.document.edges
        return [edge for edge in edges if edge.source in kinds and not kinds[edge.source].has_handle(edge.handle)]

    @cached_property
    def behind_routing_errors(self) -> set[str]:
        """The nodes behind a wrong handle or an unknown kind, for which any issue about routes would be a guess."""
        targets = {edge.target for edge in self.wrong_handles} & self.document.nodes.keys()
        return self.graph.reached_from(targets | (self.document.nodes.keys() - self.parsed.kinds.keys()))

    def schema(self, definition: Json) -> Schema:
        """Compiles one of the plan's own schemas, or raises InvalidSchema. Cached, as generated plans repeat a few."""
        return self._compiled(encode(definition))

    def max_runs(self, node: str) -> int:
        """An upper bound on how often the node runs, not counting `for_each` items. 0 if no route reaches it."""
        return self.execution_counts.max_runs.get(node, 0)

    def arguments(self, node: str) -> dict[str, Origin]:
        """The arguments of a `call` or `reason` node. If one expression gives them all, its name is ALL_ARGUMENTS."""
        return self.origins.arguments.get(node, {})

    def unguarded(self, name: str) -> list[str]:
        """Of a call with an effect, the arguments that are decided during the run and have no guard (schema)."""
        node = self.nodes[name]
        if not isinstance(node, Call) or not self.facts.tools[node.tool].has_effect:
            return []
        guarded = node.guards.keys() - {ALL_ARGUMENTS}
        return [key for key, origin in self.arguments(name).items() if origin.dependencies and key not in guarded]

    def items(self, node: str) -> Origin:
        """The list of a `for_each` call."""
        return self.origins.items.get(node, Origin())

    def value(self, node: str) -> Origin:
        return self.origins.values.get(node, Origin())

    def fixed_handle(self, name: str) -> str | None:
        """The handle (way out) that the node takes in every run, or None where the run decides."""
        node, origin = self.nodes[name], self.value(name)
        # With an empty list, a loop never works out its arguments.
        items = self.items(name)
        may_be_empty = isinstance(node, Call) and node.for_each and not (items.values and items.values[0])
        needed = [items] if may_be_empty else self.arguments(name).values()
        if any(part.failure for part in (origin, *needed)):
            return "error"
        return node.handle_for(origin.values[0], self.routes.targets[name]) if origin.is_constant else None
