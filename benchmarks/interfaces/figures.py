"""A row of the table, and the ways to take one."""

import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.install import PLANGATE

# A child's peak memory starts from its parent's, so a small process stands between the benchmark and the command.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print((time.perf_counter() - began) * 1000, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Figure(NamedTuple):
    what: str
    value: float
    under: float | None = None
    unit: str = "ms"

    @property
    def goal(self):
        return f"under {self.under:,} {self.unit}".strip() if self.under else ""

    def __str__(self):
        shown = f"{self.value:,.{int(isinstance(self.value, float) and self.value < 20)}f} {self.unit}".strip()
        return f"**{shown}, missed**" if self.under and self.value >= self.under else shown


class Cost(NamedTuple):
    milliseconds: float
    megabytes: float


def tenfold(what, small, large):
    yield Figure(f"{what}: time", large.milliseconds / small.milliseconds, 12, "times")
    yield Figure(f"{what}: memory added", large.megabytes / small.megabytes, 12, "times")


def timed(action, *arguments, **options):
    """In milliseconds."""
    began = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def median_of(tries, measure, *arguments, **options):
    return statistics.median(measure(*arguments, **options) for _ in range(tries))


def answered(request, path, status=200, **options):
    """Milliseconds until the whole answer has come."""
    began = time.perf_counter()
    answer = request(path, **options)
    assert answer.status_code == status, f"{path}: {answer.status_code} {answer.text[:2000]}"
    return (time.perf_counter() - began) * 1000


def command(server, *arguments, token="agent"):
    env = server.env | {"PLANGATE_TOKEN": server.token(token)}
    printed = subprocess.check_output([sys.executable, "-c", _WATCHER, PLANGATE, *arguments], env=env)
    return Cost(*map(float, printed.split()))


class Gauge:
    """Reads a live process. Its memory includes that of its children."""

    def __init__(self, process):
        self.pid, self.folder = process.pid, Path(f"/proc/{process.pid}")

    def status(self, name):
        return int(re.search(rf"{name}:\s*(\d+)", (self.folder / "status").read_text())[1])

    def _total(self, name):
        total = self.status(name)
        for child in psutil.Process(self.pid).children(recursive=True):
            with suppress(OSError, TypeError):  # it has just ended
                total += Gauge(child).status(name)
        return total

    @property
    def megabytes(self):
        return self._total("VmRSS") / 1024

    @property
    def peak_megabytes(self):
        return self._total("VmHWM") / 1024

    @property
    def cpu_seconds(self):
        user, system = (self.folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def cost_of(self, tries, measure, *arguments):
        """The median time, and how far the first try raised the peak. That says little unless the process is fresh."""
        before, first = self.peak_megabytes, measure(*arguments)
        added = self.peak_megabytes - before
        return Cost(statistics.median([first, *(measure(*arguments) for _ in range(tries - 1))]), added)
