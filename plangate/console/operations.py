"""What the operator has set up: the catalog, and how the workers are doing."""

from django.http import HttpResponse
from django.shortcuts import render

from plangate.catalog.registry import catalog
from plangate.console.templatetags.console import run_waiting, worker_banner
from plangate.console.views import Request, page, unchanged
from plangate.plans.policy import policy
from plangate.review.core.prose.parameters import parameters_of
from plangate.runs import selectors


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
    context = {
        "rows": rows,
        "models": facts.models.values(),
        "ungated": facts.ungated,
        "unavailable": sorted(facts.unavailable.items()),
    }
    return render(request, "catalog.html", context)


@page
def workers(request: Request) -> HttpResponse:
    """Answers the polls of the banner on every page, and with `run` those of the note on a run's page."""
    if plan_id := request.GET.get("run"):
        template, context = "runs/turn.html", run_waiting(selectors.readable_run(request.user, plan_id))
    else:
        template, context = "parts/workers.html", worker_banner()
    return unchanged() if context["state"] in request.GET else render(request, template, context)
