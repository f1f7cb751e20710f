"""Secrets: named in `plangate.toml`, read from the environment, and masked wherever they turn up."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from plangate.catalog.entries import NothingSent
from plangate.common.errors import Refusal

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
SHORTEST = 6


def missing(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not _value(name))


def require(names: Iterable[str]) -> None:
    if absent := missing(names):
        raise NothingSent(f"The environment variable {absent[0]} is not set where the worker runs.")


def filled(template: str) -> str:
    """The text with each `${NAME}` replaced by that variable's value."""
    require(REFERENCE.findall(template))
    return REFERENCE.sub(lambda reference: _value(reference[1]), template)


def _value(name: str) -> str:
    return os.environ.get(name, "").strip()


class Masker:
    def __init__(self, names: Iterable[str]) -> None:
        masks: dict[str, str] = {}
        for name in sorted(names):
            if not (secret := _value(name)):
                continue
            if len(secret) < SHORTEST:
                raise Refusal(
                    "invalid_setting",
                    f"The secret {name} has fewer than {SHORTEST} characters, so masking it would garble results.",
                    "Use a longer secret. Write a value that is no secret straight into plangate.toml.",
                )
            masks |= dict.fromkeys(_forms(secret), f"[secret:{name}]")
        # The longest first, since one secret may hold another.
        self._masks = sorted(masks.items(), key=lambda mask: (-len(mask[0]), mask[0]))

    def __call__(self, text: str) -> str:
        for form, mask in self._masks:
            text = text.replace(form, mask)
        return text


def _forms(secret: str) -> Iterator[str]:
    raw = os.fsencode(secret)
    yield from (secret, repr(secret)[1:-1])
    for in_url in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        yield from (in_url, re.sub("%..", lambda escape: escape[0].lower(), in_url))
    for in_json in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield from (in_json, in_json.replace("/", "\\/"))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside a longer text, such as `user:secret`, it starts at one of three offsets, and shares the characters
        # at its two ends with its neighbours.
        for offset, shared in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(offset) + raw).decode()[shared : (offset + len(raw)) * 4 // 3]
