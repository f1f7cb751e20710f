"""What the operator has set up: the catalog, and whether a worker is alive."""

from django.http import HttpResponse
from django.shortcuts import render

from plangate.catalog.registry import catalog
from plangate.common.jsontext import Json
from plangate.common.schemas import InvalidSchema, Schema
from plangate.console.views import Request, page, unchanged
from plangate.plans.policy import policy
from plangate.review.core.bounds import bound
from plangate.review.core.phrases import Phrase, written
from plangate.runs.presence import workers_alive


@page
def tools(request: Request) -> HttpResponse:
    offered = catalog()
    rows = [
        {
            "tool": tool,
            "approvals": policy().approvals_for([tool.facts]),
            "arguments": [
                (name, _in_words(schema), name in tool.facts.args_schema.get("required", ()))
                for name, schema in tool.facts.args_schema.get("properties", {}).items()
            ],
        }
        for tool in offered.tools()
    ]
    facts = offered.facts()
    context = {"rows": rows, "models": facts.models.values(), "unavailable": sorted(facts.unavailable.items())}
    return render(request, "catalog.html", context)


def _in_words(schema: Json) -> Phrase:
    """An MCP server's schema may be invalid, and any part of one may lean on a `$ref` to another."""
    try:
        Schema(schema)
    except InvalidSchema:
        return [written(schema)]
    return bound(schema).words


@page
def workers(request: Request) -> HttpResponse:
    alive = bool(workers_alive())
    return unchanged() if alive == ("alive" in request.GET) else render(request, "parts/workers.html", {"alive": alive})
