"""Adds 2 ms to each flush, as a network disk would, through a library that the processes preload. Linux only."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


@contextmanager
def preloaded():
    """The processes that start in this block can be slowed, and are not yet."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL may run as another user
        library = f"{folder}/slow_disk.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
        with mock.patch.dict(os.environ, LD_PRELOAD=library, SLOW_DISK_SWITCH=f"{folder}/switch"):
            yield


@contextmanager
def slowed(timed):
    """Slows those processes, and counts their flushes in `timed.flushes`."""
    switch = Path(os.environ["SLOW_DISK_SWITCH"])
    switch.touch()
    switch.chmod(0o666)
    try:
        yield
        timed.flushes = switch.stat().st_size
        assert timed.flushes, "no flush went through the library"
    finally:
        switch.unlink()
