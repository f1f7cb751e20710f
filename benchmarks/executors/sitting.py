"""What happens in a contender's own process."""

import importlib
from functools import partial
from types import SimpleNamespace

from benchmarks.executors.databases import stored_bytes
from benchmarks.executors.work import WORKLOADS, Measured, Stopwatch

here = SimpleNamespace()


def begin(name, database, folder):
    here.contender = importlib.import_module(f"benchmarks.executors.{name}_side").Contender(database, folder)
    here.timed = Stopwatch(partial(stored_bytes, database))


def perform(key):
    workload = WORKLOADS[key]
    getattr(here.contender, workload.shape)(workload.size, workload.kind, here.timed)
    return Measured(here.timed.seconds, here.timed.bytes, here.timed.flushes)


def end():
    here.contender.close()
