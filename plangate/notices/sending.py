"""Makes one attempt at a delivery: a signed POST for a webhook, or a notice through Apprise."""

import asyncio
import base64
from functools import cache
from typing import NamedTuple

import httpx2
import standardwebhooks
from django.utils import timezone

from plangate.catalog import secrets
from plangate.catalog.loop import BackgroundLoop
from plangate.catalog.retry_after import retry_after
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.jsontext import decode, encode
from plangate.notices import apprise_process
from plangate.notices.models import Delivery
from plangate.notices.receivers import Receiver, Webhook, receivers, webhooks

TIMEOUT_SECONDS = 30
_SHORTEST_KEY_BYTES = 24  # as the Standard Webhooks specification asks
_MAKE_A_SECRET = "Make one with `echo whsec_$(openssl rand -base64 32)`, and give the receiver the same."

_loop = BackgroundLoop("webhooks")


class Failure(NamedTuple):
    error: str
    """In our own words, since a library's may quote a URL, and a receiver's anything."""
    status: int = 0
    retry_after: float = 0


def check_settings() -> None:
    """Refuses a wrong receiver at start-up. Later, it would only show as failed deliveries."""
    if receivers() and not environment().public_url:
        fix = "Set it to the console's address, such as http://127.0.0.1:8000."
        raise Refusal("invalid_setting", "Webhooks and notices carry a link, and PLANGATE_PUBLIC_URL is not set.", fix)
    for receiver in [*webhooks(), *receivers().values()]:
        if (last := receivers()[receiver.key]) != receiver:
            raise _wrong(last.place, f"{receiver.place} has the same URL", "List all its events in one entry.")
        if receiver.webhook:
            _url(receiver)
            _signer(receiver.place, receiver.webhook)
        elif not apprise_process.services_for(_filled(receiver.place, receiver.url)):
            raise _wrong(receiver.place, "Apprise can't use this URL")


def send(receiver: Receiver, delivery: Delivery) -> Failure | None:
    """Makes one attempt, and gives None if the receiver took it."""
    link = environment().public_url + delivery.path
    try:
        if receiver.webhook:
            return _send_webhook(receiver, receiver.webhook, delivery, link)
        is_taken = apprise_process.notify(
            _filled(receiver.place, receiver.url), delivery.content, link, TIMEOUT_SECONDS
        )
    except TimeoutError:
        return Failure(f"It gave no answer within {TIMEOUT_SECONDS} s.")
    return None if is_taken else Failure("The service did not take it.")


def _send_webhook(receiver: Receiver, webhook: Webhook, delivery: Delivery, link: str) -> Failure | None:
    body = encode({"type": delivery.event, "timestamp": delivery.at, "data": decode(delivery.content) | {"url": link}})
    now = timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "plangate",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": _signer(receiver.place, webhook).sign(delivery.message_id, now, body.decode()),
    }
    # Made by hand, since a request that the client builds would carry the cookies of earlier answers.
    request = httpx2.Request("POST", _url(receiver), headers=headers, content=body)
    try:
        answer = _loop.submit(asyncio.wait_for(_post(request), TIMEOUT_SECONDS)).result()
    except httpx2.ConnectError:
        return Failure("Could not connect to it.")
    except httpx2.RequestError as error:
        return Failure(f"The connection broke before an answer came ({type(error).__name__}).")
    if answer.is_success:
        return None
    said = f"It answered {answer.status_code} {httpx2.codes.get_reason_phrase(answer.status_code)}".strip()
    error_text = f"{said}, and redirects are not followed." if answer.has_redirect_location else f"{said}."
    return Failure(error_text, answer.status_code, retry_after(answer.headers) or 0)


@cache
def _client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_connections=None))


async def _post(request: httpx2.Request) -> httpx2.Response:
    """Gives the answer's status and headers. Its body is never read."""
    answer = await _client().send(request, stream=True, follow_redirects=False)
    await answer.aclose()
    return answer


def _url(receiver: Receiver) -> httpx2.URL:
    place = f"{receiver.place}.url"
    try:
        url = httpx2.URL(_filled(place, receiver.url))
    except httpx2.InvalidURL:
        raise _wrong(place, "this is no valid URL") from None
    if url.scheme not in ("http", "https") or not url.host or "%" in url.host:
        raise _wrong(place, "a URL starts with http:// or https:// and a host")
    if url.port is not None and not 0 < url.port < 65536:
        raise _wrong(place, "the port is from 1 to 65535")
    return url


def _signer(receiver_place: str, webhook: Webhook) -> standardwebhooks.Webhook:
    place, name = f"{receiver_place}.secret", webhook.secret.strip("${}")
    text = _filled(place, webhook.secret).removeprefix("whsec_")
    try:
        # Strictly, where the library would skip characters, and sign with a key that no other language's would.
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise _wrong(place, f"{name} is not Base64", _MAKE_A_SECRET) from None
    if len(key) < _SHORTEST_KEY_BYTES:
        raise _wrong(place, f"{name} holds fewer than {_SHORTEST_KEY_BYTES} bytes", _MAKE_A_SECRET)
    return standardwebhooks.Webhook(key)


def _filled(place: str, template: str) -> str:
    if absent := secrets.missing(secrets.REFERENCE.findall(template)):
        raise _wrong(place, f"{absent[0]} is not set", f"Set {absent[0]}.")
    return secrets.filled(template)


def _wrong(place: str, problem: str, fix: str = "") -> Refusal:
    return Refusal("invalid_setting", f"plangate.toml, {place}: {problem}.", fix or f"Correct `{place}`.")
