"""`GET /healthz`."""

from collections.abc import Callable

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]


def answer_probes(next_handler: Handler) -> Handler:
    """The first middleware, because a probe comes over plain HTTP and names the machine, not the public host."""
    return lambda request: _health() if request.path == "/healthz" else next_handler(request)


def _health() -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return HttpResponse("The database does not answer.\n", "text/plain", 503)
    return HttpResponse("ok\n", "text/plain")
