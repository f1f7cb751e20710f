"""How every form of the console is sent.

A form posts to the address of its own page. `{% form_fields %}` gives it these hidden fields:

- `do` names the action. A button can name another. `show` only shows the page with what was typed, which is how a
  browser without JavaScript turns a page.
- `seen` is the version that the page showed. The action refuses if that is no longer the current one.
- `ticket` says who was shown the form. It lets a second click be told from a second decision, and lets the text of
  someone whose session has ended be kept for them.

After a refusal the page is shown again, with `request.refusal` and with `request.typed`. forms.js keeps typed text
in the browser, for when the server never gets it.
"""

import pickle
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping, Set
from datetime import timedelta
from functools import partial, wraps
from typing import Any, NamedTuple, TypeAlias, cast
from urllib.parse import quote

from cryptography.fernet import Fernet
from django.contrib import messages
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.signing import BadSignature, TimestampSigner
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac

from plangate.accounts.models import Account
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.common.errors import Refusal
from plangate.console.views import Request, View, form_page

_TICKET_LIFETIME = timedelta(days=30)
_UNSENT_SECONDS = 3600
_REPEAT_SECONDS = 30
"""For this long, the same form with the same values counts as a double click."""
_WAIT_SECONDS = 0.02


class Done(NamedTuple):
    """A successful action's result: a message to show, and the page to go to, by default the same one."""

    message: str = ""
    next_page: str = ""
    level: int = messages.SUCCESS
    seen: str = ""
    """The version that the form's text has become, for a form that is typed in further after Back."""
    form_page: str = ""
    """Where Back leads from now on, for a form that has made something which has a form of its own."""


FormHandler: TypeAlias = Callable[..., Done | HttpResponse]
"""Takes the request and the arguments in its address. It gives a response only to show something once, like a token."""


def page_with_forms(show: View, actions: Mapping[str, FormHandler]) -> View:
    """A view that shows a page, and takes the forms that are on it."""

    @form_page
    def signed_in(request: Request, **arguments: Any) -> HttpResponseBase:
        if request.method != "POST":
            _restore_unsent(request)
            return show(request, **arguments)
        request.typed = _with_plain_line_ends(request.POST)
        try:
            _ensure_own(request)
            if request.typed.get("do") != "show":
                return _act(request, partial(_requested_action(request, actions), request, **arguments))
        except Refusal as refusal:
            request.refusal = refusal
        response = show(request, **arguments)
        if request.refusal:
            response.status_code = request.refusal.status
        return response

    @wraps(show)
    def view(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if request.method == "POST" and not request.user.is_authenticated and (kept := keep_unsent(request)):
            return kept
        return signed_in(request, **arguments)

    return view


def ensure_seen(request: Request, current: object, subject: str) -> None:
    """Refuses a form whose page showed another version of `subject`, such as "This person's roles"."""
    if request.typed.get("seen") != str(current):
        message = f"{subject} changed after you opened this page, so nothing was saved."
        raise Refusal("changed_meanwhile", message, "Read how things stand now, and decide again.")


def number_in(form: QueryDict, name: str) -> int:
    """A version that a page wrote into its form or its links. -1, which no version equals, if it is not one."""
    digits = form.get(name, "").partition("-")[0]
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) < 10 else -1


def _with_plain_line_ends(form: QueryDict) -> QueryDict:
    """The form with LF for each line break, which a browser sends as CR LF."""
    plain = QueryDict(mutable=True)
    for name, values in form.lists():
        plain.setlist(name, [value.replace("\r\n", "\n") for value in values])
    return plain


def _ensure_own(request: Request) -> None:
    if _ticket_holder(request) not in (None, request.user.pk):
        request.typed = QueryDict()
        message = f"That form was filled in by someone else, before {request.user.username} signed in here."
        raise Refusal("forbidden", message, "Nothing was changed. Read the page, and decide for yourself.")


def _requested_action(request: Request, actions: Mapping[str, FormHandler]) -> FormHandler:
    if action := actions.get(request.typed.get("do", "")):
        return action
    raise Refusal("invalid_request", "The form asks for no known action.", "Use the buttons on this page.")


def _act(request: Request, action: Callable[[], Done | HttpResponse]) -> HttpResponse:
    has_ticket = _ticket_holder(request) is not None
    outcome = _run_once(request, action) if has_ticket else action()
    response, done = (_redirect_after(request, outcome), outcome) if isinstance(outcome, Done) else (outcome, Done())
    if has_ticket:
        # Tells forms.js that this form's text has arrived.
        sent = f"{request.typed['ticket']}|{done.seen}|{quote(done.form_page, safe='')}"
        response.set_cookie("sent", sent, max_age=60, samesite="Lax")
    return response


