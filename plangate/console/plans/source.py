"""A plan as YAML for the editor: nodes in the order in which they run, and no field that has its default."""

from msgspec import to_builtins

from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.document import Document, Edge, Limits, default_edge_id
from plangate.plans.core.graph import Graph, reading_order
from plangate.plans.core.reading import to_yaml

STARTER = """\
title: What this plan is for
nodes:
  start: {kind: entry}
  first: {kind: call, tool: choose.one, args: {}}
edges:
  - {from: start, to: first}
"""
_FIRST_FIELDS = ("kind", "label", "tool")


def as_yaml(document: Document) -> str:
    position = {node: number for number, node in enumerate(reading_order(Graph(document)))}
    edges = sorted(document.edges, key=lambda edge: (position.get(edge.source, 0), position.get(edge.target, 0)))
    limits = {} if document.limits == Limits() else to_builtins(document.limits)
    heading = {"goal": document.goal, "limits": limits, "routine": to_builtins(document.routine or None)}
    optional = {field: given for field, given in heading.items() if given}
    nodes = {node: _node(document.nodes[node]) for node in position}
    return to_yaml({"title": document.title, **optional, "nodes": nodes, "edges": [_edge(edge) for edge in edges]})


def _node(definition: Json) -> Json:
    if not isinstance(definition, dict):
        return definition
    return {field: definition[field] for field in _FIRST_FIELDS if field in definition} | definition


def _edge(edge: Edge) -> JsonObject:
    handle = {} if edge.handle == "ok" else {"handle": edge.handle}
    named = {} if edge.id == default_edge_id(edge.source, edge.target, edge.handle) else {"id": edge.id}
    return {"from": edge.source, "to": edge.target, **handle, **named}
