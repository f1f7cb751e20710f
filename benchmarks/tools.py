"""The benchmarks' tools. Some report by UDP that they were called, so that nothing has to poll."""

import ctypes
import os
import resource
import socket
import tempfile
import time

from benchmarks.executors import work
from plangate import Artifact, CallContext, OutcomeUnknown, tool

_reports = socket.socket(type=socket.SOCK_DGRAM)


def send_report(text):
    _reports.sendto(text.encode(), ("127.0.0.1", int(os.environ["BENCHMARK_PORT"])))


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
    send_report("called")


@tool(name="bench.pay", effect="write", amount="cents / 100", unit="USD")
def pay(cents: int) -> None:
    """Does nothing with an amount."""


@tool(name="bench.hang", effect="read")
def hang(ctx: CallContext) -> None:
    """Says that it was called, and the first time does not return."""
    send_report("called")
    if ctx.attempt == 1:
        ctx.cancelled.wait()


@tool(name="bench.sleep", effect="read")
def sleep(seconds: float) -> None:
    """Sleeps, whether or not it is cancelled."""
    time.sleep(seconds)


@tool(name="bench.crash", effect="read")
def crash() -> None:
    """Segfaults."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@tool(name="bench.hold_gil", effect="read")
def hold_gil(seconds: int) -> None:
    """Sleeps without letting go of the GIL."""
    ctypes.PyDLL(None).sleep(seconds)


@tool(name="bench.note", effect="write")
def note(text: str) -> dict:
    """Does nothing with a text."""
    return {"length": len(text)}


@tool(name="bench.list_orders", effect="read", gated=False)
def list_orders(count: int) -> list[dict]:
    """Gives that many orders."""
    return [{"id": n, "email": f"customer{n}@example.com", "cents": 1_000 + n * 37 % 4_000} for n in range(count)]


@tool(
    name="bench.refund",
    effect="write",
    says="Refund ${cents / 100:,.2f} on order {order_id}",
    amount="cents / 100",
    unit="USD",
)
def refund(order_id: int, cents: int, seconds: float = 0) -> None:
    """Does nothing with an amount, for that long."""
    time.sleep(seconds)


@tool(name="bench.make_file", effect="read")
def make_file(size: int) -> Artifact:
    """Gives that many zeros."""

    def opened():
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.truncate(size)
        return file

    return Artifact(opened)


@tool(name="bench.read_file", effect="read")
def read_file(file: Artifact) -> int:
    """Reads it through, and gives its size."""
    with file.open() as reader:
        return sum(map(len, iter(lambda: reader.read(2**20), b"")))


@tool(name="bench.text", effect="write")
def text(size: int) -> str:
    """Gives a text of that size."""
    return "x" * size