def _redirect_after(request: Request, done: Done) -> HttpResponse:
    # The answer to the first click of a double click may have reached the browser too.
    pending = [(each.level, each.message) for each in messages.get_messages(request)]
    for level, message in dict.fromkeys([*pending, (done.level, done.message)]):
        messages.add_message(request, level, message)
    return redirect(done.next_page or request.path)


def _run_once(request: Request, action: Callable[[], Done | HttpResponse]) -> Done | HttpResponse:
    """Runs the action once for a double click: the second request waits for the first, and shares its success."""
    key, cipher = _key_and_cipher(request)
    deadline = time.monotonic() + _REPEAT_SECONDS
    while not cache.add(key, None, _REPEAT_SECONDS) and time.monotonic() < deadline:
        if encrypted := cache.get(key):
            return cast(Done | HttpResponse, pickle.loads(cipher.decrypt(encrypted)))
        time.sleep(_WAIT_SECONDS)
    try:
        outcome = action()
    except BaseException:
        cache.delete(key)
        raise
    cache.set(key, cipher.encrypt(pickle.dumps(outcome)), _REPEAT_SECONDS)
    return outcome


def _key_and_cipher(request: HttpRequest) -> tuple[str, Fernet]:
    """Where this form's outcome is cached, and how. An outcome may show a token, so only the same form decrypts it."""
    fields = sorted(field for field in request.POST.lists() if field[0] != "csrfmiddlewaretoken")
    files = [(file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name)]
    digest = salted_hmac(__name__, repr((request.path, fields, files)), algorithm="sha512").digest()
    return f"form-{digest[:32].hex()}", Fernet(urlsafe_b64encode(digest[32:]))


def new_ticket(reader_id: int) -> str:
    return TimestampSigner(salt=__name__).sign(f"{reader_id}-{secrets.token_hex(16)}")


def _ticket_holder(request: HttpRequest) -> int | None:
    """The id of the account that the form was shown to, from its signed ticket."""
    try:
        ticket = TimestampSigner(salt=__name__).unsign(request.POST.get("ticket", ""), max_age=_TICKET_LIFETIME)
    except BadSignature:
        return None
    return int(ticket.partition("-")[0])


def keep_unsent(request: HttpRequest) -> HttpResponseRedirect | None:
    """Keeps a form from an earlier session, and sends its reader back to its page, by way of signing in if need be."""
    if not (reader_id := _ticket_holder(request)):
        return None
    if cache.get(_key_and_cipher(request)[0]):  # A second click, after the first has ended its own session.
        return HttpResponseRedirect(request.path)
    form = _with_plain_line_ends(request.POST)
    search = SecretSearch(catalog().mask)
    for name in [name for name, values in form.lists() if "password" in name or search.find(" ".join(values).encode())]:
        del form[name]
    uploads = {name: file.read() for name in request.FILES for file in request.FILES.getlist(name)}
    files = {name: SimpleUploadedFile("unsent", data) for name, data in uploads.items() if not search.find(data)}
    # One for each account, so that someone who is signed out can't fill the database.
    cache.set(_unsent_key(reader_id), (request.path, form, files), _UNSENT_SECONDS)
    return HttpResponseRedirect(f"{request.path}?unsent")


def _unsent_key(reader_id: int) -> str:
    return f"unsent-{reader_id}"


def forget_unsent(plan_ids: Set[str]) -> None:
    """Drops each kept form that names one of these plans, in its page's address or in its `plan` field."""
    keys = map(_unsent_key, Account.objects.values_list("pk", flat=True))
    for key, (path, form, _) in cache.get_many(list(keys)).items():
        if not plan_ids.isdisjoint([*path.split("/"), form.get("plan")]):
            cache.delete(key)


def _restore_unsent(request: Request) -> None:
    key = _unsent_key(request.user.pk)
    if "unsent" not in request.GET:
        return
    path, form, files = cache.get(key, ("", None, None))
    if path == request.path:
        cache.delete(key)
        request.FILES.update(files)
        message = "Your session had ended, so nothing was changed."
        request.typed, request.refusal = form, Refusal("unauthenticated", message, "Check the form, and send it again.")
    else:  # It was someone else's, or it is no longer kept.
        message = "A form was sent from a session that had ended, so it changed nothing."
        request.refusal = Refusal("unauthenticated", message, "Read the page as it is now.")
