"""Resolvers: the storage backends for artifacts, which are the files that tools return.

An artifact's *tag* names its resolver, and its *locator* is its address there. Three are built in; operators add more.
A run's log holds only those two. An *erasure* deletes all of a plan's data for good, its artifacts included.
"""

import hashlib
import io
import os
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, ClassVar
from urllib.parse import urlsplit

from django.core.files import File
from django.core.files.storage import FileSystemStorage, storages

from plangate.catalog.entries import Resolver
from plangate.catalog.registry import catalog
from plangate.common.config import Section, section
from plangate.common.errors import Refusal
from plangate.common.files import reader_of

_FETCH_SECONDS = 30  # the timeout of each network operation


class ArtifactSettings(Section):
    fetch_hosts: list[str] = []
    """The hosts that `FetchResolver` may read from."""
    resolvers: dict[str, str] = {}
    """Tag → `module:name` of a class or function that gives its resolver."""


class _PerPlanResolver:
    """Begins each artifact's name with a hash of its plan's id, so that an erasure finds all the plan's artifacts."""

    def __init__(self, plan_id: str = "") -> None:
        self._prefix = hashlib.sha256(plan_id.encode()).hexdigest()[:24]

    def _new_name(self) -> str:
        return self._prefix + secrets.token_hex(12)


class FileResolver(_PerPlanResolver):
    """Keeps content in Django's default storage, which is the `artifacts` folder of Plangate's data directory."""

    def open(self, locator: str) -> IO[bytes]:
        return storages["default"].open(locator)

    def save(self, content: IO[bytes]) -> str:
        storage, name = storages["default"], self._new_name()
        try:
            locator = storage.save(f"{name[:2]}/{name}", File(content))
        except BaseException:
            storage.delete(f"{name[:2]}/{name}")  # The partial file would use up space.
            raise
        if isinstance(storage, FileSystemStorage):
            # Flush the file and its folders first, so that after a power cut the log never names a missing file.
            path = Path(storage.path(locator))
            for part in (path, *path.parents[:3]):
                _fsync(part)
        return locator

    def erase(self, locator: str) -> None:
        storage = storages["default"]
        storage.delete(locator)
        with suppress(FileNotFoundError):
            _fsync(Path(storage.path(locator)).parent)  # or a power cut could bring it back

    def locators(self) -> list[str]:
        """The locators of all the files that were saved for the plan."""
        folder = Path(storages["default"].path(self._prefix[:2]))
        return [f"{folder.name}/{file.name}" for file in folder.glob(f"{self._prefix}*")]


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class MemoryResolver(_PerPlanResolver):
    """Keeps content in this worker's memory. No other worker can read it, and it is lost when this worker exits."""

    _contents: ClassVar[dict[str, bytes]] = {}

    def open(self, locator: str) -> IO[bytes]:
        if locator not in self._contents:
            raise FileNotFoundError("it was in the memory of another process")
        return io.BytesIO(self._contents[locator])

    def save(self, content: IO[bytes]) -> str:
        locator = self._new_name()
        self._contents[locator] = content.read()
        return locator

    def erase(self, locator: str) -> None:
        self._contents.pop(locator, None)

    def erase_all(self) -> None:
        """Drops all that was saved for the plan."""
        for locator in list(self._contents):
            if locator.startswith(self._prefix):
                self.erase(locator)


class FetchResolver:
    """Reads a URL on a listed host. It follows no redirect, since that could lead to any other host."""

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

    def erase(self, locator: str) -> None:
        """Does nothing: the content is on another host, and no copy is kept."""


def _settings() -> ArtifactSettings:
    return section("artifacts", ArtifactSettings)


def find_resolver(tag: str, plan_id: str = "") -> Resolver | None:
    """The resolver for a tag, or None. `plan_id` is the plan whose artifacts it is to save.

    An operator's resolver overrides a built-in one, and runs in the child process that runs the Python tools.
    """
    if not (reference := _settings().resolvers.get(tag)):
        built_in: dict[str, Resolver] = {
            "file": FileResolver(plan_id),
            "memory": MemoryResolver(plan_id),
            "fetch": FetchResolver(),
        }
        return built_in.get(tag)
    try:
        return catalog().python.resolver(reference)
    except RuntimeError as error:
        message = f"plangate.toml, artifacts.resolvers.{tag}: {error}."
        raise Refusal("invalid_setting", message, "Name a class or function as `module:name`.") from error


def check_resolvers() -> None:
    """Loads each of the operator's resolvers, so that a wrong setting is reported at start-up."""
    for tag in _settings().resolvers:
        find_resolver(tag)
