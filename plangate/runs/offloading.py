"""Evaluates a plan's slow expressions in child processes, each of which starts when it is first needed."""

from collections.abc import Callable
from concurrent import futures
from contextlib import suppress

from plangate.common.offload import OffloadProcess
from plangate.plans.core.expressions.evaluation import MAX_WORK
from plangate.runs.core.evaluation import DeferToNextBatch
from plangate.runs.core.heavy import Job, NeedsMoreWork

# Each process takes one job at a time. With two, a job of a tenth of a second never waits for one of many seconds.
_SHORT_JOBS, _LONG_JOBS = OffloadProcess(), OffloadProcess()
_QUEUES = {child: futures.ThreadPoolExecutor(1, "expressions") for child in (_SHORT_JOBS, _LONG_JOBS)}
_SHORT_JOB_LIMIT = MAX_WORK // 16
"""A short job may take this many evaluation steps (*work*), and this many bytes of input."""
_POLL_SECONDS = 0.25


def evaluate_in_child(job: Job, should_defer: Callable[[], bool] = lambda: False) -> bytes:
    """Runs `job.evaluate` in a child process, and returns the result's JSON. Raises if the child dies.

    Other runs' jobs can make the wait long. Once `should_defer` returns True this raises `DeferToNextBatch`, so that
    the caller can commit the run's pending events and evaluate the job afterwards.
    """

    def evaluate(child: OffloadProcess, work: int) -> bytes:
        future = _QUEUES[child].submit(child.call, job.evaluate, work)
        while True:
            futures.wait([future], _POLL_SECONDS)
            if should_defer():
                future.cancel()
                raise DeferToNextBatch
            if future.done():
                return future.result()

    if job.size <= _SHORT_JOB_LIMIT:
        with suppress(NeedsMoreWork):
            return evaluate(_SHORT_JOBS, _SHORT_JOB_LIMIT)
    return evaluate(_LONG_JOBS, MAX_WORK)
