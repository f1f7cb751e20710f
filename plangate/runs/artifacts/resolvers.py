"""A resolver turns a handle's locator back into a reader. Three come registered; operators add their own."""

import io
import os
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from django.core.files import File
from django.core.files.storage import FileSystemStorage, storages

from plangate.catalog.entries import Resolver
from plangate.catalog.registry import catalog
from plangate.common.config import Section, section
from plangate.common.errors import Refusal
from plangate.common.files import reader_of

_FETCH_SECONDS = 30


class ArtifactSettings(Section):
    fetch_hosts: list[str] = []
    resolvers: dict[str, str] = {}
    """Tag → `module:name` of a class or function that gives its resolver."""


class FileResolver:
    """Django's default storage: the home's `artifacts` folder."""

    def open(self, locator: str) -> IO[bytes]:
        return storages["default"].open(locator)

    def save(self, content: IO[bytes]) -> str:
        storage, name = storages["default"], uuid.uuid4().hex
        try:
            locator = storage.save(f"{name[:2]}/{name}", File(content))
        except BaseException:
            storage.delete(f"{name[:2]}/{name}")  # or half a file would keep a full disk full
            raise
        if isinstance(storage, FileSystemStorage):
            # The handle commits next, and must not outlive its content in a power cut.
            path = Path(storage.path(locator))
            for part in (path, *path.parents[:3]):
                _sync(part)
        return locator


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class MemoryResolver:
    """Keeps content in this worker's memory. No other worker can read it, and it is lost with this one."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}

    def open(self, locator: str) -> IO[bytes]:
        if locator not in self._kept:
            raise FileNotFoundError("it was in the memory of another process")
        return io.BytesIO(self._kept[locator])

    def save(self, content: IO[bytes]) -> str:
        locator = uuid.uuid4().hex
        self._kept[locator] = content.read()
        return locator


class FetchResolver:
    """Reads a URL on a listed host. It follows no redirect, since that could lead to any other."""

    def open(self, locator: str) -> IO[bytes]:
        import httpx2  # slow to load, and seldom needed

        url = httpx2.URL(locator)
        host = urlsplit(locator).netloc
        if url.scheme not in ("http", "https") or host not in _settings().fetch_hosts:
            raise PermissionError(f"{url.scheme}://{host} is not in `fetch_hosts` under [artifacts]")
        with ExitStack() as connection:
            # With a transport of its own, the client uses no proxy from the environment.
            client = connection.enter_context(httpx2.Client(transport=httpx2.HTTPTransport(), timeout=_FETCH_SECONDS))
            response = connection.enter_context(client.stream("GET", url, headers={"Accept-Encoding": "identity"}))
            if not response.is_success:
                raise OSError(f"{host} answered {response.status_code} {response.reason_phrase}")
            return reader_of(response.iter_raw(), on_close=connection.pop_all().close)

    def save(self, content: IO[bytes]) -> str:
        raise ValueError("`fetch` only reads: return Artifact.at('fetch', url)")


_BUILT_IN: dict[str, Resolver] = {"file": FileResolver(), "memory": MemoryResolver(), "fetch": FetchResolver()}


def _settings() -> ArtifactSettings:
    return section("artifacts", ArtifactSettings)


def find_resolver(tag: str) -> Resolver | None:
    """The resolver for a tag. The operator's own take precedence, and run in the tool process."""
    if not (reference := _settings().resolvers.get(tag)):
        return _BUILT_IN.get(tag)
    try:
        return catalog().python.resolver(reference)
    except RuntimeError as error:
        message = f"plangate.toml, artifacts.resolvers.{tag}: {error}."
        raise Refusal("invalid_setting", message, "Name a class or function as `module:name`.") from error


def check_resolvers() -> None:
    """For start-up: loads each of the operator's resolvers."""
    for tag in _settings().resolvers:
        find_resolver(tag)
