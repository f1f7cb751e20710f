"""allauth's forms, where Plangate's differ."""

from typing import Any

from allauth.core import context
from allauth.mfa.totp.forms import ActivateTOTPForm
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY


class ActivateAuthenticatorForm(ActivateTOTPForm):  # type: ignore[misc]
    """Keeps one secret until it is activated. A new one at each reload would spoil a QR code that was just scanned."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        session = context.request.session
        shown_before = session.get(SECRET_SESSION_KEY)
        super().__init__(*args, **kwargs)
        if shown_before:
            self.secret = session[SECRET_SESSION_KEY] = shown_before
