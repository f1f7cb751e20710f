"""The workloads, and what their steps do. A contender has a method for each shape, and times its own part."""

import time
from typing import NamedTuple

RESUME_AT = 990
PARALLEL = 50

_TEN_KILOBYTES = {"rows": [{"id": number, "text": f"{number:0>180}"} for number in range(50)]}


def step(kind):
    if kind == "slow":
        time.sleep(0.1)
    return _TEN_KILOBYTES if kind == "large" else None


class Workload(NamedTuple):
    title: str
    shape: str
    size: int
    kind: str = "noop"


WORKLOADS = {
    "chain100": Workload("chain of 100", "chain", 100),
    "chain1000": Workload("chain of 1,000", "chain", 1000),
    "fan50": Workload("fan-out of 50, then a join", "fan_out", 50),
    "fan1000": Workload("fan-out of 1,000, then a join", "fan_out", 1000),
    "slow50": Workload("fan-out of 50 calls of 100 ms", "fan_out", 50, "slow"),
    "runs200": Workload("200 queued runs of 5 calls", "many_runs", 200),
    "large100": Workload("chain of 100, 10 KB results", "chain", 100, "large"),
    "resume": Workload(f"resume at step {RESUME_AT} of 1,000", "resume", 1000),
}


class Stopwatch:
    """Times a block, and notes how much the contender's database grew during it."""

    def __init__(self, stored_bytes):
        self._stored_bytes = stored_bytes

    def __enter__(self):
        self._before = self._stored_bytes()
        self.restart()

    def restart(self):
        self._began = time.perf_counter()

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._began
        self.bytes = self._stored_bytes() - self._before
