"""Stores artifacts, and opens them again only as they were recorded. Content is streamed, never held whole."""

import hashlib
import io
import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from plangate.runs.artifacts.resolvers import Resolver, resolvers
from plangate.runs.core.handles import Handle
from plangate.runs.core.stops import Obstacle
from plangate.toolkit import Artifact

logger = logging.getLogger(__name__)

_CHUNK = 1024 * 1024


class _Measured(io.RawIOBase):
    """A reader that takes the size and hash of what passes through it."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self.length, self.hash = source, 0, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.length += len(data)
        self.hash.update(data)
        return len(data)

    def finish(self) -> tuple[int, str]:
        while self.read(_CHUNK):
            pass
        return self.length, self.hash.hexdigest()


def _resolver(tag: str) -> Resolver:
    if resolver := resolvers().get(tag):
        return resolver
    message = (
        f"E_NO_READER_RESOLVER: no resolver is registered for the tag `{tag}`. Add it under [artifacts.resolvers]."
    )
    raise Obstacle("artifact_unavailable", message)


def require_resolvers(handles: Iterable[Handle]) -> None:
    for tag in sorted({handle.tag for handle in handles}):
        _resolver(tag)


def keep(artifact: Artifact) -> Handle:
    """Stores an artifact that a tool returned, unless it is stored already."""
    resolver, locator, size, sha256 = _resolver(artifact.tag), artifact.locator, artifact.size, artifact.sha256
    if locator is None or size is None or sha256 is None:
        with artifact.open() if locator is None else resolver.open(locator) as source:
            content = _Measured(source)
            if locator is None:
                locator = resolver.save(io.BufferedReader(content))
            size, sha256 = content.finish()
    return Handle(artifact.tag, locator, size, sha256, artifact.name, artifact.media_type)


@contextmanager
def _reaching(handle: Handle) -> Iterator[Resolver]:
    resolver = _resolver(handle.tag)
    try:
        yield resolver
    except Exception as error:
        message = (
            f"The artifact {handle.tag}:{handle.locator} can't be read: {getattr(error, 'strerror', '') or error}."
        )
        raise Obstacle("artifact_unavailable", message) from error


def open_artifact(handle: Handle) -> IO[bytes]:
    """A seekable reader, given only once the content has matched its recorded hash."""
    with _reaching(handle) as resolver, ExitStack() as unless_returned:
        reader = unless_returned.enter_context(resolver.open(handle.locator))
        if not reader.seekable():
            with reader as stream:
                reader = unless_returned.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, reader, _CHUNK)
                reader.seek(0)
        if _Measured(reader).finish() != (handle.size, handle.sha256):
            raise ValueError("its content has changed since it was recorded")
        reader.seek(0)
        unless_returned.pop_all()
        return reader


def as_artifact(handle: Handle) -> Artifact:
    reader = partial(open_artifact, handle)
    return Artifact(reader, handle.name, handle.media_type, handle.tag, handle.locator, handle.size, handle.sha256)


class _Shelf:
    def put(self, json: bytes) -> Handle | None:
        try:
            return keep(Artifact.from_bytes(json, name="value.json", media_type="application/json"))
        except Exception:
            logger.exception("A large value could not be stored as an artifact, so it goes into the log")
            return None

    def read(self, handle: Handle) -> bytes:
        with open_artifact(handle) as reader:
            return reader.read()

    def check(self, handle: Handle) -> None:
        with _reaching(handle) as resolver:
            resolver.open(handle.locator).close()


SHELF = _Shelf()
