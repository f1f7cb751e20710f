"""The workloads, and what their steps do. A contender has a method for each shape, and times its own part."""

import time
from typing import NamedTuple

RESUME_AT = 990
PARALLEL = 50
CLIENTS = 32
CALLERS = 16
CALLS_OF_A_BUSY_RUN = 40
MOST_CENTS = 1_000_000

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
    peers: tuple[str, ...] = ("dbos", "langgraph", "floor")


WORKLOADS = {
    "chain100": Workload("chain of 100", "chain", 100),
    "chain1000": Workload("chain of 1,000", "chain", 1000),
    "fan50": Workload("fan-out of 50, then a join", "fan_out", 50),
    "fan1000": Workload("fan-out of 1,000, then a join", "fan_out", 1000),
    "slow50": Workload("fan-out of 50 calls of 100 ms", "fan_out", 50, "slow"),
    "runs200": Workload("200 queued runs of 5 calls", "many_runs", 200),
    "large100": Workload("chain of 100, 10 KB results", "chain", 100, "large"),
    "resume": Workload(f"resume at step {RESUME_AT} of 1,000", "resume", 1000),
    "started120": Workload("120 runs of 4 calls, with no queue", "started_runs", 120, peers=("dbos",)),
    "clients200": Workload(f"200 runs of 5 calls, {CLIENTS} clients", "runs_from_clients", 200, peers=("restate",)),
    "calls1": Workload("50 single calls, one at a time", "single_calls", 50, peers=("ctrlrun",)),
    "calls16": Workload(f"160 single calls, {CALLERS} callers", "single_calls_at_once", 160, peers=("ctrlrun",)),
    "usual_disk": Workload(f"50 runs of {CALLS_OF_A_BUSY_RUN} calls at once", "busy_runs", 50, peers=()),
    "slow_disk": Workload("the same, with 2 ms added to each flush", "busy_runs_on_slow_disk", 50, peers=()),
}


class Measured(NamedTuple):
    seconds: float
    bytes: int
    flushes: int | None


class Stopwatch:
    """Times a block, and notes how much the contender's database grew during it."""

    def __init__(self, stored_bytes):
        self._stored_bytes = stored_bytes

    def __enter__(self):
        self.flushes, self._before = None, self._stored_bytes()
        self.restart()

    def restart(self):
        self._began = time.perf_counter()

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._began
        self.bytes = self._stored_bytes() - self._before
