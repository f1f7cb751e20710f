"""Tools that are one HTTP endpoint each: a fixed method, and a URL that arguments fill in but can't leave."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from plangate.catalog import http_client, remote
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.entries import CallFailed, Tool
from plangate.catalog.settings import PLACEHOLDER, HttpSettings
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject
from plangate.toolkit import Artifact, CallContext

# These two are how a server usually says "done, and the result is over there".
_REDIRECTS_AFTER_ACTING = (302, 303)


def http_tool(name: str, settings: HttpSettings, mask: Callable[[str], str]) -> Tool:
    defaults = {arg: schema["default"] for arg, schema in settings.args.items() if "default" in schema}
    required = [arg for arg in settings.args if arg not in defaults and arg not in settings.optional]
    schema = {"type": "object", "properties": settings.args, "required": required, "additionalProperties": False}
    replay_safe = settings.effect == "read" if settings.replay_safe is None else settings.replay_safe
    facts = ToolFacts(name, schema, settings.effect, replay_safe, settings.version, f"{settings.method} {settings.url}")

    async def request(ctx: CallContext, url: str, body: JsonObject | None) -> httpx.Response:
        headers = settings.headers | {"Idempotency-Key": ctx.idempotency_key}
        response = await http_client.send(settings.method, url, headers, body, ctx.timeout)
        if response.is_success:
            return response
        in_doubt = response.status_code >= 500 or response.status_code in _REDIRECTS_AFTER_ACTING
        raise (remote.NoAnswer if in_doubt else CallFailed)(http_client.complaint(response, mask))

    def invoke(ctx: CallContext, args: dict[str, Any]) -> object:
        url, body = _placed(settings, defaults | remote.with_handles(args))
        return _result(remote.call(request(ctx, url, body), ctx, facts))

    return Tool(facts, settings.description, invoke)


def _placed(settings: HttpSettings, args: JsonObject) -> tuple[str, JsonObject | None]:
    """The URL and the body. An argument that the URL doesn't name goes in the body, or the query if there is none."""
    path, mark, query = settings.url.partition("?")
    url = (
        PLACEHOLDER.sub(lambda place: _in_path(place[1], args[place[1]]), path)
        + mark
        + PLACEHOLDER.sub(lambda place: quote(_text(args[place[1]]), safe=""), query)
    )
    in_url = PLACEHOLDER.findall(settings.url)
    rest = {name: value for name, value in args.items() if name not in in_url}
    if settings.method not in ("GET", "DELETE"):
        return url, rest
    pairs = [
        (name, _text(each))
        for name, value in rest.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return (f"{url}{'&' if mark else '?'}{urlencode(pairs)}" if pairs else url), None


def _in_path(name: str, value: Json) -> str:
    text = _text(value)
    # Escaping a slash is not enough: many servers decode the path before they route it.
    if text in ("", ".", "..") or "/" in text or "\\" in text:
        message = f"{name}: it is part of the URL's path, so it can't be empty, `.` or `..`, or hold a slash."
        raise CallFailed(message, "invalid_args")
    return quote(text, safe="")


def _text(value: Json) -> str:
    return value if isinstance(value, str) else jsontext.encode(value).decode()


def _result(response: httpx.Response) -> object:
    if not response.content:
        return None
    media_type = response.headers.get("Content-Type", "text/plain").partition(";")[0].strip().lower()
    if media_type.endswith("json"):
        # The call succeeded, so an answer that is not the JSON it claims to be is kept as text.
        with suppress(ValueError, RecursionError):
            return jsontext.decode(response.text)
    if media_type.startswith("text/") or media_type.endswith(("json", "xml", "urlencoded")):
        return response.text
    return Artifact.from_bytes(response.content, media_type=media_type)
