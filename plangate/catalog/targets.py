"""Writes a tool's or a model's *target*: the text, frozen with a plan, that says where its calls go.

Everyone who reads a plan sees its targets, and they are kept for good. So a secret appears only as its `${NAME}`, and
what may be a credential that was written straight into `plangate.toml` appears as a fingerprint of it.
"""

import re
import shlex
from collections.abc import Mapping

from plangate.catalog.secrets import REFERENCE
from plangate.catalog.settings import HttpSettings, McpSettings, ModelSettings
from plangate.common import jsontext
from plangate.common.jsontext import Json
from plangate.common.keys import fingerprint

_CREDENTIAL_WORD = (
    "(?i:key|token|secret|pass|password|passwd|passphrase|pwd?|pat|pin|auth|authorization|authentication|bearer|cookie"
    "|session|credentials?|creds|signature|sig|jwt|salt)(?![A-Za-z])"
)
_LOCATION_SUFFIXES = ("url", "host", "endpoint", "file", "path", "dir")

# Each of these finds a credential as its group `value`.
_IN_A_QUERY = re.compile(rf"{_CREDENTIAL_WORD}[\w-]*=(?P<value>[^&]*)")
_AFTER_ITS_NAME = re.compile(rf"""{_CREDENTIAL_WORD}[\w-]*["']?(=|:(?![0-9/])) *(?P<value>.*)""", re.DOTALL)
_BEFORE_A_HOST = re.compile(r"://[^:/@]*:(?P<value>(?!\d+/).+)@")
_LONG_AND_RANDOM = re.compile(r"(?<![\w{])\w*?(?P<value>(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}[\w-]*)")

# As in `Bearer ${TOKEN}`, `id=${ID}; key=${KEY}`, or an argument's `{place}`.
_ONLY_NAMES = re.compile(rf"(([A-Za-z][\w-]{{0,19}}[ =]){{0,2}}({REFERENCE.pattern}|\{{\w+\}})[:;, ]*)*")
_A_NAME_OR_A_LITERAL = re.compile(rf"{REFERENCE.pattern}|(?P<value>((?!{REFERENCE.pattern}).)+)", re.DOTALL)
_A_LOGIN = re.compile(r":[^\W\d]|:.*@|^(Bearer|Basic|Token) +\S", re.IGNORECASE)
_A_WORD_OR_A_NUMBER = re.compile(r"(?=.{,14}$)([^\W\dA-Z]*([A-Z][^\W\dA-Z]{2,})*|[A-Z]*)\d{,2}|\d{,5}|\w{,3}")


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
    """A model's URL, headers and parameters. A gateway may choose the provider by the parameters."""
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


def shown_url(url: str) -> str:
    """The URL with credentials hidden. Its host is always shown."""
    origin = re.split(r"(?<![:/])(?=[/?])", url, maxsplit=1)[0]
    return origin + _without(url.removeprefix(origin), _IN_A_QUERY, _LONG_AND_RANDOM)


def shown_argument(option: str, text: str) -> str:
    """A command's argument with credentials hidden. `option` is the one before it, such as `--token`."""
    if re.fullmatch(rf"-[\w-]*{_CREDENTIAL_WORD}", option) and not text.startswith("--"):
        return _hidden(text)
    return _without(text, _BEFORE_A_HOST, _AFTER_ITS_NAME, _LONG_AND_RANDOM)


def shown_value(name: str, text: str) -> str:
    """A header's or a variable's value, which is hidden unless it is made of ordinary words and numbers."""
    is_named_so = re.search(_CREDENTIAL_WORD, name) and not name.lower().endswith(_LOCATION_SUFFIXES)
    rest = REFERENCE.sub("", _BEFORE_A_HOST.sub("://", text))
    is_plain = all(map(_A_WORD_OR_A_NUMBER.fullmatch, re.findall(r"[^\W_]+", rest))) and not _A_LOGIN.search(rest)
    return _without(text, _BEFORE_A_HOST, _AFTER_ITS_NAME) if is_plain and not is_named_so else _hidden(text)


def _without(text: str, *credentials: re.Pattern[str]) -> str:
    for pattern in credentials:
        for found in reversed(list(pattern.finditer(text))):
            text = text[: found.start("value")] + _hidden(found["value"]) + text[found.end("value") :]
    return text


def _hidden(text: str) -> str:
    """The text with a fingerprint in place of each part that is not a `${NAME}`."""
    if _ONLY_NAMES.fullmatch(text):
        return text
    return _A_NAME_OR_A_LITERAL.sub(lambda part: f"[hidden:{fingerprint(part[0])}]" if part["value"] else part[0], text)
