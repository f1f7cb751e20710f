"""Helpers for files and streams."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Creates a file that only its owner can read. It appears whole or not at all, and never replaces another."""
    for folder in reversed(path.parents):
        folder.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def replace_private_file(path: Path, content: bytes) -> None:
    """Writes a file that only its owner can read. A reader finds either all of the old content or all of the new."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)


def reader_of(chunks: Iterator[bytes], on_close: Callable[[], object] = lambda: None) -> IO[bytes]:
    """A binary reader that takes its content from these chunks as it is read."""
    return io.BufferedReader(_ChunkReader(chunks, on_close))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], on_close: Callable[[], object]) -> None:
        self._chunks, self._on_close, self._rest = filter(None, chunks), on_close, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._on_close()
