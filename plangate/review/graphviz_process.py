"""The child process that runs Graphviz. It reads a graph (`Shape`) as JSON from each line, and writes its `Layout`.

It ends when its input closes, as it does when its parent dies, or when one layout takes too long.
"""

import faulthandler
import os
import sys
from pathlib import Path

import msgspec
import pygraphviz

from plangate.review.core.layout import ARROW_LENGTH, LABEL_HEIGHT, NODE_HEIGHT, Curve, Layout, Point, Shape

_POINTS_PER_INCH = 72
_MAX_THOROUGH_SIZE = 150
"""For a graph with more nodes plus edges than this, Graphviz makes fewer passes to untangle and straighten it."""


def _dot(shape: Shape) -> str:
    """The graph in Graphviz's DOT language, with empty boxes of the right sizes."""
    thorough = len(shape.widths) + len(shape.links) <= _MAX_THOROUGH_SIZE
    lines = [
        "ranksep=.36 nodesep=.34" + ("" if thorough else " nslimit=1 nslimit1=1 mclimit=.2"),
        f'node [shape=box fixedsize=true label="" height={NODE_HEIGHT / _POINTS_PER_INCH}]',
        f"edge [arrowsize={ARROW_LENGTH / 11.5}]",
        *(f"{node} [width={width / _POINTS_PER_INCH}]" for node, width in enumerate(shape.widths)),
    ]
    for number, link in enumerate(shape.links):
        size = f'width="{link.label_width}" height="{LABEL_HEIGHT}"'
        label = f'<table fixedsize="true" cellpadding="0" cellspacing="0" {size}><tr><td></td></tr></table>'
        lines.append(f"{link.source}->{link.target} [id={number}{f' label=<{label}>' if link.label_width else ''}]")
    return "digraph {\n" + "\n".join(lines) + "\n}"


def lay_out(shape: Shape) -> Layout:
    drawn = msgspec.json.decode(pygraphviz.AGraph(string=_dot(shape)).draw(format="json0", prog="dot"))
    width, height = (round(float(side)) for side in drawn["bb"].split(",")[2:])

    def point(text: str) -> Point:
        x, y = text.split(",")
        return round(float(x)), round(height - float(y))

    curves = []
    for edge in sorted(drawn.get("edges", []), key=lambda edge: int(edge["id"])):
        _arrow_tip, *points = edge["pos"].split()
        curves.append(Curve([point(text) for text in points], point(edge.get("lp", points[0]))))
    return Layout(width, height, [point(node["pos"]) for node in drawn["objects"]], curves)


def _serve(timeout_seconds: float) -> None:
    with Path(os.devnull).open("w") as nowhere:
        for line in sys.stdin.buffer:
            # Graphviz holds the GIL, and faulthandler is the one watchdog that needs neither the GIL nor a signal.
            faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=nowhere)
            layout = lay_out(msgspec.json.decode(line, type=Shape))
            faulthandler.cancel_dump_traceback_later()
            sys.stdout.buffer.write(msgspec.json.encode(layout) + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
