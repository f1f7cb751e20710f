"""Turns whatever a tool returned into JSON, with secrets masked. It never fails: the call has already happened."""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from plangate.catalog.plain import plainer
from plangate.catalog.secrets import masked
from plangate.common.jsontext import Json, encodable, encode
from plangate.common.limits import MOST_DIGITS
from plangate.runs.artifacts.storage import ARTIFACT_STORE, store_with_retries
from plangate.runs.core.handles import Handle
from plangate.runs.core.payloads import Payload
from plangate.toolkit import Artifact

_DEEPEST = 128
_TEXT = {str}
_TOO_LONG = 10**MOST_DIGITS


class _TooDeep(Exception):
    pass


def _is_plain(parts: Iterable[Any], levels: int) -> bool:
    for part in parts:
        kind = type(part)
        if kind is str or part is None or kind is bool:
            continue
        if kind is dict:
            is_plain = levels and set(map(type, part)) <= _TEXT and _is_plain(part.values(), levels - 1)
        elif kind is list:
            is_plain = levels and _is_plain(part, levels - 1)
        else:
            is_plain = abs(part) < _TOO_LONG if kind is int else kind is float and math.isfinite(part)
        if not is_plain:
            return False
    return True


class ResultWriter:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._artifacts: list[Handle] = []

    def payload(self, result: object) -> Payload:
        return Payload.of(self._as_it_is(result) or encode(self.json(result)), ARTIFACT_STORE, tuple(self._artifacts))

    def _as_it_is(self, result: object) -> bytes | None:
        """Most results are plain JSON with nothing to mask, and this finds that out without copying them."""
        if not _is_plain([result], _DEEPEST):
            return None
        try:
            json = encode(result)
        except UnicodeEncodeError:
            return None
        # An escape could hide a secret from the mask.
        return json if b"\\" not in json and self._mask(text := json.decode()) == text else None

    def raw(self, value: object) -> Raw:
        return Raw(encode(self.json(value)))

    def json(self, value: object) -> Json:
        try:
            return masked(self._convert(value, 0), self._mask)
        except _TooDeep:
            return {"$unstored": f"The result contains itself, or is nested more than {_DEEPEST} deep."}

    def text(self, text: str) -> str:
        return encodable(self._mask(text))

    def error(self, error: BaseException) -> str:
        try:
            return self.text(str(error))
        except Exception:
            return ""

    def _convert(self, value: Any, depth: int) -> Json:
        kind = type(value)
        if kind is str:
            return encodable(value)
        if kind is int:
            return value if abs(value) < _TOO_LONG else format(Decimal(value), "f")
        if value is None or kind is bool:
            return value
        if kind is float:
            return value if math.isfinite(value) else str(Decimal(value))
        if depth == _DEEPEST:
            raise _TooDeep
        try:
            if kind is dict:
                return {self._key(key): self._convert(part, depth + 1) for key, part in value.items()}
            if kind is list:
                return [self._convert(part, depth + 1) for part in value]
            return self._convert(self._plainer(value), depth + 1)
        except _TooDeep:
            raise
        except Exception as error:
            return {"$unstored": f"{kind.__name__}: {self.error(error)}"}

    def _key(self, key: object) -> str:
        converted = self._convert(key, 0)
        return converted if isinstance(converted, str) else encode(converted).decode()

    def _masked(self, handle: Handle) -> Handle:
        return replace(handle, **{name: self.text(getattr(handle, name)) for name in ("locator", "name", "media_type")})

    def _plainer(self, value: Any) -> object:
        if isinstance(value, bytes | bytearray | memoryview):
            value = Artifact.from_bytes(bytes(value))
        if isinstance(value, Artifact):
            handle = self._masked(store_with_retries(value))
            self._artifacts.append(handle)
            return handle.as_value()
        return plainer(value)
