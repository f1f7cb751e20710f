"""`{% load calls %}`: the calls of one tool as a card, with one line for each if they differ."""

from typing import Any

from django import template
from django.http import QueryDict

from plangate.common.jsontext import Json
from plangate.console.views import Slice, slice_of
from plangate.review.core.calls.columns import Column, columns_of
from plangate.review.core.calls.tables import CallTable

register = template.Library()

_FIRST_LINES = 6
_ALL_LINES_UP_TO = 8
_LINES_ON_A_PAGE = 100


@register.inclusion_tag("calls/table.html", takes_context=True)
def call_table(
    context: template.RequestContext, table: CallTable, section: str = "calls", query: QueryDict | None = None
) -> dict[str, Any]:
    """Shows the first lines, with a link to the same page with this table in full.

    `section` tells apart the tables that one page has for one tool. The links keep `query`, or else the page's own.
    A `step_link` in the page's context turns the names of steps into links, and `carries` is as for parts/pages.html.
    """
    request, anchor, count = context.request, f"{section}-{table.name}", len(table.rows)
    is_open = request.GET.get("table") == anchor
    first = count if count <= _ALL_LINES_UP_TO else _FIRST_LINES
    found = slice_of(request, range(count), _LINES_ON_A_PAGE) if is_open else Slice(range(first), 1, False)
    lines = table.lines(found.rows[0], found.rows[-1] + 1) if table.has_lines and found.rows else []
    kept = (request.GET if query is None else query).copy()
    kept["table"] = anchor
    return {
        "request": request,
        "step_link": context.get("step_link"),
        "carries": context.get("carries"),
        "table": table,
        "anchor": anchor,
        "lines": lines,
        "has_sentences": any(line.sentence for line in lines),
        "found": found,
        "query": kept,
        "see_all": f"See all {count:,}",
        "more": 0 if is_open or not lines else count - first,
    }


@register.filter
def fields(value: Json) -> list[Column]:
    """The fields of one object, for calls/fields.html. Any other value is one field with no name."""
    return list(columns_of([value]))
