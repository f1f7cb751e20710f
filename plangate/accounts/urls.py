"""The pages of allauth that Plangate offers. There is no sign-up, and nobody chooses their own email address."""

from allauth.account import views
from allauth.mfa.recovery_codes.views import generate_recovery_codes
from allauth.mfa.totp.views import activate_totp, deactivate_totp
from allauth.socialaccount.providers.openid_connect import views as oidc_views
from django.urls import include, path

from plangate.accounts.views import asking_the_provider, invitation, no_first_password, own_change

urlpatterns = [
    path("login/", views.login, name="account_login"),
    path("logout/", views.logout, name="account_logout"),
    path("inactive/", views.account_inactive, name="account_inactive"),
    path("reauthenticate/", views.reauthenticate, name="account_reauthenticate"),
    path("password/change/", own_change(views.password_change), name="account_change_password"),
    path("password/set/", no_first_password, name="account_set_password"),
    path("2fa/totp/activate/", own_change(activate_totp, needs_factor=False)),
    path("2fa/totp/deactivate/", own_change(deactivate_totp, needs_factor=True)),
    path("2fa/recovery-codes/generate/", own_change(generate_recovery_codes, needs_factor=True)),
    path("2fa/", include("allauth.mfa.urls")),
    path("invitation/<slug:secret>/", invitation, name="invitation"),
    path("oidc/<provider_id>/login/", asking_the_provider(oidc_views.login), name="openid_connect_login"),
    path(
        "oidc/<provider_id>/login/callback/", asking_the_provider(oidc_views.callback), name="openid_connect_callback"
    ),
]
