"""Writing files that hold secrets."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """A file for its owner only, which appears whole or not at all, and never replaces another."""
    for folder in reversed(path.parents):
        folder.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
