"""A plan's nodes and edges as a directed graph, and the algorithms on it."""

from collections.abc import Container, Iterable
from functools import cached_property, reduce
from heapq import heapify, heappop, heappush

from plangate.plans.core.document import Document, Edge
from plangate.plans.core.nodes import Entry, class_of


class Graph:
    """The graph of any draft. An edge to or from a missing node is left out."""

    def __init__(self, document: Document) -> None:
        nodes = document.nodes
        self.entries = [name for name, node in nodes.items() if class_of(node) is Entry]
        self.outgoing: dict[str, list[Edge]] = {name: [] for name in nodes}
        self.incoming: dict[str, list[Edge]] = {name: [] for name in nodes}
        for edge in document.edges:
            if edge.source in nodes and edge.target in nodes:
                self.outgoing[edge.source].append(edge)
                self.incoming[edge.target].append(edge)

    @property
    def entry(self) -> str:
        """The entry node. Only a plan that passed its checks is sure to have one."""
        return self.entries[0]

    @cached_property
    def order(self) -> list[str]:
        """The nodes in topological order. Those on a cycle, or behind one, are left out."""
        waiting = {name: len(edges) for name, edges in self.incoming.items()}
        order = [name for name, count in waiting.items() if not count]
        for name in order:
            for edge in self.outgoing[name]:
                waiting[edge.target] -= 1
                if not waiting[edge.target]:
                    order.append(edge.target)
        return order

    def edges_by_handle(self, node: str) -> dict[str, list[Edge]]:
        """The node's outgoing edges, grouped by handle. Each group is sorted by target, which is the order of a run."""
        groups: dict[str, list[Edge]] = {}
        for edge in sorted(self.outgoing[node], key=lambda edge: edge.target):
            groups.setdefault(edge.handle, []).append(edge)
        return groups

    def predecessors(self, node: str) -> list[str]:
        """The nodes with an edge to this one, each once, sorted by id."""
        return sorted({edge.source for edge in self.incoming[node]})

    def fork_of(self, join: str) -> str:
        """The last node that every route to this one passes: its immediate dominator."""
        return self._dominators.parent[join]

    def common_fork(self, one: str, other: str) -> str:
        """The last node that every route to either of these passes."""
        return self._dominators.common_ancestor(one, other)

    def reached_from(self, starts: Iterable[str], known: Container[str] = ()) -> set[str]:
        """These nodes and all that lie behind them, without passing a `known` one."""
        reached = set(starts)
        pending = list(reached)
        while pending:
            for edge in self.outgoing[pending.pop()]:
                if edge.target not in reached and edge.target not in known:
                    reached.add(edge.target)
                    pending.append(edge.target)
        return reached

    @cached_property
    def _dominators(self) -> "_AncestorTree":
        """The dominator tree. Without cycles, a node's parent in it is the common ancestor of its predecessors."""
        tree = _AncestorTree(self.entry)
        for name in self.order:
            sources = [edge.source for edge in self.incoming[name] if edge.source in tree.parent]
            if sources and name != self.entry:
                tree.add(name, reduce(tree.common_ancestor, sources))
        return tree


class _AncestorTree:
    """A tree that finds common ancestors in O(log n). Each node has one skew-binary jump pointer."""

    def __init__(self, root: str) -> None:
        self.parent, self._jump, self._depth = {root: root}, {root: root}, {root: 0}

    def add(self, node: str, parent: str) -> None:
        jump, depth = self._jump, self._depth
        near, far = jump[parent], jump[jump[parent]]
        jump[node] = far if depth[parent] - depth[near] == depth[near] - depth[far] else parent
        self.parent[node], depth[node] = parent, depth[parent] + 1

    def common_ancestor(self, one: str, other: str) -> str:
        parent, jump, depth = self.parent, self._jump, self._depth
        if depth[one] < depth[other]:
            one, other = other, one
        while depth[one] > depth[other]:
            one = jump[one] if depth[jump[one]] >= depth[other] else parent[one]
        while one != other:
            one, other = (jump[one], jump[other]) if jump[one] != jump[other] else (parent[one], parent[other])
        return one


def reading_order(graph: Graph) -> list[str]:
    """The order in which people are shown the nodes: the main line, then the else-sides, then what follows a failure.

    Each node comes after all that lead to it. Those on or behind a draft's cycle come last.
    """
    waiting = {node: len(edges) for node, edges in graph.incoming.items()}
    # How far a node is from the main line: the failures and the else-sides on its best route, and then its depth.
    ranks: dict[str, tuple[int, int, int]] = {}
    ready = [((0, 0, 0), node) for node, count in waiting.items() if not count]
    heapify(ready)
    order = []
    while ready:
        (failures, elses, depth), node = heappop(ready)
        order.append(node)
        for edge in graph.outgoing[node]:
            rank = (failures + (edge.handle == "error"), elses + (edge.handle in ("no_match", "default")), depth + 1)
            ranks[edge.target] = min(rank, ranks.get(edge.target, rank))
            waiting[edge.target] -= 1
            if not waiting[edge.target]:
                heappush(ready, (ranks[edge.target], edge.target))
    return order + [node for node, count in waiting.items() if count]
