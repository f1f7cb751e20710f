"""Describes where a tool's or a model's calls go, for its frozen facts.

Everyone who reads a plan sees its targets, and they are kept for good. So a secret appears as its name, and what may be
a credential that was written into `plangate.toml` appears as a fingerprint, which changes when it does.
"""

import re
import shlex
from collections.abc import Mapping

from plangate.catalog.secrets import REFERENCE
from plangate.catalog.settings import HttpSettings, McpSettings, ModelSettings
from plangate.common import jsontext
from plangate.common.jsontext import Json
from plangate.common.keys import fingerprint

_CREDENTIAL = (
    "(?i:key|token|secret|pass|password|passwd|passphrase|pwd?|pat|pin|auth|authorization|authentication|bearer|cookie"
    "|session|credentials?|creds|signature|sig|jwt|salt)(?![A-Za-z])"
)
_AFTER_A_NAME = rf"""{_CREDENTIAL}[\w-]{{0,40}}["']?"""
_ONLY_NAMES = re.compile(
    rf"((Bearer|Basic|Token|Bot|[\w-]+=) ?)?({REFERENCE.pattern}|\{{\w+\}}|[:;, ])*", re.IGNORECASE
)
_LOGIN = re.compile(r"://[^:/@]*:(?P<value>(?!\d+/).+)@")
_RANDOM = re.compile(r"(?<![\w{])\w*?(?P<value>(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20}[\w-]*)")
_IN_A_URL = (re.compile(rf"{_AFTER_A_NAME}=(?P<value>[^&]*)"), _RANDOM)
_IN_AN_ARGUMENT = (_LOGIN, re.compile(rf"{_AFTER_A_NAME}(=|:(?![0-9/])) *(?P<value>.*)", re.DOTALL), _RANDOM)
_WORD = re.compile(r"[^\W\d_]{0,14}\d{0,2}|\d{1,5}|\w{1,3}")


def http_target(settings: HttpSettings) -> str:
    form = " as a form" if settings.body == "form" else ""
    returned = f", returning {', '.join(sorted(settings.response_headers))}" if settings.response_headers else ""
    return f"{settings.method} {_url(settings.url)}{form}{_with_headers(settings.headers)}{returned}"


def mcp_target(settings: McpSettings) -> str:
    if settings.url:
        return _url(settings.url) + _with_headers(settings.headers)
    env = [f"{name}={shlex.quote(_setting(name, value))}" for name, value in sorted(settings.env.items())]
    command = map(_argument, ["", *settings.command], settings.command)
    return _in_folder(settings.cwd, " ".join([*env, shlex.join(command)]))


def model_target(settings: ModelSettings) -> str:
    """With its parameters, since a gateway takes the provider, or the models to fall back on, from them."""
    parameters = f", sending {_json(_parameter('', settings.parameters))}" if settings.parameters else ""
    return _url(settings.url) + _with_headers(settings.all_headers) + parameters


def mcp_target_in_format_1(settings: McpSettings) -> str:
    return settings.url or _in_folder(settings.cwd, shlex.join(settings.command))


def _in_folder(folder: str | None, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command


def _with_headers(headers: Mapping[str, str]) -> str:
    shown = ", ".join(f"{name}: {_json(_setting(name, value))}" for name, value in sorted(headers.items()))
    return f" with {shown}" if shown else ""


def _url(url: str) -> str:
    origin = re.split(r"(?<![:/])(?=[/?])", url, maxsplit=1)[0]
    return origin + _without(_IN_A_URL, url.removeprefix(origin))


def _argument(previous: str, argument: str) -> str:
    if re.fullmatch(rf"-[\w-]*{_CREDENTIAL}", previous) and not argument.startswith("--"):
        return _credential(argument)
    return _without(_IN_AN_ARGUMENT, argument)


def _parameter(name: str, value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _parameter(key, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_parameter(name, part) for part in value]
    return _argument(f"-{name}", value) if isinstance(value, str) else value


def _setting(name: str, value: str) -> str:
    """A header or a variable is shown only if it is made of ordinary words and numbers, as hosts and paths are."""
    if re.search(_CREDENTIAL, name):
        return _credential(value)
    rest = REFERENCE.sub("", _LOGIN.sub("://", value))
    is_plain = (
        all(map(_WORD.fullmatch, re.findall(r"[^\W_]+", rest)))
        and not re.search(
            r":[^\W\d]|^(Bearer|Basic|Token) +\S|://[^:/@]+@", rest, re.IGNORECASE
        )  # a login of some sort
    )
    return _without(_IN_AN_ARGUMENT, value) if is_plain else _credential(value)


def _without(patterns: tuple[re.Pattern[str], ...], text: str) -> str:
    """The text with the credential that each pattern's `value` finds taken out."""

    def replaced(found: re.Match[str]) -> str:
        return (
            found.string[found.start() : found.start("value")]
            + _credential(found["value"])
            + found.string[found.end("value") : found.end()]
        )

    for pattern in patterns:
        text = pattern.sub(replaced, text)
    return text


def _credential(text: str) -> str:
    return text if _ONLY_NAMES.fullmatch(text) else f"[hidden:{fingerprint(text)}]"


def _json(value: Json) -> str:
    return jsontext.encode_sorted(value).decode()
