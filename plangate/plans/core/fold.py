"""From ops to a document, and from a document back to ops. The fold never refuses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import UNSET

from plangate.common.jsontext import Json, same
from plangate.common.wording import quoted
from plangate.plans.core.document import Document, Edge, Limits, WrittenEdge
from plangate.plans.core.issues import Issue
from plangate.plans.core.ops import AddEdge, Logged, Op, PutNode, RemoveEdge, RemoveNode, SetField, SetPlan


class Folded(msgspec.Struct, frozen=True):
    document: Document
    issues: tuple[Issue, ...]
    """Advisory here; the freeze checks make them blocking."""
    rivals: list[Edge]
    """Edges that were added under an id that another edge of the document already had."""
    missed: dict[str, str]
    """Why an op found nothing to act on, by its id."""


class _Draft:
    def __init__(self) -> None:
        self.plan: dict[str, Json] = {}
        self.nodes: dict[str, Json] = {}
        self.edges: dict[str, dict[Edge, None]] = {}
        """For each id, the different edges that claim it, oldest first."""
        self.touching: defaultdict[str, dict[Edge, None]] = defaultdict(dict)

    def apply(self, op: Op) -> str | None:
        """Says why, if the op finds nothing to act on."""
        match op:
            case PutNode():
                # A copy, because `set_field` changes it in place.
                self.nodes[op.node] = dict(op.definition) if isinstance(op.definition, dict) else op.definition
            case AddEdge():
                edge = op.edge.complete()
                self.edges.setdefault(edge.id, {})[edge] = None
                self.touching[edge.source][edge] = self.touching[edge.target][edge] = None
            case SetField():
                return self._set_field(op)
            case RemoveNode():
                return self._remove_node(op.node)
            case RemoveEdge():
                if not self.edges.pop(op.edge_id, None):
                    return f"there is no edge {quoted(op.edge_id)}"
            case SetPlan():
                self.plan[op.field] = Limits(**op.value) if op.field == "limits" else op.value
        return None

    def _set_field(self, op: SetField) -> str | None:
        node = self.nodes.get(op.node, UNSET)
        if not isinstance(node, dict):
            return f"the node {quoted(op.node)} is {'missing' if node is UNSET else 'not an object'}"
        if op.value is UNSET:
            node.pop(op.field, None)
        else:
            node[op.field] = op.value
        return None

    def _remove_node(self, node: str) -> str | None:
        found = self.nodes.pop(node, UNSET) is not UNSET
        for edge in self.touching.pop(node, ()):
            if edge in (claims := self.edges.get(edge.id, {})):
                found = True
                del claims[edge]
                if not claims:
                    del self.edges[edge.id]
        return None if found else f"the node {quoted(node)} is missing"


def fold(ops: Iterable[Logged]) -> Folded:
    draft = _Draft()
    missed = {entry.id: reason for entry in sorted(ops) if (reason := draft.apply(entry.op))}
    edges = [next(iter(claims)) for claims in draft.edges.values()]
    contested = [list(claims) for claims in draft.edges.values() if len(claims) > 1]
    document = Document(**draft.plan, nodes=draft.nodes, edges=edges)
    issues = (*(_duplicate_id(*claims[:2]) for claims in contested), *_dangling(document))
    return Folded(document, issues, [rival for claims in contested for rival in claims[1:]], missed)


def _route(edge: Edge) -> str:
    return f"from {quoted(edge.source)} to {quoted(edge.target)} on {quoted(edge.handle)}"


def _duplicate_id(standing: Edge, rival: Edge) -> Issue:
    message = f"The edge id {quoted(standing.id)} names an edge {_route(standing)} and another {_route(rival)}."
    fix = "Give each edge an id of its own. With ops, send `remove_edge` for this id, then add the edges that you want."
    return Issue("duplicate_edge_id", "advisory", message, fix, edge=standing.id)


def _dangling(document: Document) -> Iterator[Issue]:
    nodes = document.nodes
    for edge in document.edges:
        if edge.source not in nodes or edge.target not in nodes:
            missing = quoted(edge.target if edge.source in nodes else edge.source)
            message = f"The edge {_route(edge)} names {missing}, which is not a node."
            fix = f"Add the node {missing}, correct the name, or remove the edge."
            yield Issue("dangling_edge", "advisory", message, fix, edge=edge.id)


def fold_document(document: Document) -> Folded:
    """What a new plan holds once the document has been submitted."""
    return fold(Logged(clock, 0, "", op) for clock, op in enumerate(ops_between(fold([]), document)))


def ops_between(before: Folded, after: Document) -> list[Op]:
    """The ops that, applied in this order, lead from one to the other. They leave alone whatever is alike."""
    old = before.document
    gone = {node: None for node in old.nodes if node not in after.nodes}
    had, wanted = _by_id([*old.edges, *before.rivals]), _by_id(after.edges)
    # Removing a node takes its edges too, even one that `after` keeps as a dangling edge.
    kept = {
        edge_id
        for edge_id, edges in had.items()
        if edges == wanted.get(edge_id) and not any(edge.source in gone or edge.target in gone for edge in edges)
    }
    ops: list[Op] = [
        SetPlan(field, msgspec.to_builtins(getattr(after, field)))
        for field in ("title", "goal", "limits")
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
