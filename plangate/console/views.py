"""What the console's views share. A `page` changes nothing; submissions.py has the pages that take forms."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Generic, TypeAlias, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django_htmx.middleware import HtmxDetails

from plangate.accounts.models import Account
from plangate.common.errors import Refusal

View: TypeAlias = Callable[..., HttpResponseBase]
Row = TypeVar("Row")


class Request(HttpRequest):
    """A request from someone who is signed in."""

    user: Account
    htmx: HtmxDetails
    typed: QueryDict
    """The form that is being sent, or that is shown again because it was refused. Otherwise empty."""
    refusal: Refusal | None
    """Why that form changed nothing."""


def _signed_in(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: Request, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                # A polling element must not fill itself with the sign-in page. console.js tells the reader.
                if request.htmx:
                    return HttpResponse(status=401)
                return redirect_to_login(request.get_full_path(), reverse("account_login"))
            if request.method not in methods:
                message = f"This address takes no {request.method} request. Nothing was changed."
                raise Refusal("method_not_allowed", message, "Go back to the page, and use its buttons.")
            request.typed, request.refusal = QueryDict(), None
            response = view(request, **arguments)
            add_never_cache_headers(response)
            return response

        return checked

    return decorate


page = _signed_in("GET", "HEAD")
post_only = _signed_in("POST")
form_page = _signed_in("GET", "HEAD", "POST")


def version_of(*facts: object) -> str:
    """A short hash of these facts. A page sends it back as `seen`, to learn whether they have changed."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def unchanged() -> HttpResponse:
    """The answer to a poll when nothing has changed. htmx then leaves the element, and its focus, alone."""
    return HttpResponse(status=204)


@dataclass(frozen=True, slots=True)
class Slice(Generic[Row]):
    """One page of a list, for parts/pages.html. It never counts the whole list, which is slow on a long one."""

    rows: Sequence[Row]
    number: int
    has_next: bool


def slice_of(request: HttpRequest, rows: Any, size: int = 50) -> Slice[Any]:
    """The page of `rows`, a list or a query set, that the request asks for."""
    asked = request.GET.get("page", "")
    number = int(asked) if re.fullmatch(r"[1-9][0-9]{0,6}", asked) else 1
    found = list(rows[(number - 1) * size : number * size + 1])
    return Slice(found[:size], number, len(found) > size)


def file_page(view: View) -> View:
    """Like `page`, but an ended session gets a 401, since a redirect would have the sign-in page saved as the file."""
    signed_in = page(view)

    @wraps(view)
    def checked(request: Request, **arguments: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            return signed_in(request, **arguments)
        response = render(request, "signed_out_download.html", status=401)
        add_never_cache_headers(response)
        return response

    return checked
