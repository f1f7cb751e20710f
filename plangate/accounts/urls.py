"""The pages of allauth that Plangate offers. There is no sign-up, and nobody chooses their own email address."""

import logging
from collections.abc import Callable
from typing import NoReturn

from allauth.account import views
from allauth.socialaccount import views as social_views
from allauth.socialaccount.providers.openid_connect import views as oidc_views
from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from requests import RequestException

from plangate.common.errors import Refusal


def _no_first_password(request: HttpRequest) -> NoReturn:
    """A password of their own would keep someone in after the identity provider has shut them out."""
    raise Refusal("forbidden", "An account that has no password can't give itself one.", "Ask an admin to set one.")


def _asking_the_provider(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def explained(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except RequestException as error:
            logging.getLogger(__name__).warning("The identity provider failed: %s", error)
            fix = "Try again later. The server's log has the cause."
            raise Refusal("unavailable", "The identity provider does not answer.", fix) from None

    return explained


urlpatterns = [
    path("login/", views.login, name="account_login"),
    path("logout/", views.logout, name="account_logout"),
    path("inactive/", views.account_inactive, name="account_inactive"),
    path("reauthenticate/", views.reauthenticate, name="account_reauthenticate"),
    path("password/change/", views.password_change, name="account_change_password"),
    path("password/set/", _no_first_password, name="account_set_password"),
    path("2fa/", include("allauth.mfa.urls")),
    path("oidc/cancelled/", social_views.login_cancelled, name="socialaccount_login_cancelled"),
    path("oidc/<provider_id>/login/", _asking_the_provider(oidc_views.login), name="openid_connect_login"),
    path(
        "oidc/<provider_id>/login/callback/", _asking_the_provider(oidc_views.callback), name="openid_connect_callback"
    ),
]
