"""A refusal as a page, and Django's own errors as refusals."""

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from plangate.common.errors import Refusal
from plangate.common.limits import REQUEST
from plangate.console.submissions import keep_unsent
from plangate.console.tombstones import tombstone_page

_HEADINGS = {403: "Not allowed", 404: "Not found", 413: "Too large", 500: "Something went wrong"}
_SIGN_IN_PAGES = ("account_login", "mfa_authenticate", "openid_connect_login", "invitation")


def refused(request: HttpRequest, refusal: Refusal, status: int | None = None) -> HttpResponse:
    status = status or refusal.status
    if request.path.startswith("/api/"):
        return JsonResponse(refusal.body(), status=status)
    if refusal.code == "erased":
        return tombstone_page(request, refusal)
    # The usual frame reads the session, and the database may be what failed.
    knows_reader = hasattr(request, "user") and status < 500
    return HttpResponse(error_page(refusal, status, request if knows_reader else None), status=status)


def error_page(refusal: Refusal, status: int, request: HttpRequest | None = None) -> str:
    # Back leads to the editor of a plan that was just frozen, where nothing has gone wrong.
    heading = "This plan is frozen" if refusal.code == "not_editable" else _HEADINGS.get(status, "That did not work")
    return render_to_string("error.html", {"refusal": refusal, "heading": heading}, request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return refused(request, REQUEST.refusal("The request"))
    fix = "Check the request, and that its host name is the one in PLANGATE_PUBLIC_URL."
    return refused(request, Refusal("invalid_request", "The server can't accept this request.", fix), 400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(request, Refusal("forbidden", "Your account may not do this.", "Ask an admin for the role."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(request, Refusal("not_found", "There is nothing at this address.", "Check the address."))


def server_error(request: HttpRequest) -> HttpResponse:
    fix = "Check whether it took effect before you try again. The server's log has the cause."
    return refused(request, Refusal("server_error", "The server could not finish this request.", fix), 500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    if kept := keep_unsent(request):
        return kept
    # Signing in changes the CSRF token, so this is a second click or a second tab, and its wish has been met.
    if request.user.is_authenticated and request.resolver_match and request.resolver_match.url_name in _SIGN_IN_PAGES:
        return redirect_to_login(request.POST.get("next", "/"))
    message = "This form is out of date, or came from another site. Nothing was changed."
    return refused(request, Refusal("forbidden", message, "Go back, reload the page, and send it again."))
