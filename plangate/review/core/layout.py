"""The input and output of laying out a plan's graph, and a simple layout for when Graphviz would take too long."""

from collections import defaultdict
from typing import TypeAlias

import msgspec

Point: TypeAlias = tuple[int, int]

# All lengths are in pixels.
NODE_HEIGHT = 48
LABEL_HEIGHT = 18
ARROW_LENGTH = 7
_NODE_GAP = 24
_LAYER_HEIGHT = NODE_HEIGHT + 56
_DETOUR = 220
"""How far an edge that skips layers (rows of nodes) swings out to the side."""


class Link(msgspec.Struct, frozen=True, array_like=True):
    """An edge, between two nodes that are given by their index."""

    source: int
    target: int
    label_width: int


class Shape(msgspec.Struct, frozen=True):
    """A graph as node widths and edges. It holds only numbers, so no text from a plan can reach Graphviz."""

    widths: tuple[int, ...]
    links: tuple[Link, ...]


class Curve(msgspec.Struct, frozen=True, array_like=True):
    """The line of one edge."""

    points: list[Point]
    """A start, and three more points for each cubic Bézier segment. The arrowhead comes after the last."""
    label_at: Point


class Layout(msgspec.Struct, frozen=True):
    """Where each node and edge of a `Shape` goes, in the same order, in pixels from the top left."""

    width: int
    height: int
    centers: list[Point]
    curves: list[Curve]


def layered_layout(shape: Shape) -> Layout:
    """Puts each node in a row below its parents, in about linear time."""
    parents: list[list[int]] = [[] for _ in shape.widths]
    for link in shape.links:
        parents[link.target].append(link.source)
    layers = _layers(parents)
    spans = [sum(shape.widths[node] + _NODE_GAP for node in layer) - _NODE_GAP for layer in layers]
    widest = max(spans, default=0)
    centers: list[Point] = [(0, 0)] * len(parents)
    for depth, (layer, span) in enumerate(zip(layers, spans, strict=True)):
        layer.sort(key=lambda node: sum(centers[parent][0] for parent in parents[node]) / (len(parents[node]) or 1))
        left = (widest - span) // 2
        for node in layer:
            centers[node] = (left + shape.widths[node] // 2, depth * _LAYER_HEIGHT + NODE_HEIGHT // 2)
            left += shape.widths[node] + _NODE_GAP
    curves = [_curve(centers[link.source], centers[link.target]) for link in shape.links]
    width = max([widest, *(x for curve in curves for x, _ in curve.points)])
    return Layout(width, max((len(layers) - 1) * _LAYER_HEIGHT + NODE_HEIGHT, 0), centers, curves)


def _layers(parents: list[list[int]]) -> list[list[int]]:
    """Groups the nodes into rows. A parent comes before its children, except in a cycle, where it is ignored."""
    depths: list[int] = []
    layers = defaultdict(list)
    for node, above in enumerate(parents):
        depths.append(1 + max((depths[parent] for parent in above if parent < node), default=-1))
        layers[depths[node]].append(node)
    return list(layers.values())


def _curve(source: Point, target: Point) -> Curve:
    start, end = (source[0], source[1] + NODE_HEIGHT // 2), (target[0], target[1] - NODE_HEIGHT // 2 - ARROW_LENGTH)
    middle = ((start[0] + end[0]) // 2, (start[1] + end[1]) // 2)
    if target[1] - source[1] == _LAYER_HEIGHT:
        return Curve([start, (start[0], middle[1]), (end[0], middle[1]), end], middle)
    # An edge that skips layers swings out, or it would seem to lead to each node that it passes under.
    side, turn_down, turn_in = max(start[0], end[0]) + _DETOUR, start[1] + 40, end[1] - 40
    out = [(start[0], turn_down), (side, start[1]), (side, middle[1])]
    back = [(side, end[1]), (end[0], turn_in), end]
    return Curve([start, *out, *back], (side, middle[1]))
