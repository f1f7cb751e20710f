"""The child processes in which heavy expressions are evaluated. Each starts when it is first needed."""

from contextlib import suppress

from plangate.common.offload import OffloadProcess
from plangate.plans.core.expressions.evaluation import MAX_WORK
from plangate.runs.core.heavy import Job, NeedsMoreWork

# Each process takes one job at a time. With two, a job of a tenth of a second never waits for one of many seconds.
_SHORT_JOBS, _LONG_JOBS = OffloadProcess(), OffloadProcess()
_SHORT_WORK = MAX_WORK // 16
"""The most work, and the most bytes of input, of a short job."""


def evaluate_in_child(job: Job) -> bytes:
    """Waits for `job.evaluate` without holding the GIL. If the child dies, the run is left for a takeover."""
    if job.size <= _SHORT_WORK:
        with suppress(NeedsMoreWork):
            return _SHORT_JOBS.call(job.evaluate, _SHORT_WORK)
    return _LONG_JOBS.call(job.evaluate, MAX_WORK)
