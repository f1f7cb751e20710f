"""Secrets: named in `plangate.toml`, read from the environment, and masked wherever they turn up."""

import base64
import html
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from plangate.catalog.entries import NothingSent
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
SHORTEST = 6
"""The fewest characters that a secret may have."""
# In the credentials that clouds hand out, these hold words such as "orders". Masking them would garble results.
_PUBLIC_KEYS = {"type", "project_id", "region", "engine", "host", "dbname", "database"}
_PUBLIC_KEYS |= {"auth_uri", "token_uri", "universe_domain"}
_AS_GO_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&"})
_URL_PASSWORD = re.compile(r"[\w+.-]+://[^/:]*:([^/]+)@")
_adding = threading.Lock()

set_by_tools: dict[str, str] = {}
"""The secrets that a tools module put into its own process's environment as it loaded."""


def missing(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not _value(name))


def require(names: Iterable[str]) -> None:
    if absent := missing(names):
        raise not_set(absent[0])


def not_set(name: str) -> NothingSent:
    return NothingSent(f"The environment variable {name} is not set where the worker runs.")


def filled(template: str) -> str:
    """The text with each `${NAME}` replaced by that variable's value."""
    require(REFERENCE.findall(template))
    return REFERENCE.sub(lambda reference: _value(reference[1]), template)


def _value(name: str) -> str:
    return (set_by_tools.get(name) or os.environ.get(name, "")).strip()


def mask_for(name: str) -> str:
    return f"[secret:{name}]"


class Masker:
    """Replaces each secret in a text by `[secret:NAME]`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.forms: dict[str, set[str]] = {}
        """By name, the ways in which a secret may be written. There are none where this process lacks it."""
        self.parsed: list[tuple[Json, str]] = []
        """Each secret that is a JSON object or list, with its name."""
        self.add({name: _value(name) for name in sorted(names)})

    def add(self, values: Mapping[str, str]) -> None:
        """Masks these too. A secret that gets a new value is still masked in its old one."""
        with _adding:
            forms = dict(self.forms)  # a copy, since other threads are reading it
            for name, value in values.items():
                if 0 < len(secret := value.strip()) < SHORTEST:
                    raise Refusal(
                        "invalid_setting",
                        f"The secret {name} has fewer than {SHORTEST} characters, so masking it would garble results.",
                        "Use a longer secret. Write a value that is no secret straight into plangate.toml.",
                    )
                forms[name] = forms.get(name, set()) | {form for text in _texts(secret) for form in _forms(text)}
                if isinstance(parsed := _parsed(secret), dict | list) and parsed and (parsed, name) not in self.parsed:
                    self.parsed.append((parsed, name))
                    forms[name] |= {repr(parsed), json.dumps(parsed), json.dumps(parsed, separators=(",", ":"))}
            masks = {form: mask_for(name) for name in forms for form in forms[name]}
            # The longest first, since one secret may hold another.
            self.forms, self._masks = forms, sorted(masks.items(), key=lambda mask: (-len(mask[0]), mask[0]))

    @property
    def is_empty(self) -> bool:
        return not self._masks

    def __call__(self, text: str) -> str:
        for form, mask in self._masks:
            text = text.replace(form, mask)
        return text


def masked(value: Json, mask: Callable[[str], str]) -> Json:
    """The value with a mask for each secret in its keys, texts and numbers, and for each that it holds parsed."""
    if isinstance(value, str):
        return mask(value)
    # Among the many digits of a fraction, a secret's could turn up by chance.
    if type(value) is int or (type(value) is float and value.is_integer()):
        return value if (hidden := mask(digits := repr(value))) == digits else hidden
    for secret, name in mask.parsed if isinstance(mask, Masker) else ():
        if value == secret:
            return mask_for(name)
    if isinstance(value, dict):
        return {mask(key): masked(part, mask) for key, part in value.items()}
    return [masked(part, mask) for part in value] if isinstance(value, list) else value


def _parsed(text: str) -> Json:
    try:
        # Not strictly, since a key that is pasted into a variable often has real line breaks.
        return json.loads(text, strict=False)
    except ValueError:
        return None


def _texts(value: Json) -> Iterator[str]:
    """A secret, and what a tool might pick out of it: each value in JSON, and the password in a URL."""
    if isinstance(value, dict):
        value = [part for key, part in value.items() if key not in _PUBLIC_KEYS or isinstance(part, dict | list)]
    if isinstance(value, list):
        for part in value:
            yield from _texts(part)
    elif len(text := str(value).strip()) >= SHORTEST:
        yield text
        if isinstance(inner := _parsed(text), dict | list | str):
            yield from _texts(inner)
        elif url := _URL_PASSWORD.match(text):
            yield from _texts([url[1], unquote(url[1])])


def _forms(secret: str) -> Iterator[str]:
    raw = os.fsencode(secret)
    yield from (secret, repr(secret)[1:-1], repr(raw)[2:-1], html.escape(secret), html.escape(secret, quote=False))
    for in_url in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        yield from (in_url, re.sub("%..", lambda escape: escape[0].lower(), in_url))
    for in_json in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield from (in_json, json.dumps(in_json)[1:-1], in_json.replace("/", "\\/"), in_json.translate(_AS_GO_ESCAPES))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside a longer text, such as `user:secret`, it starts at one of three offsets, and shares the characters
        # at its two ends with its neighbors.
        for offset, shared in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(offset) + raw).decode()[shared : (offset + len(raw)) * 4 // 3]
