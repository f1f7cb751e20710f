"""Stores artifacts (files and large values) outside a run's log, and opens them again only if their hash matches.

A `Handle` is the log's reference to an artifact. Its `tag` names the *resolver*, or storage backend, and its `locator`
is the address there. A `plan_id` says which plan owns what is saved. `RunBlocked` stops a run until someone resumes it.
"""

import codecs
import hashlib
import io
import logging
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from plangate.catalog.entries import Resolver
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.catalog.secrets import masked
from plangate.common.files import reader_of
from plangate.common.jsontext import Json, decode, encodable, encode
from plangate.runs.artifacts.resolvers import find_resolver
from plangate.runs.core.handles import Handle
from plangate.runs.core.stops import RunBlocked
from plangate.toolkit import BINARY, Artifact

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2
_CHUNK_BYTES = 1024 * 1024


class _HashingReader(io.RawIOBase):
    """A reader that takes the size and hash of what passes through it."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self.length, self.hash = source, 0, hashlib.sha256()
        self.source_failed = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.source_failed = True  # unless the next line returns
        data = self._source.read(len(buffer))
        self.source_failed = False
        buffer[: len(data)] = data
        self.length += len(data)
        self.hash.update(data)
        return len(data)

    def finish(self) -> tuple[int, str]:
        """Reads to the end, and gives the size in bytes and the SHA-256 in hex."""
        while self.read(_CHUNK_BYTES):
            pass
        return self.length, self.hash.hexdigest()


def require_resolver(tag: str, plan_id: str = "") -> Resolver:
    if resolver := find_resolver(tag, plan_id):
        return resolver
    message = (
        f"E_NO_READER_RESOLVER: no resolver is registered for the tag `{tag}`. Add it under [artifacts.resolvers]."
    )
    raise RunBlocked("artifact_unavailable", message)


class StorageDown(Exception):
    """A resolver could not save an artifact whose content was readable."""


def persist(artifact: Artifact, plan_id: str = "") -> Handle:
    """Streams an artifact to its resolver, unless it is stored already, and gives its handle."""
    resolver = require_resolver(artifact.tag, plan_id)
    locator, size, sha256 = artifact.locator, artifact.size, artifact.sha256
    if locator is None or type(size) is not int or type(sha256) is not str:
        with artifact.open() if locator is None else resolver.open(locator) as source:
            content = _HashingReader(source)
            if locator is None:
                locator = _save(resolver, content)
            size, sha256 = content.finish()
    # Nothing has type-checked the tool, and a handle with a wrong type in it would make the whole log unreadable.
    name, media_type = str(artifact.name or ""), str(artifact.media_type or BINARY)
    return Handle(str(artifact.tag), str(locator), size, sha256, name, media_type)


def _save(resolver: Resolver, content: _HashingReader) -> str:
    try:
        return resolver.save(io.BufferedReader(content))
    except OSError as error:
        if content.source_failed:
            raise
        raise StorageDown(error) from error


def store_with_retries(artifact: Artifact, plan_id: str) -> Handle:
    """Stores an artifact, and retries without limit while storage is full or down, even past the call's timeout."""
    while True:
        try:
            return persist(artifact, plan_id)
        except StorageDown as error:
            logger.warning("Waiting for artifact storage: %s", error)
            time.sleep(RETRY_SECONDS)


@contextmanager
def _resolver_to_read(handle: Handle) -> Iterator[Resolver]:
    """Gives the handle's resolver, and turns any error in the block into RunBlocked."""
    resolver = require_resolver(handle.tag)
    try:
        yield resolver
    except Exception as error:
        message = (
            f"The artifact {handle.tag}:{handle.locator} can't be read: {getattr(error, 'strerror', '') or error}."
        )
        raise RunBlocked("artifact_unavailable", encodable(catalog().mask(message))) from error


def open_artifact(handle: Handle) -> IO[bytes]:
    """A seekable reader, given only once the content has matched its recorded hash."""
    with _resolver_to_read(handle) as resolver, ExitStack() as closed_on_error:
        reader = closed_on_error.enter_context(resolver.open(handle.locator))
        if not reader.seekable():
            with reader as stream:
                reader = closed_on_error.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, reader, _CHUNK_BYTES)
                reader.seek(0)
        if _HashingReader(reader).finish() != (handle.size, handle.sha256):
            raise ValueError("its content has changed since it was recorded")
        reader.seek(0)
        closed_on_error.pop_all()
        return reader


def open_masked(handle: Handle) -> IO[bytes]:
    """As `open_artifact`, with secrets masked. Only a tool gets the content unmasked."""
    if not (search := SecretSearch(catalog().mask)):
        return open_artifact(handle)
    with open_artifact(handle) as reader, ExitStack() as closed_on_error:
        copy = closed_on_error.enter_context(tempfile.TemporaryFile())
        copy.writelines(search.masked(iter(partial(reader.read, _CHUNK_BYTES), b"")))
        copy.seek(0)
        closed_on_error.pop_all()
        return copy


def _json_or_none(content: bytes) -> Json:
    try:
        return decode(content.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return None


class ResolverStore:
    """The `ArtifactStore` of real runs. It reads any artifact, and saves large JSON values for the plan `plan_id`."""

    def __init__(self, plan_id: str = "") -> None:
        self._plan_id = plan_id

    def put(self, json: bytes) -> Handle | None:
        try:
            return persist(Artifact.from_bytes(json, name="value.json", media_type="application/json"), self._plan_id)
        except Exception:
            logger.exception("A large value could not be stored as an artifact, so it goes into the log")
            return None

    def put_stream(self, json: Iterable[bytes]) -> Handle:
        try:
            return persist(Artifact(lambda: reader_of(iter(json)), "value.json", "application/json"), self._plan_id)
        except RunBlocked:
            raise
        except Exception as error:
            message = encodable(catalog().mask(f"A large value could not be stored: {error}."))
            raise RunBlocked("artifact_unavailable", message) from error

    def read(self, handle: Handle) -> bytes:
        with open_artifact(handle) as reader:
            return reader.read()

    def read_masked(self, handle: Handle) -> bytes:
        content, mask = self.read(handle), catalog().mask
        if not (search := SecretSearch(mask)):
            return content
        hidden = b"".join(search.masked([content]))
        # In JSON, an escape can keep a secret from the search, and a mask in place of a number breaks the syntax.
        if (hidden != content or b"\\u" in content) and (value := _json_or_none(content)) is not None:
            value = masked(value, mask)
            return hidden if value == _json_or_none(hidden) else b"".join(search.masked([encode(value)]))
        return hidden

    def check(self, handle: Handle) -> None:
        """Raises RunBlocked if the artifact can't be opened. It does not compare the hash."""
        with _resolver_to_read(handle) as resolver:
            resolver.open(handle.locator).close()


ARTIFACT_STORE = ResolverStore()
"""A store that belongs to no plan, and so is only for reading."""
