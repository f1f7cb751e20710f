"""Draws a plan's graph as SVG. Even an invalid draft can be drawn, and text from the plan is always escaped."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from html import escape
from operator import mul
from unicodedata import east_asian_width
from urllib.parse import quote

from plangate.catalog.core.facts import Facts
from plangate.common.hidden import reveal
from plangate.common.jsontext import Json
from plangate.common.wording import clipped
from plangate.plans.core.analysis.parsing import read_node
from plangate.plans.core.document import Edge
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.graph import Graph, reading_order
from plangate.plans.core.nodes import CASE
from plangate.review.core.layout import LABEL_HEIGHT, NODE_HEIGHT, Curve, Layout, Link, Point, Shape
from plangate.review.core.prose.node_words import HANDLE_WORDS, Appearance, appearance_of
from plangate.review.core.prose.phrases import EFFECTS

_MARGIN = 20
_TEXT_LEFT = 36  # pixels from a box's left side to its text, which leaves room for the icon


@dataclass(frozen=True, slots=True)
class Box:
    """One node of the drawing. Its title and caption are shortened to fit."""

    node: str  # its id
    appearance: Appearance
    title: str
    caption: str

    @property
    def width(self) -> int:
        return _TEXT_LEFT + 16 + round(max(7.6 * _text_width(self.title), 6.3 * _text_width(self.caption), 60))


@dataclass(frozen=True, slots=True)
class Drawing:
    """What there is to draw, before a layout says where."""

    boxes: list[Box]
    """In reading order, which is also the order in which the keyboard visits them."""
    edges: list[Edge]
    shape: Shape  # the boxes' widths and which boxes are linked, which is all that a layout needs


def drawing_of(frozen: Frozen) -> Drawing:
    """The boxes and edges of a plan. `frozen` is a snapshot of its document and of its tools' descriptions."""
    graph = Graph(frozen.document)
    order = reading_order(graph)
    position = {name: number for number, name in enumerate(order)}
    boxes = [_box(name, frozen.document.nodes[name], frozen.facts) for name in order]
    edges = [edge for name in order for edge in sorted(graph.outgoing[name], key=lambda edge: position[edge.target])]
    links = (Link(position[edge.source], position[edge.target], _label_width(_label(edge))) for edge in edges)
    return Drawing(boxes, edges, Shape(tuple(box.width for box in boxes), tuple(links)))


def _box(name: str, definition: Json, facts: Facts) -> Box:
    appearance = appearance_of(read_node(definition)[0], facts)
    caption = ", ".join(filter(None, [_display_text(appearance.caption, 38), appearance.options]))
    return Box(name, appearance, _display_text(name, 28), caption)


def _label(edge: Edge) -> str:
    """The words on an edge. They come from its handle: the way out of a node, such as `error` or a case."""
    if edge.handle in HANDLE_WORDS:
        return HANDLE_WORDS[edge.handle].on_edge
    return _display_text(f'"{edge.handle.removeprefix(CASE)}"' if edge.handle.startswith(CASE) else edge.handle, 20)


def _label_width(label: str) -> int:
    return round(10 + 5.8 * _text_width(label)) if label else 0


def _display_text(text: str, max_characters: int) -> str:
    """The text on one line, with invisible characters written as escapes, and cut to length."""
    return clipped(" ".join(reveal(text[: max_characters * 4]).split()), max_characters)


def _text_width(text: str) -> int:
    """The width in characters. A wide East Asian character counts twice."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def svg(drawing: Drawing, layout: Layout, link_prefix: str, states: Mapping[str, str], taken: Collection[str]) -> str:
    """Renders the drawing. Each node links to `link_prefix` followed by its id.

    `states` gives, by node id, a word to show on that node, such as "new". `taken` holds the ids of edges to highlight.
    """
    width, height = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN
    edges = list(zip(drawing.edges, layout.curves, strict=True))
    boxes = zip(drawing.boxes, layout.centers, strict=True)
    return "".join([
        f'<svg class="drawing" width="{width}" height="{height}" viewBox="-{_MARGIN} -{_MARGIN} {width} {height}">',
        '<marker id="arrow" viewBox="0 0 8 8" refX="1" refY="4" markerWidth="8" markerHeight="8" '
        'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 .5 8 4 0 7.5z"/></marker><g aria-hidden="true">',
        *(_edge(edge, curve, edge.id in taken) for edge, curve in edges),
        *(_edge_label(_label(edge), _label_position(curve)) for edge, curve in edges if edge.handle != "ok"),
        "</g>",
        *(_node(box, center, link_prefix, states.get(box.node, "")) for box, center in boxes),
        "</svg>",
    ])  # fmt: skip


def _edge(edge: Edge, curve: Curve, taken: bool) -> str:
    start, *rest = (f"{x} {y}" for x, y in curve.points)
    classes = "edge" + " error" * (edge.handle == "error") + " taken" * taken
    return f'<path class="{classes}" data-edge="{escape(reveal(edge.id))}" d="M{start}C{" ".join(rest)}"/>'


def _label_position(curve: Curve) -> Point:
    """The point on the edge for its label. Graphviz puts labels beside edges, where they can seem a neighbor's."""
    on_the_edge = (
        _point_on_bezier(curve.points[start : start + 4], eighths / 8)
        for start in range(0, len(curve.points) - 3, 3)
        for eighths in range(9)
    )
    return min(on_the_edge, key=lambda point: abs(point[1] - curve.label_at[1]))


def _point_on_bezier(segment: list[Point], t: float) -> Point:
    weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3)
    x, y = (round(sum(map(mul, weights, axis))) for axis in zip(*segment, strict=True))
    return x, y


def _edge_label(label: str, at: Point) -> str:
    (x, y), width = at, _label_width(label)
    return (
        f'<rect class="handle" x="{x - width // 2}" y="{y - LABEL_HEIGHT // 2}" width="{width}" '
        f'height="{LABEL_HEIGHT}" rx="9"/><text class="handle" x="{x}" y="{y + 4}">{escape(label)}</text>'
    )


def _node(box: Box, center: Point, link_prefix: str, state: str) -> str:
    width, state, icon = box.width, escape(state), box.appearance.icon
    return (
        f'<a class="node {icon}" href="{escape(link_prefix)}{quote(box.node, safe="")}" '
        f'data-node="{escape(reveal(box.node))}" data-state="{state}" '
        f'transform="translate({center[0] - width // 2} {center[1] - NODE_HEIGHT // 2})">{_outline(box)}'
        f'<use class="icon" href="#icon-{icon}" x="12" y="16" width="16" height="16"/>'
        f'<text class="title" x="{_TEXT_LEFT}" y="21">{escape(box.title)} </text>'
        f'<text class="detail" x="{_TEXT_LEFT}" y="37">{escape(box.caption)} </text>'
        f'<desc>{EFFECTS.get(icon, "")}</desc><text class="state" x="{width - 12}" y="3">{state}</text></a>'
    )


def _outline(box: Box) -> str:
    width, outline = box.width, box.appearance.outline
    if outline == "hexagon":
        middle = NODE_HEIGHT // 2
        return f'<path class="box" d="M0 {middle}l12-{middle}h{width - 24}l12 {middle}-12 {middle}H12z"/>'
    radius = NODE_HEIGHT // 2 if outline == "pill" else 7
    return f'<rect class="box" width="{width}" height="{NODE_HEIGHT}" rx="{radius}"/>'
