"""Whatever goes wrong in a route is answered as a refusal."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import msgspec
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError

from plangate.audit.evidence.tombstone import Tombstone
from plangate.common.errors import Refusal
from plangate.common.jsontext import encode, malformed, place
from plangate.common.limits import REQUEST
from plangate.plans.core.issues import Issue


class Error(msgspec.Struct):
    code: str
    message: str
    fix: str
    issues: list[Issue] | msgspec.UnsetType = msgspec.UNSET
    path: list[str | int] | msgspec.UnsetType = msgspec.UNSET
    tombstone: Tombstone | msgspec.UnsetType = msgspec.UNSET
    limit: str | msgspec.UnsetType = msgspec.UNSET


class Refused(msgspec.Struct):
    """The request changed nothing. `message` says what is wrong and where, and `fix` what to send next."""

    error: Error


def refused(refusal: Refusal) -> HttpResponse:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
    return HttpResponse(encode(refusal.body()), status=refusal.status, content_type="application/json", headers=headers)


def answer_exception(request: HttpRequest, exception: Any) -> HttpResponse:
    match exception:
        # ninja wraps whatever the body's parser raises.
        case (Refusal() as refusal) | HttpError(__cause__=Refusal() as refusal):
            return refused(refusal)
        case AuthenticationError():
            fix = "Send `Authorization: Bearer TOKEN`, or sign in at /accounts/login/."
            return refused(Refusal("unauthenticated", "The request has no token and no sign-in cookie.", fix))
        case ValidationError():
            return refused(_invalid(exception.errors[0]))
        case RequestDataTooBig():
            return refused(REQUEST.refusal("The request"))
        case _:
            raise exception


def _invalid(error: dict[str, Any]) -> Refusal:
    source, *path = error["loc"]
    fix = "Correct it. /api/docs describes each request."
    if source != "body":
        return Refusal("invalid_request", f"In the {source}, {place(path[-1:])}: {error['msg']}.", fix)
    if len(path) == 1 and error["type"] == "missing":
        return Refusal("invalid_request", "The request has no body.", "Send a JSON object; see /api/docs.")
    # The first step is the name of the route's parameter.
    return malformed("invalid_request", path[1:], error["msg"][0].lower() + error["msg"][1:], fix)


def refusing_other_methods(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Turns ninja's plain-text 405, which reaches no exception handler, into a refusal."""

    @wraps(view)
    def wrapped(request: HttpRequest, **parameters: str) -> HttpResponse:
        response = view(request, **parameters)
        if response.status_code != 405:
            return response
        allowed = response["Allow"]
        response = refused(Refusal("method_not_allowed", f"This route takes no {request.method}.", f"Use {allowed}."))
        response["Allow"] = allowed
        return response

    return wrapped
