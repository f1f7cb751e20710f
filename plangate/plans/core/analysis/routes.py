"""The part of a plan that a run can reach, and which nodes lie before which. A handle is a way out of a node."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from operator import and_, attrgetter, or_

from plangate.plans.core.document import Document, Edge
from plangate.plans.core.graph import Graph
from plangate.plans.core.nodes import Join, Node


class Routes:
    """The routes from the entry. A set of nodes is a mask: an integer with a bit for each position in `order`."""

    def __init__(self, document: Document, whole: Graph, kinds: dict[str, type[Node]]) -> None:
        self.graph = _reachable_graph(document, whole)
        self.order = self.graph.order
        self.position = {name: position for position, name in enumerate(self.order)}
        self._kinds = kinds
        self.targets: dict[str, dict[str, list[str]]] = {name: {} for name in self.order}
        """For each node, where each of its handles leads."""
        self.arrivals: dict[str, dict[str, list[str]]] = {name: {} for name in self.order}
        """For each node, the handles by which each predecessor leads to it."""
        for name in self.order:
            for handle, edges in self.graph.edges_by_handle(name).items():
                if targets := [edge.target for edge in edges if edge.target in self.position]:
                    self.targets[name][handle] = targets
            for edge in self.graph.incoming[name]:
                self.arrivals[name].setdefault(edge.source, []).append(edge.handle)

    def is_join(self, node: str) -> bool:
        return self._kinds.get(node) is Join

    def possible_handles(self, node: str) -> set[str]:
        """The handles that the node can take while the run goes on. A failure with no `error` edge stops it."""
        return {*(self._kinds[node].handles if node in self._kinds else ())} - {"error"} | self.targets[node].keys()

    def is_upstream(self, earlier: str, node: str) -> bool:
        return bool(self._upstream[node] >> self.position[earlier] & 1)

    def always_precedes(self, earlier: str, node: str) -> bool:
        """Whether `earlier` has run on every route to `node`, so that its value is sure to be there."""
        return bool(self._on_every_route[node] >> self.position[earlier] & 1)

    def deciders(self, earlier: str, node: str) -> Iterator[str]:
        """The nodes whose handles may decide whether a route to `node` passes `earlier`, latest first."""
        return self.upstream_among(self._branching & ~self._upstream[self.graph.common_fork(earlier, node)], node)

    def mask(self, nodes: Iterable[str]) -> int:
        """These distinct nodes as a set for `upstream_among`."""
        return sum(1 << self.position[name] for name in nodes)

    def upstream_among(self, mask: int, node: str) -> Iterator[str]:
        """The nodes of the mask that lie on some route to `node`, latest first."""
        found = self._upstream[node] & mask
        while found:
            position = found.bit_length() - 1
            yield self.order[position]
            found ^= 1 << position

    @cached_property
    def _branching(self) -> int:
        return self.mask(name for name in self.order if len(self.targets[name]) > 1)

    @cached_property
    def _upstream(self) -> dict[str, int]:
        return self._ancestors(on_every_route=False)

    @cached_property
    def _on_every_route(self) -> dict[str, int]:
        return self._ancestors(on_every_route=True)

    def _ancestors(self, *, on_every_route: bool) -> dict[str, int]:
        """For each node, the nodes before it on some route, or on every route."""
        before: dict[str, int] = {}
        through: dict[str, int] = {}
        for position, name in enumerate(self.order):
            combine = and_ if on_every_route and not self.is_join(name) else or_
            before[name] = reduce(combine, [through[source] for source in self.arrivals[name]] or [0])
            through[name] = before[name] | 1 << position
        return before


def _reachable_graph(document: Document, whole: Graph) -> Graph:
    """What the entry can reach. It is sorted, so that a draft and its frozen text give the same answers."""
    if len(whole.entries) != 1:
        return Graph(Document())
    reached = whole.reached_from(whole.entries)
    distinct: dict[tuple[str, str, str], Edge] = {}
    route = attrgetter("source", "target", "handle")
    for name in sorted(reached):
        distinct |= {
            route(edge): edge for edge in sorted(whole.outgoing[name], key=route) if edge.target != whole.entry
        }
    return Graph(Document(nodes={name: document.nodes[name] for name in sorted(reached)}, edges=[*distinct.values()]))
