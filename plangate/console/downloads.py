"""Views whose answer is a file."""

from functools import wraps
from typing import Any

from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from plangate.console.views import Request, View, page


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
