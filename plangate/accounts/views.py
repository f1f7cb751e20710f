"""The sign-in and account pages: those of allauth that Plangate offers, and what it adds to them.

There is no sign-up, and nobody chooses their own email address.
"""

from collections.abc import Callable
from functools import wraps
from typing import NoReturn, TypeAlias

from allauth.account import views
from allauth.mfa.base.views import authenticate, reauthenticate
from allauth.mfa.recovery_codes.views import generate_recovery_codes
from allauth.mfa.totp.views import activate_totp, deactivate_totp
from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.providers.openid_connect import views as oidc_views
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import include, path, reverse
from requests import RequestException

from plangate.accounts.invitations import invited_person
from plangate.accounts.single_sign_on import PROVIDER_ID, provider_failure, required_provider
from plangate.accounts.tokens import sha256_of
from plangate.common.errors import Refusal

View: TypeAlias = Callable[..., HttpResponse]

# Without JavaScript, these also answer the second half of a double click.
_SESSION_ENDED = (
    "Your session had ended, so nothing was changed by your last click. If you clicked twice, the first click may have "
    "worked. Sign in to see how things stand."
)
_SIGN_IN_ENDED = "That sign-in is no longer under way, as after a double click. Sign in again, and give a new code."
_FACTORS_CHANGED = "Your second factors changed after you opened that page, so your last click changed nothing."


def refuse_first_password(request: HttpRequest) -> NoReturn:
    """Refuses to set a first password, which would keep someone in after the identity provider disabled them."""
    raise Refusal("forbidden", "An account that has no password can't give itself one.", "Ask an admin to set one.")


def account_page(view: View, needs_factor: bool | None = None) -> View:
    """Wraps a page on which people change their own account, to handle an ended session or a stale form.

    `needs_factor` says whether the page is for those with a second factor or without. allauth would answer a second
    Activate with the page that deactivates, and a second Deactivate with a 404. Its form names the account's
    `session_epoch` as `seen`, which every change of second factors raises.
    """

    @wraps(view)
    def checked(request: HttpRequest) -> HttpResponse:
        if not request.user.is_authenticated:
            if request.method == "POST":
                hint = " Try your new password first." if "password1" in request.POST else ""
                messages.error(request, _SESSION_ENDED + hint)
                return redirect_to_login(request.POST.get("next") or request.path)
        elif needs_factor is not None:
            is_outdated = request.POST.get("seen") not in (None, str(request.user.session_epoch))
            if is_outdated:
                messages.error(request, _FACTORS_CHANGED)
            if is_outdated or is_mfa_enabled(request.user) != needs_factor:
                return redirect("mfa_index")
        return view(request)

    return checked


def second_factor(request: HttpRequest) -> HttpResponse:
    """Asks for the code after the password. Once that sign-in has lapsed, allauth would start over without a word."""
    response: HttpResponse = authenticate(request)
    if request.method == "POST" and response.get("Location") == reverse("account_login"):
        messages.error(request, _SIGN_IN_ENDED)
    return response


def explain_provider_errors(view: View) -> View:
    """Explains the failures that allauth lets through: no answer, or one that lacks a required field."""

    @wraps(view)
    def explained(request: HttpRequest, **arguments: str) -> HttpResponse:
        try:
            return view(request, **arguments)
        except (RequestException, KeyError) as error:
            raise provider_failure(error) from None

    return explained


@explain_provider_errors
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """The page behind an invitation's link. Only a POST uses the invitation, since mail scanners open links too."""
    sha256 = sha256_of(secret)
    context = {"person": invited_person(sha256), "label": required_provider().label}
    if request.method != "POST":
        return render(request, "account/invitation.html", context)
    provider = get_adapter().get_provider(request, PROVIDER_ID)
    response: HttpResponse = provider.redirect(request, "login", data={"invitation": sha256})
    return response


urlpatterns = [
    path("login/", views.login, name="account_login"),
    path("logout/", views.logout, name="account_logout"),
    path("inactive/", views.account_inactive, name="account_inactive"),
    path("reauthenticate/", account_page(views.reauthenticate), name="account_reauthenticate"),
    path("password/change/", account_page(views.password_change), name="account_change_password"),
    path("password/set/", refuse_first_password, name="account_set_password"),
    path("2fa/authenticate/", second_factor, name="mfa_authenticate"),
    path("2fa/reauthenticate/", account_page(reauthenticate)),
    path("2fa/totp/activate/", account_page(activate_totp, needs_factor=False)),
    path("2fa/totp/deactivate/", account_page(deactivate_totp, needs_factor=True)),
    path("2fa/recovery-codes/generate/", account_page(generate_recovery_codes, needs_factor=True)),
    path("2fa/", include("allauth.mfa.urls")),
    path("invitation/<slug:secret>/", invitation, name="invitation"),
    path("oidc/<provider_id>/login/", explain_provider_errors(oidc_views.login), name="openid_connect_login"),
    path(
        "oidc/<provider_id>/login/callback/",
        explain_provider_errors(oidc_views.callback),
        name="openid_connect_callback",
    ),
]
