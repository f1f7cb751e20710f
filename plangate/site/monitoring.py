"""The first middleware. It answers /healthz and /metrics, and times every other request."""

import logging
import time
from collections.abc import Callable

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse

from plangate.common.errors import Refusal, database_is_down
from plangate.runs import presence
from plangate.site.metrics import REQUEST_SECONDS, metrics

logger = logging.getLogger(__name__)

Handler = Callable[[HttpRequest], HttpResponse]


def _health(request: HttpRequest) -> HttpResponse:
    # Still 200: a balancer that dropped the web processes over one hung tool would stop everyone's work.
    if overdue := presence.clogging_calls(presence.reports()).total():
        return HttpResponse(f"degraded: calls that have timed out and still run: {overdue}\n", "text/plain")
    return HttpResponse("ok\n", "text/plain")


# Not in the URLconf, because a probe comes over plain HTTP and names the machine instead of the public host.
_PROBES: dict[str, Handler] = {"/healthz": _health, "/metrics": metrics}


def monitoring(next_handler: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        if probe := _PROBES.get(request.path):
            return _answer(probe, request)
        began = time.perf_counter()
        response = next_handler(request)
        route = request.resolver_match.route if request.resolver_match else "unknown"
        REQUEST_SECONDS.labels(route, f"{response.status_code // 100}xx").observe(time.perf_counter() - began)
        logger.debug("%s %s %s", request.method, request.path, response.status_code)
        return response

    return handle


def _answer(probe: Handler, request: HttpRequest) -> HttpResponse:
    try:
        return probe(request)
    except Error:
        refusal = database_is_down()
    except Refusal as raised:
        refusal = raised
    return JsonResponse(refusal.body(), status=refusal.status)
