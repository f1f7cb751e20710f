"""What one agent's heavy requests, or stalled clients, cost everyone else."""

import json
import socket
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from benchmarks.interfaces.figures import Figure, Gauge, answered, timed
from benchmarks.interfaces.shapes import long
from tests.support.documents import plan, transform

_JSON = {"Content-Type": "application/json"}


def _holding(value):
    return json.dumps({"document": plan("start>a", a=transform(value))}, separators=(",", ":"))


def _others(server, gauge, until):
    """The median times of someone else's run and of a page, and the most memory in use."""
    runs, pages, memory = [], [], []
    while len(runs) < 5 or not until():
        approved = server.approve(long(20), "author")
        runs.append(timed(lambda: approved.start().ends()))  # noqa: B023
        pages.append(answered(server.client("approver").get, f"/plans/{approved.id}/"))
        memory.append(gauge.megabytes)
    return statistics.median(runs), statistics.median(pages), max(memory)


def _compared(what, usual, crowded):
    yield Figure(f"{what}: another run takes", crowded[0] / usual[0], 3, "times")
    yield Figure(f"{what}: a page takes", crowded[1] / usual[1], 3, "times")
    yield Figure(f"{what}: memory of all processes", crowded[2], 1000, "MB")


def heavy_plans(server):
    def submit_and_freeze(body):
        with server.connect("agent") as agent:
            created = agent.post("/api/plans", content=body, headers=_JSON, timeout=600)
            assert created.status_code == 201, created.text[:2000]
            # Decoding the whole answer would take this process's time from the measurements.
            plan_id = created.content[:100].split(b'"')[3].decode()
            answered(agent.post, f"/api/plans/{plan_id}/freeze", timeout=600)

    rows = [{"id": number, "name": uuid.uuid4().hex, "tags": ["a", "b"]} for number in range(180_000)]
    floods = {
        "twelve plans of 10,000 nodes at once": [json.dumps({"document": long(10_000)}) for _ in range(12)],
        "twelve plans of 13 MB at once": [_holding(rows)] * 12,
    }
    for what, bodies in floods.items():
        gauge = Gauge(server.restart())
        usual = _others(server, gauge, lambda: True)
        with ThreadPoolExecutor(len(bodies)) as clients:
            sent = [clients.submit(submit_and_freeze, body) for body in bodies]
            crowded = _others(server, gauge, lambda: all(each.done() for each in sent))  # noqa: B023
        for each in sent:
            each.result()
        yield from _compared(what, usual, crowded)

    gauge, body = Gauge(server.restart()), _holding([{}] * 5_000_000)
    refusing = answered(server.client("agent").post, "/api/plans", 413, content=body, headers=_JSON)
    yield Figure("15 MB of `{}` are refused in", refusing, 3000)
    yield Figure("15 MB of `{}`: memory of all processes", gauge.peak_megabytes, 1000, "MB")


def stalled_clients(server):
    def stalled(request, body=b""):
        client = held.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
        client.sendall(request.encode() + b"\r\nHost: localhost\r\n\r\n" + body)
        return client

    server.restart()
    large = server.submit(plan("start>a", a=transform("x" * 13_000_000))).freeze()
    gauge = Gauge(server.restart())
    usual = _others(server, gauge, lambda: True)
    cookie, body = f"Cookie: sessionid={server.credentials['auditor']}", bytes(15_000_000)
    with ExitStack() as held:
        for _ in range(12):
            stalled(f"GET /api/plans/{large.id}/evidence HTTP/1.1\r\n{cookie}")
        uploads = [stalled("POST /api/plans HTTP/1.1\r\nContent-Length: 16000000", body) for _ in range(60)]
        began = time.perf_counter()
        yield from _compared("12 downloads and 60 uploads stall", usual, _others(server, gauge, lambda: True))
        with suppress(ConnectionResetError):
            while uploads[-1].recv(65536):
                pass
        yield Figure("a stalled client is dropped after", time.perf_counter() - began, 45, "s")
