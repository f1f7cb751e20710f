"""Hides what may be a credential in a setting that was written straight into `plangate.toml`.

In its place stands a fingerprint, which changes when the credential does. A `${NAME}` is never hidden.
"""

import re

from plangate.catalog.secrets import REFERENCE
from plangate.common.keys import fingerprint

_NAME = (
    "(?i:key|token|secret|pass|password|passwd|passphrase|pwd?|pat|pin|auth|authorization|authentication|bearer|cookie"
    "|session|credentials?|creds|signature|sig|jwt|salt)(?![A-Za-z])"
)
_LOCATIONS = ("url", "host", "endpoint", "file", "path", "dir")

# Each of these finds a credential as its group `value`.
_IN_A_QUERY = re.compile(rf"{_NAME}[\w-]*=(?P<value>[^&]*)")
_AFTER_ITS_NAME = re.compile(rf"""{_NAME}[\w-]*["']?(=|:(?![0-9/])) *(?P<value>.*)""", re.DOTALL)
_BEFORE_A_HOST = re.compile(r"://[^:/@]*:(?P<value>(?!\d+/).+)@")
_LONG_AND_RANDOM = re.compile(r"(?<![\w{])\w*?(?P<value>(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}[\w-]*)")

# As in `Bearer ${TOKEN}`, `id=${ID}; key=${KEY}`, or an argument's `{place}`.
_ONLY_NAMES = re.compile(rf"(([A-Za-z][\w-]{{0,19}}[ =]){{0,2}}({REFERENCE.pattern}|\{{\w+\}})[:;, ]*)*")
_A_NAME_OR_A_LITERAL = re.compile(rf"{REFERENCE.pattern}|(?P<value>((?!{REFERENCE.pattern}).)+)", re.DOTALL)
_A_LOGIN = re.compile(r":[^\W\d]|:.*@|^(Bearer|Basic|Token) +\S", re.IGNORECASE)
_A_WORD_OR_A_NUMBER = re.compile(r"(?=.{,14}$)([^\W\dA-Z]*([A-Z][^\W\dA-Z]{2,})*|[A-Z]*)\d{,2}|\d{,5}|\w{,3}")


def shown_url(url: str) -> str:
    """Its host is always shown."""
    origin = re.split(r"(?<![:/])(?=[/?])", url, maxsplit=1)[0]
    return origin + _without(url.removeprefix(origin), _IN_A_QUERY, _LONG_AND_RANDOM)


def shown_argument(option: str, text: str) -> str:
    """`option` is what comes before it in a command, such as `--token`."""
    if re.fullmatch(rf"-[\w-]*{_NAME}", option) and not text.startswith("--"):
        return _hidden(text)
    return _without(text, _BEFORE_A_HOST, _AFTER_ITS_NAME, _LONG_AND_RANDOM)


def shown_value(name: str, text: str) -> str:
    """Of a header or a variable. These often hold credentials, so only ordinary words and numbers are shown."""
    is_named_so = re.search(_NAME, name) and not name.lower().endswith(_LOCATIONS)
    rest = REFERENCE.sub("", _BEFORE_A_HOST.sub("://", text))
    is_plain = all(map(_A_WORD_OR_A_NUMBER.fullmatch, re.findall(r"[^\W_]+", rest))) and not _A_LOGIN.search(rest)
    return _without(text, _BEFORE_A_HOST, _AFTER_ITS_NAME) if is_plain and not is_named_so else _hidden(text)


def _without(text: str, *credentials: re.Pattern[str]) -> str:
    for pattern in credentials:
        for found in reversed(list(pattern.finditer(text))):
            text = text[: found.start("value")] + _hidden(found["value"]) + text[found.end("value") :]
    return text


def _hidden(text: str) -> str:
    if _ONLY_NAMES.fullmatch(text):
        return text
    return _A_NAME_OR_A_LITERAL.sub(lambda part: f"[hidden:{fingerprint(part[0])}]" if part["value"] else part[0], text)
