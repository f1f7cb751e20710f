"""The steps of signing in that Plangate adds to allauth's, or explains in their place."""

from collections.abc import Callable
from functools import wraps
from typing import NoReturn, TypeAlias

from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.adapter import get_adapter
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from requests import RequestException

from plangate.accounts.invitations import invited_person
from plangate.accounts.single_sign_on import PROVIDER_ID, provider_failure, required_provider
from plangate.accounts.tokens import sha256_of
from plangate.common.errors import Refusal

View: TypeAlias = Callable[..., HttpResponse]


def no_first_password(request: HttpRequest) -> NoReturn:
    """A password of their own would keep someone in after the identity provider has shut them out."""
    raise Refusal("forbidden", "An account that has no password can't give itself one.", "Ask an admin to set one.")


def own_change(view: View, needs_factor: bool | None = None) -> View:
    """For a page on which people change their own account, when it is used after things have moved on.

    `needs_factor` says whether the page is for those with a second factor or without. allauth would answer a second
    Activate with the page that deactivates, and a second Deactivate with a 404.
    """

    @wraps(view)
    def checked(request: HttpRequest) -> HttpResponse:
        if not request.user.is_authenticated:
            if request.method == "POST":
                messages.error(request, "Your session had ended, so nothing was changed. Sign in, and do it again.")
        elif needs_factor is not None and is_mfa_enabled(request.user) != needs_factor:
            return redirect("mfa_index")
        return view(request)

    return checked


def asking_the_provider(view: View) -> View:
    """Explains the failures that allauth lets through: no answer, or one that lacks a required field."""

    @wraps(view)
    def explained(request: HttpRequest, **arguments: str) -> HttpResponse:
        try:
            return view(request, **arguments)
        except (RequestException, KeyError) as error:
            raise provider_failure(error) from None

    return explained


@never_cache
@asking_the_provider
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Opening the link uses nothing up, since mail scanners open links too."""
    sha256 = sha256_of(secret)
    context = {"person": invited_person(sha256), "label": required_provider().label}
    if request.method != "POST":
        return render(request, "account/invitation.html", context)
    provider = get_adapter().get_provider(request, PROVIDER_ID)
    response: HttpResponse = provider.redirect(request, "login", data={"invitation": sha256})
    return response
