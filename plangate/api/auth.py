"""Who is asking: an agent by its token, or a person by the sign-in cookie."""

from django.conf import settings
from django.http import HttpRequest
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from plangate.accounts.models import Account
from plangate.accounts.tokens import account_for
from plangate.common.errors import Refusal


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Account:
        # A bad token must not fall back on a cookie, or an agent's request could act as a person.
        if account := account_for(token):
            return account
        message = "The token is unknown or revoked, or its agent or that agent's owner was deactivated."
        raise Refusal("unauthenticated", message, "Ask an admin for a new token.")


class SignIn(APIKeyCookie):
    param_name = settings.SESSION_COOKIE_NAME

    def _get_key(self, request: HttpRequest) -> None:
        """ninja checks CSRF here, which would answer 403 to someone who is not signed in at all."""

    def authenticate(self, request: HttpRequest, key: str | None) -> Account | None:
        if not isinstance(request.user, Account):
            return None
        if check_csrf(request):
            message = "A change made with the sign-in cookie needs a CSRF token, and must come from this site."
            raise Refusal("forbidden", message, "Send the value of the `csrftoken` cookie as `X-CSRFToken`.")
        return request.user
