"""A graph as a layout engine sees it. It holds numbers only, so no author's text can reach Graphviz."""

from typing import TypeAlias

import msgspec

Point: TypeAlias = tuple[int, int]

NODE_HEIGHT = 48
LABEL_HEIGHT = 18
ARROW_LENGTH = 7


class Link(msgspec.Struct, frozen=True, array_like=True):
    source: int
    target: int
    label_width: int


class Shape(msgspec.Struct, frozen=True):
    widths: tuple[int, ...]
    links: tuple[Link, ...]


class Curve(msgspec.Struct, frozen=True, array_like=True):
    points: list[Point]
    """A start, and three more points for each cubic Bézier segment. The arrowhead comes after the last."""
    label_at: Point


class Layout(msgspec.Struct, frozen=True):
    """In pixels from the top left, and in the order of the shape."""

    width: int
    height: int
    centres: list[Point]
    curves: list[Curve]
