"""What holds for every page: the Content-Security-Policy, the reader's time zone, and refusals shown as pages."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.db import Error, OperationalError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

from plangate.accounts.models import Account
from plangate.common.errors import Refusal
from plangate.console.errors import refused
from plangate.plans import access
from plangate.plans.selectors import erased

logger = logging.getLogger(__name__)

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_zone_names = cache(available_timezones)


class ConsoleMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with timezone.override(_reader_zone(request)):
            response = self.get_response(request)
            if response.status_code in (404, 409, 500) and (refusal := _erased_meanwhile(request)):
                response = refused(request, refusal)
        if is_account_page := request.path.startswith("/accounts/"):
            add_never_cache_headers(response)  # or Back would show a second factor's secret after a sign-out
        # Browsers apply form-action to redirects too, and single sign-on redirects a form to its provider.
        forms = "" if is_account_page else "; form-action 'self'"
        response.headers.setdefault("Content-Security-Policy", _POLICY + forms)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, OperationalError):
            logger.error("The database failed: %s", exception)
            fix = "Check whether the request took effect, and try again later. The server's log has the cause."
            exception = Refusal("unavailable", "The database does not answer, or its disk is full.", fix)
        return refused(request, exception) if isinstance(exception, Refusal) else None


def _erased_meanwhile(request: HttpRequest) -> Refusal | None:
    """A request can fail in many ways when its plan is erased under it. All of them mean `erased`."""
    plan_id = request.resolver_match and request.resolver_match.kwargs.get("plan_id")
    with suppress(Error, Refusal):
        reader = getattr(request, "auth", request.user)
        if plan_id and isinstance(reader, Account) and access.readable_or_erased(reader, plan_id).is_erased:
            return erased(plan_id)
    return None


def _reader_zone(request: HttpRequest) -> tzinfo:
    """The browser's time zone, which console.js keeps in a cookie."""
    name = request.COOKIES.get("timezone")
    return ZoneInfo(name) if name and name in _zone_names() else UTC
