"""Prepares a call's result for the log: stores its artifacts, and masks its secrets.

An *artifact* is a file kept outside the log, and a *handle* is the JSON reference that stands for it in a result.
"""

from collections.abc import Callable
from typing import IO

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from plangate.catalog.results import ResultEncoder
from plangate.catalog.secrets import masked
from plangate.common.jsontext import Json, JsonObject, decode, encodable, encode
from plangate.runs.artifacts.storage import ResolverStore, open_artifact, store_with_retries
from plangate.runs.core.handles import MARKER, Handle
from plangate.runs.core.payloads import Payload
from plangate.toolkit import Artifact


class ResultWriter:
    """Encodes the result of one attempt at a call, with secrets masked. It also opens and stores the call's files."""

    def __init__(self, mask: Callable[[str], str], plan_id: str = "") -> None:
        self._mask, self._plan_id = mask, plan_id
        self._artifacts: list[Handle] = []

    @staticmethod
    def open(handle: JsonObject) -> IO[bytes]:
        return open_artifact(msgspec.convert(handle[MARKER], Handle))

    def keep(self, artifact: Artifact) -> JsonObject:
        """Stores an artifact, and gives its handle."""
        handle = store_with_retries(artifact, self._plan_id)
        texts = {name: self.masked_text(getattr(handle, name)) for name in ("locator", "name", "media_type")}
        self._artifacts.append(replace(handle, **texts))
        value: JsonObject = self._artifacts[-1].as_value()
        return value

    def payload(self, result: object) -> Payload:
        """The result in the log's form: its masked JSON (stored outside if large), and its artifacts' handles."""
        return self.payload_of_json(ResultEncoder(self.keep).encode(result))

    def payload_of_json(self, json: bytes) -> Payload:
        if self._may_hold_secret(json):
            json = encode(masked(decode(json), self._mask))
        return Payload.of(json, ResolverStore(self._plan_id), tuple(self._artifacts))

    def _may_hold_secret(self, json: bytes) -> bool:
        if getattr(self._mask, "is_empty", False):  # a Masker that has no secrets
            return False
        # A JSON escape, which begins with a backslash, could hide a secret from the mask.
        return b"\\" in json or self._mask(text := json.decode()) != text

    def masked_raw(self, value: object) -> Raw:
        """As `masked_json`, but already encoded."""
        return Raw(encode(self.masked_json(value)))

    def masked_json(self, value: object) -> Json:
        return masked(ResultEncoder(self.keep).json(value), self._mask)

    def masked_text(self, text: str) -> str:
        return encodable(self._mask(text))
