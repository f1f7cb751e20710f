"""What the console's views share. A view is a `page`, which changes nothing, or an `action`, which takes a POST."""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from plangate.accounts.models import Account
from plangate.common.errors import Refusal

View: TypeAlias = Callable[..., HttpResponseBase]


class Request(HttpRequest):
    """A request from someone who is signed in."""

    user: Account
    htmx: HtmxDetails


def _signed_in(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: Request, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                # A live part must not fill itself with the sign-in page.
                if request.htmx:
                    return HttpResponseClientRefresh()
                return redirect_to_login(request.get_full_path(), reverse("account_login"))
            if request.method not in methods:
                message = f"This address takes no {request.method} request. Nothing was changed."
                raise Refusal("method_not_allowed", message, "Go back to the page, and use its buttons.")
            response = view(request, **arguments)
            add_never_cache_headers(response)
            return response

        return checked

    return decorate


page = _signed_in("GET", "HEAD")
action = _signed_in("POST")
form_page = _signed_in("GET", "HEAD", "POST")


def version_of(*facts: object) -> str:
    """A short name for what a live part shows. The part sends it back as `seen` when it polls."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def unchanged() -> HttpResponse:
    """Tells htmx to leave the part, and the focus in it, as they are."""
    return HttpResponse(status=204)
