"""Large or binary content that travels between tools by reference."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

BINARY = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Artifact:
    """Return one from a tool to store it outside the log. Annotate a parameter with it to receive one."""

    open: Callable[[], IO[bytes]]
    """Gives a new binary reader. Close it when done."""
    name: str = ""
    media_type: str = BINARY
    tag: str = "file"
    """Which resolver keeps it."""
    locator: str | None = None
    """Where that resolver finds it, once it is stored."""
    size: int | None = None
    sha256: str | None = None

    @classmethod
    def from_bytes(cls, data: bytes, *, name: str = "", media_type: str = BINARY, tag: str = "file") -> Self:
        return cls(lambda: io.BytesIO(data), name, media_type, tag)

    @classmethod
    def from_text(cls, text: str, *, name: str = "", media_type: str = "text/plain", tag: str = "file") -> Self:
        return cls.from_bytes(text.encode(), name=name, media_type=media_type, tag=tag)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], *, media_type: str = BINARY, tag: str = "file") -> Self:
        """The file is streamed into storage when the tool returns, so it must still exist then."""
        file = Path(path)
        return cls(lambda: file.open("rb"), file.name, media_type, tag)

    @classmethod
    def at(cls, tag: str, locator: str, *, name: str = "", media_type: str = BINARY) -> Self:
        """Content that stays where it is, such as a URL under the `fetch` tag. Only its size and hash are taken."""

        def unresolved() -> IO[bytes]:
            raise ValueError("An artifact made with Artifact.at() can be read once a tool has returned it.")

        return cls(unresolved, name, media_type, tag, locator)

    def read_bytes(self) -> bytes:
        with self.open() as reader:
            return reader.read()

    def read_text(self) -> str:
        return self.read_bytes().decode()

    @property
    def handle(self) -> dict[str, Any]:
        """How a stored artifact appears among a plan's values."""
        fields = ("tag", "locator", "size", "sha256", "name", "media_type")
        return {"$artifact": {name: getattr(self, name) for name in fields}}
