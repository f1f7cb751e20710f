"""Builds a document by applying ops in order (the fold), and finds the ops between two documents.

The fold never refuses an op: one that finds nothing to act on is ignored.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

import msgspec
from msgspec import UNSET

from plangate.common.jsontext import Json, same
from plangate.common.wording import quoted
from plangate.plans.core.document import Document, Edge, Limits, Routine, WrittenEdge
from plangate.plans.core.issues import Issue, advisory
from plangate.plans.core.ops import AddEdge, LoggedOp, Op, PutNode, RemoveEdge, RemoveNode, SetField, SetPlan

_PLAN_FIELDS: Final = ("title", "goal", "limits", "routine")


class Folded(msgspec.Struct, frozen=True):
    """A document, with what is needed to apply further ops to it."""

    document: Document
    issues: tuple[Issue, ...]
    """Dangling edges and duplicate edge ids. They are advisory here, and blocking at a freeze."""
    duplicate_edges: list[Edge]
    """Edges that were added under an id that another edge of the document already had."""
    ignored_ops: dict[str, str]
    """By op id, why it found nothing to act on. It covers only the ops of the latest call to `fold`."""
    clock: int
    """The highest clock of any op."""


EMPTY = Folded(Document(), (), [], {}, 0)


class _Draft:
    """A document that is being changed in place."""

    def __init__(self, before: Folded) -> None:
        self.plan: dict[str, Json] = {field: getattr(before.document, field) for field in _PLAN_FIELDS}
        self.nodes = dict(before.document.nodes)
        self.copied: set[str] = set()
        """The nodes that may be changed in place. The others are shared with an op, or with `before`."""
        self.edges: dict[str, dict[Edge, None]] = {}
        """For each id, the different edges that claim it, oldest first."""
        self.edges_by_node: defaultdict[str, list[Edge]] = defaultdict(list)
        for edge in [*before.document.edges, *before.duplicate_edges]:
            self._add_edge(edge)

    def apply(self, op: Op) -> str | None:
        """Applies the op. If it finds nothing to act on, returns the reason."""
        match op:
            case PutNode():
                self.nodes[op.node] = op.definition
                self.copied.discard(op.node)
            case AddEdge():
                self._add_edge(op.edge.complete())
            case SetField():
                return self._set_field(op)
            case RemoveNode():
                return self._remove_node(op.node)
            case RemoveEdge():
                if not self.edges.pop(op.edge_id, None):
                    return f"there is no edge {quoted(op.edge_id)}"
            case SetPlan(field="limits"):
                self.plan[op.field] = Limits(**op.value)
            case SetPlan(field="routine"):
                self.plan[op.field] = Routine(**op.value) if op.value else UNSET
            case SetPlan():
                self.plan[op.field] = op.value
        return None

    def _add_edge(self, edge: Edge) -> None:
        self.edges.setdefault(edge.id, {})[edge] = None
        self.edges_by_node[edge.source].append(edge)
        self.edges_by_node[edge.target].append(edge)

    def _set_field(self, op: SetField) -> str | None:
        node = self.nodes.get(op.node, UNSET)
        if not isinstance(node, dict):
            return f"the node {quoted(op.node)} is {'missing' if node is UNSET else 'not an object'}"
        if op.node not in self.copied:
            node = self.nodes[op.node] = dict(node)
            self.copied.add(op.node)
        if op.value is UNSET:
            node.pop(op.field, None)
        else:
            node[op.field] = op.value
        return None

    def _remove_node(self, node: str) -> str | None:
        found = self.nodes.pop(node, UNSET) is not UNSET
        for edge in self.edges_by_node.pop(node, ()):
            if edge in (claims := self.edges.get(edge.id, {})):
                found = True
                del claims[edge]
                if not claims:
                    del self.edges[edge.id]
        return None if found else f"the node {quoted(node)} is missing"


def fold(ops: Iterable[LoggedOp], onto: Folded = EMPTY) -> Folded:
    """Applies the ops to a copy of `onto`. They must all sort after the ops that built `onto`."""
    draft, ordered = _Draft(onto), sorted(ops)
    ignored_ops = {entry.id: reason for entry in ordered if (reason := draft.apply(entry.op))}
    edges = [next(iter(claims)) for claims in draft.edges.values()]
    contested = [list(claims) for claims in draft.edges.values() if len(claims) > 1]
    document = Document(**draft.plan, nodes=draft.nodes, edges=edges)
    issues = (*(_duplicate_id(*claims[:2]) for claims in contested), *_dangling(document))
    duplicate_edges = [duplicate for claims in contested for duplicate in claims[1:]]
    return Folded(document, issues, duplicate_edges, ignored_ops, ordered[-1].clock if ordered else onto.clock)


def _route(edge: Edge) -> str:
    return f"from {quoted(edge.source)} to {quoted(edge.target)} on {quoted(edge.handle)}"


def _duplicate_id(current: Edge, duplicate: Edge) -> Issue:
    message = f"The edge id {quoted(current.id)} names an edge {_route(current)} and another {_route(duplicate)}."
    fix = "Give each edge an id of its own. With ops, send `remove_edge` for this id, then add the edges that you want."
    return advisory("duplicate_edge_id", message, fix, edge=current.id)


def _dangling(document: Document) -> Iterator[Issue]:
    nodes = document.nodes
    for edge in document.edges:
        if edge.source not in nodes or edge.target not in nodes:
            missing = quoted(edge.target if edge.source in nodes else edge.source)
            message = f"The edge {_route(edge)} names {missing}, which is not a node."
            fix = f"Add the node {missing}, correct the name, or remove the edge."
            yield advisory("dangling_edge", message, fix, edge=edge.id)


def fold_document(document: Document) -> Folded:
    """What a new plan holds after this document is submitted."""
    return fold(LoggedOp(clock, 0, "", op) for clock, op in enumerate(ops_between(EMPTY, document)))


def ops_between(before: Folded, after: Document) -> list[Op]:
    """The ops that, applied in this order, lead from one to the other. They leave alone whatever is alike."""
    old = before.document
    gone = {node: None for node in old.nodes if node not in after.nodes}
    had, wanted = _by_id([*old.edges, *before.duplicate_edges]), _by_id(after.edges)
    # Removing a node takes its edges too, even one that `after` keeps as a dangling edge.
    kept = {
        edge_id
        for edge_id, edges in had.items()
        if edges == wanted.get(edge_id) and not any(edge.source in gone or edge.target in gone for edge in edges)
    }
    ops: list[Op] = [
        SetPlan(field, None if (value := getattr(after, field)) is UNSET else msgspec.to_builtins(value))
        for field in _PLAN_FIELDS
        if getattr(old, field) != getattr(after, field)
    ]
    ops += [RemoveEdge(edge_id) for edge_id in had if edge_id not in kept]
    ops += [RemoveNode(node) for node in gone]
    ops += [
        PutNode(node, definition)
        for node, definition in after.nodes.items()
        if node not in old.nodes or not same(old.nodes[node], definition)
    ]
    ops += [
        AddEdge(WrittenEdge(edge.source, edge.target, edge.handle, edge.id))
        for edge in dict.fromkeys(after.edges)
        if edge.id not in kept
    ]
    return ops


def _by_id(edges: list[Edge]) -> dict[str, list[Edge]]:
    found = defaultdict(list)
    for edge in dict.fromkeys(edges):
        found[edge.id].append(edge)
    return found
