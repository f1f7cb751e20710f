"""The benchmarks' tools. The server also reports each run's last commit by UDP, so that nothing has to poll."""

import os
import socket

from django.dispatch import receiver

from benchmarks.executors import work
from plangate import CallContext, OutcomeUnknown, tool
from plangate.runs.signals import run_stopped

_reports = socket.socket(type=socket.SOCK_DGRAM)


def _report(text):
    _reports.sendto(text.encode(), ("127.0.0.1", int(os.environ["BENCHMARK_PORT"])))


@receiver(run_stopped)
def report_stop(outcome, **_):
    _report(outcome)


@tool(name="bench.step", effect="write")
def step(kind: str = "noop") -> dict | None:
    """Does nothing, sleeps, or gives 10 KB."""
    return work.step(kind)


@tool(name="bench.stumble", effect="write")
def stumble(ctx: CallContext) -> None:
    """Halts its run, the first time."""
    if ctx.attempt == 1:
        raise OutcomeUnknown("The line dropped.")


@tool(name="bench.report", effect="read")
def report() -> None:
    """Says that it was called."""
    _report("called")
