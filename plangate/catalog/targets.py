"""Describes where a tool's or a model's calls go, for its frozen facts.

Everyone who reads a plan sees its targets, and they are kept for good, so they hold no secret and no credential.
"""

import shlex
from collections.abc import Mapping

from plangate.catalog.credentials import shown_argument, shown_url, shown_value
from plangate.catalog.settings import HttpSettings, McpSettings, ModelSettings
from plangate.common import jsontext
from plangate.common.jsontext import Json


def http_target(settings: HttpSettings) -> str:
    form = " as a form" if settings.body == "form" else ""
    returned = f", returning {', '.join(sorted(settings.response_headers))}" if settings.response_headers else ""
    return f"{settings.method} {shown_url(settings.url)}{form}{_with_headers(settings.headers)}{returned}"


def mcp_target(settings: McpSettings) -> str:
    if settings.url:
        return shown_url(settings.url) + _with_headers(settings.headers)
    env = [f"{name}={shlex.quote(shown_value(name, value))}" for name, value in sorted(settings.env.items())]
    command = map(shown_argument, ["", *settings.command], settings.command)
    return _in_folder(settings.cwd, " ".join([*env, shlex.join(command)]))


def model_target(settings: ModelSettings) -> str:
    """With its parameters, since a gateway takes the provider, or the models to fall back on, from them."""
    parameters = f", sending {_json(_parameter('', settings.parameters))}" if settings.parameters else ""
    return shown_url(settings.url) + _with_headers(settings.all_headers) + parameters


def mcp_target_in_format_1(settings: McpSettings) -> str:
    return settings.url or _in_folder(settings.cwd, shlex.join(settings.command))


def _in_folder(folder: str | None, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command


def _with_headers(headers: Mapping[str, str]) -> str:
    shown = ", ".join(f"{name}: {_json(shown_value(name, value))}" for name, value in sorted(headers.items()))
    return f" with {shown}" if shown else ""


def _parameter(name: str, value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _parameter(key, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_parameter(name, part) for part in value]
    return shown_argument(f"-{name}", value) if isinstance(value, str) else value


def _json(value: Json) -> str:
    return jsontext.encode_sorted(value).decode()
