"""`{% load graph %}`: a plan's graph, with a state for each node that can change without a redraw."""

from collections.abc import Collection, Mapping
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from plangate.common.hidden import reveal
from plangate.common.jsontext import encode
from plangate.plans.core.frozen import Frozen
from plangate.review.core.drawing import drawing_of, svg
from plangate.review.layout_engine import engine

register = template.Library()

_DRAWN_UP_TO = 2_500


@register.filter
def is_quick_to_draw(frozen: Frozen) -> bool:
    """Whether to draw the graph unasked. A browser needs seconds for a larger one."""
    return len(frozen.document.nodes) <= _DRAWN_UP_TO


@register.inclusion_tag("graph/graph.html")
def graph(
    frozen: Frozen, link: str, states: Mapping[str, str] | None = None, taken: Collection[str] = ()
) -> dict[str, Any]:
    """Draws a plan's graph. The page must include graph/head.html in its head.

    A node links to `link` followed by its id. With JavaScript, what htmx gets from there opens beside the graph.
    A state is a word on the node. graph.css colors done, running, failed, unknown, skipped and waiting, among others.
    """
    drawn = drawing_of(frozen)
    markup = svg(drawn, engine.layout(drawn.shape), link, states or {}, frozenset(taken))
    return {"svg": SafeString(markup), "size": len(drawn.boxes)}


@register.simple_tag
def graph_states(states: Mapping[str, str], taken: Collection[str] = ()) -> SafeString:
    """Put this in a live part: each time htmx loads it, the graph on the page takes these states and edges."""
    update = encode({"states": states, "taken": [reveal(edge) for edge in taken]})
    return format_html('<span hidden data-graph-states="{}"></span>', update.decode())
