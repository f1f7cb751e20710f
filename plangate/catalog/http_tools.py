"""Tools that are one HTTP endpoint each: a fixed method, and a URL that arguments fill in but can't leave."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import httpx2
from msgspec.structs import replace

from plangate.catalog import http_client, remote
from plangate.catalog.calls import with_handles
from plangate.catalog.core.facts import Place, ToolFacts
from plangate.catalog.core.urlencoding import NotEncodable, fields_of
from plangate.catalog.entries import CallFailed, Tool
from plangate.catalog.http_client import Body
from plangate.catalog.settings import PLACEHOLDER, HttpSettings
from plangate.catalog.targets import http_target
from plangate.common import jsontext
from plangate.common.jsontext import JsonObject
from plangate.toolkit import BINARY, Artifact, CallContext


def http_tool(name: str, settings: HttpSettings, mask: Callable[[str], str]) -> Tool:
    defaults = {arg: schema["default"] for arg, schema in settings.args.items() if "default" in schema}
    required = [arg for arg in settings.args if arg not in defaults and arg not in settings.optional]
    schema = {"type": "object", "properties": settings.args, "required": required, "additionalProperties": False}
    replay_safe = settings.effect == "read" if settings.replay_safe is None else settings.replay_safe
    format_1_facts = ToolFacts(
        name, schema, settings.effect, replay_safe, settings.version, f"{settings.method} {settings.url}"
    )
    facts = replace(format_1_facts, target=http_target(settings), places=_places(settings), format=2).with_declared(
        settings
    )

    async def request(ctx: CallContext, url: str, body: Body | None) -> httpx2.Response:
        headers = settings.headers | {"Idempotency-Key": ctx.idempotency_key}
        response = await http_client.send(settings.method, url, headers, body, ctx.timeout)
        if not response.is_success:
            raise remote.http_error(response.status_code, response.headers, http_client.error_message(response, mask))
        return response

    def invoke(ctx: CallContext, args: dict[str, Any]) -> object:
        try:
            url, body = _url_and_body(settings, facts, defaults | with_handles(args))
        except NotEncodable as error:
            raise CallFailed(f"Nothing was sent: {error}.", "invalid_args") from None
        response = remote.call(request(ctx, url, body), ctx, facts)
        headers = {header: response.headers.get(header) for header in settings.response_headers}
        return {"body": _content(response), "headers": headers} if headers else _content(response)

    fits_format_1 = settings.body == "json" and not settings.response_headers
    in_format_1 = format_1_facts if fits_format_1 else None
    return Tool(facts, settings.description, invoke, settings.idempotency_hours, in_format_1, settings.gated)


def _places(settings: HttpSettings) -> dict[str, Place]:
    path, _, query = settings.url.partition("?")
    places: dict[str, Place] = {}
    if settings.body == "form" or not settings.has_body:
        places |= dict.fromkeys(settings.args, "form" if settings.body == "form" else "query")
    places |= dict.fromkeys(PLACEHOLDER.findall(query), "url")
    places |= dict.fromkeys(PLACEHOLDER.findall(path), "path")
    return places


def _url_and_body(settings: HttpSettings, facts: ToolFacts, args: JsonObject) -> tuple[str, Body | None]:
    """An argument that the URL doesn't name goes in the body, or in the query if the method has none."""
    in_url = {name: fields_of(facts, name, args[name])[0][1] for name in PLACEHOLDER.findall(settings.url)}
    url = PLACEHOLDER.sub(lambda place: quote(in_url[place[1]], safe=""), settings.url)
    rest = {name: value for name, value in args.items() if name not in in_url}
    if settings.has_body and settings.body == "json":
        return url, Body.of_json(rest)
    encoded = urlencode([field for name, value in rest.items() for field in fields_of(facts, name, value)])
    if settings.has_body:
        return url, Body("application/x-www-form-urlencoded", encoded.encode())
    return (f"{url}{'&' if '?' in url else '?'}{encoded}" if encoded else url), None


def _content(response: httpx2.Response) -> object:
    """JSON, text, an artifact or None. The call succeeded, so what is not as it claims to be is kept as it came."""
    if not response.content:
        return None
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if not media_type or media_type.startswith("text/") or media_type.endswith(("json", "xml", "urlencoded")):
        with suppress(ValueError, LookupError):
            text = response.content.decode(response.charset_encoding or "utf-8")
            if media_type.endswith("json"):
                with suppress(ValueError, RecursionError):
                    return jsontext.decode(text.removeprefix("\N{BYTE ORDER MARK}"))
            return text
    return Artifact.from_bytes(response.content, media_type=media_type or BINARY)
