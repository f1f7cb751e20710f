"""Finds secrets in bytes, also in a process that does not hold them.

Only workers need the secrets, but it is the web process that takes inputs and serves downloads. So each process saves
fingerprints of its secrets in the home, and the others search by those.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from plangate.catalog.secrets import Masker, mask_for
from plangate.common.environment import home
from plangate.common.files import replace_private_file
from plangate.common.jsontext import encodable, encode
from plangate.common.keys import fingerprint

_START_BYTES = 2
"""How much of a secret is saved in the clear, so that a search hashes only the places that begin like it."""


class Fingerprint(msgspec.Struct, frozen=True):
    """Recognizes one form of a secret, such as its Base64, by its first bytes, its length and its hash."""

    start: bytes
    length: int
    digest: str

    @classmethod
    def of(cls, form: bytes) -> "Fingerprint":
        return cls(form[:_START_BYTES], len(form), fingerprint(form.hex()))


class Found(NamedTuple):
    start: int
    end: int
    name: str


def save_fingerprints(mask: Masker) -> None:
    for name, forms in mask.forms.items():
        if forms:
            replace_private_file(_path(name), encode([Fingerprint.of(form) for form in _as_bytes(forms)]))


def _path(name: str) -> Path:
    return home() / "catalog" / "secrets" / f"{name.encode().hex()}.json"


def _as_bytes(forms: Iterable[str]) -> list[bytes]:
    return [encodable(form).encode() for form in forms]


class SecretSearch:
    def __init__(self, mask: Masker) -> None:
        self._held = {form: name for name, forms in mask.forms.items() for form in _as_bytes(forms)}
        saved = {
            each: name
            for name in mask.forms
            if _path(name).exists()
            for each in msgspec.json.decode(_path(name).read_bytes(), type=list[Fingerprint])
        }
        self._others = {each: saved[each] for each in saved.keys() - map(Fingerprint.of, self._held)}
        self._longest = max([0, *map(len, self._held), *(each.length for each in self._others)])

    def __bool__(self) -> bool:
        """Whether there is anything to search for."""
        return bool(self._longest)

    def find(self, data: bytes) -> list[Found]:
        """The places of all secrets in the data, from left to right and the longest first."""
        found = [Found(at, at + len(form), name) for form, name in self._held.items() for at in _places(form, data)]
        for each, name in self._others.items():
            spans = ((at, at + each.length) for at in _places(each.start, data))
            found += [Found(at, end, name) for at, end in spans if fingerprint(data[at:end].hex()) == each.digest]
        return sorted(found, key=lambda each: (each.start, -each.end))

    def masked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The same bytes with `[secret:NAME]` for each secret, also for one that spans two chunks."""
        data, done = b"", 0
        for chunk in chain(filter(None, chunks), [b""]):
            data += chunk
            # Up to here, whatever secret begins has also ended.
            settled = max(len(data) - self._longest, 0) if chunk else len(data)
            for start, end, name in self.find(data):
                if start < settled:
                    if start >= done:
                        yield data[done:start] + mask_for(name).encode()
                    done = max(done, end)
            yield data[done:settled]
            data, done = data[settled:], max(done - settled, 0)

    def masked_text(self, text: str) -> str:
        return b"".join(self.masked([encodable(text).encode()])).decode()


def _places(needle: bytes, data: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(needle, at + 1)) >= 0:
        yield at
