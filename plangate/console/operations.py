"""What the operator has set up: the catalog, and whether a worker is alive."""

from django.http import HttpResponse
from django.shortcuts import render

from plangate.catalog.registry import catalog
from plangate.console.views import Request, page, unchanged
from plangate.plans.policy import policy
from plangate.review.core.prose.parameters import parameters_of
from plangate.runs.presence import workers_alive


@page
def tools(request: Request) -> HttpResponse:
    offered = catalog()
    rows = [
        {
            "tool": tool,
            "approvals": policy().approvals_for([tool.facts]),
            "groups": parameters_of(tool.facts.args_schema),
        }
        for tool in offered.tools()
    ]
    facts = offered.facts()
    context = {"rows": rows, "models": facts.models.values(), "unavailable": sorted(facts.unavailable.items())}
    return render(request, "catalog.html", context)


@page
def workers(request: Request) -> HttpResponse:
    alive = bool(workers_alive())
    return unchanged() if alive == ("alive" in request.GET) else render(request, "parts/workers.html", {"alive": alive})
