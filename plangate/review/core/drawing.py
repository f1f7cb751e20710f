"""A plan's graph as SVG. It takes any draft, and every word of it passes through `_display_text`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from html import escape
from operator import mul
from unicodedata import east_asian_width
from urllib.parse import quote

from plangate.common.hidden import reveal
from plangate.common.jsontext import Json
from plangate.plans.core.document import Edge
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.graph import Graph, reading_order
from plangate.review.core.layout import LABEL_HEIGHT, NODE_HEIGHT, Curve, Layout, Link, Point, Shape
from plangate.review.core.prose.phrases import EFFECTS

_MARGIN = 20
_TEXT_LEFT = 36
_HANDLES = {"ok": "", "match": "yes", "no_match": "no", "error": "if it fails", "default": "otherwise"}


@dataclass(frozen=True, slots=True)
class Box:
    node: str
    look: str
    """A kind of node, a call's effect, or `invalid`. It names a CSS class and an icon."""
    title: str
    detail: str

    @property
    def width(self) -> int:
        return _TEXT_LEFT + 16 + round(max(7.6 * _columns(self.title), 6.3 * _columns(self.detail), 60))


@dataclass(frozen=True, slots=True)
class Drawing:
    boxes: list[Box]
    """In reading order, which is also the order of the keyboard."""
    edges: list[Edge]
    shape: Shape


def drawing_of(frozen: Frozen) -> Drawing:
    graph = Graph(frozen.document)
    order = reading_order(graph)
    position = {name: number for number, name in enumerate(order)}
    boxes = [_box(name, frozen) for name in order]
    edges = [edge for name in order for edge in sorted(graph.outgoing[name], key=lambda edge: position[edge.target])]
    links = (Link(position[edge.source], position[edge.target], _label_width(_label(edge))) for edge in edges)
    return Drawing(boxes, edges, Shape(tuple(box.width for box in boxes), tuple(links)))


def _box(name: str, frozen: Frozen) -> Box:
    look, detail = _look(frozen.document.nodes[name], frozen)
    return Box(name, look, _display_text(name, 28), _display_text(detail, 38))


def _look(node: Json, frozen: Frozen) -> tuple[str, str]:
    match node:
        case {"kind": "call", "tool": str(name)} if name in frozen.tools:
            effect = frozen.tools[name].effect
            return effect, f"{name}, for each item" if node.get("for_each") else name
        case {"kind": "call", "tool": str(name)}:
            return "invalid", f"unknown tool: {name}"
        case {"kind": "branch", "when": str(condition)}:
            return "branch", f"if {condition}"
        case {"kind": "select", "by": str(choice)}:
            return "select", f"by {choice}"
        case {"kind": "entry"}:
            return "entry", "the run begins"
        case {"kind": "reason"}:
            return "reason", "asks a model"
        case {"kind": "transform"}:
            return "transform", "computes a value"
        case {"kind": "join"}:
            return "join", "waits for all"
    return "invalid", "not a valid node"


def _label(edge: Edge) -> str:
    label = edge.handle.removeprefix("case:")
    return _display_text(_HANDLES.get(label, label) if label == edge.handle else f'"{label}"', 20)


def _label_width(label: str) -> int:
    return round(10 + 5.8 * _columns(label)) if label else 0


def _display_text(text: str, most: int) -> str:
    text = " ".join(reveal(text[: most * 4]).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _columns(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def svg(drawing: Drawing, layout: Layout, link: str, states: Mapping[str, str], taken: Collection[str]) -> str:
    """A node links to `link` followed by its id. `taken` holds edge ids."""
    width, height = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN
    edges = list(zip(drawing.edges, layout.curves, strict=True))
    boxes = zip(drawing.boxes, layout.centres, strict=True)
    return "".join([
        f'<svg class="drawing" width="{width}" height="{height}" viewBox="-{_MARGIN} -{_MARGIN} {width} {height}">',
        '<marker id="arrow" viewBox="0 0 8 8" refX="1" refY="4" markerWidth="8" markerHeight="8" '
        'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 .5 8 4 0 7.5z"/></marker><g aria-hidden="true">',
        *(_edge(edge, curve, edge.id in taken) for edge, curve in edges),
        *(_edge_label(_label(edge), _label_place(curve)) for edge, curve in edges if edge.handle != "ok"),
        "</g>",
        *(_node(box, centre, link, states.get(box.node, "")) for box, centre in boxes),
        "</svg>",
    ])  # fmt: skip


def _edge(edge: Edge, curve: Curve, taken: bool) -> str:
    start, *rest = (f"{x} {y}" for x, y in curve.points)
    classes = "edge" + " error" * (edge.handle == "error") + " taken" * taken
    return f'<path class="{classes}" data-edge="{escape(reveal(edge.id))}" d="M{start}C{" ".join(rest)}"/>'


def _label_place(curve: Curve) -> Point:
    """On the edge itself. Graphviz makes room beside it, where the label could be taken for a neighbour's."""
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


def _node(box: Box, centre: Point, link: str, state: str) -> str:
    width, state = box.width, escape(state)
    return (
        f'<a class="node {box.look}" href="{escape(link)}{quote(box.node, safe="")}" '
        f'data-node="{escape(reveal(box.node))}" data-state="{state}" '
        f'transform="translate({centre[0] - width // 2} {centre[1] - NODE_HEIGHT // 2})">{_outline(box.look, width)}'
        f'<use class="icon" href="#icon-{box.look}" x="12" y="16" width="16" height="16"/>'
        f'<text class="title" x="{_TEXT_LEFT}" y="21">{escape(box.title)} </text>'
        f'<text class="detail" x="{_TEXT_LEFT}" y="37">{escape(box.detail)} </text>'
        f'<desc>{EFFECTS.get(box.look, "")}</desc><text class="state" x="{width - 12}" y="3">{state}</text></a>'
    )


def _outline(look: str, width: int) -> str:
    if look in ("branch", "select"):
        middle = NODE_HEIGHT // 2
        return f'<path class="box" d="M0 {middle}l12-{middle}h{width - 24}l12 {middle}-12 {middle}H12z"/>'
    radius = NODE_HEIGHT // 2 if look in ("entry", "join") else 7
    return f'<rect class="box" width="{width}" height="{NODE_HEIGHT}" rx="{radius}"/>'
