"""No client can stop the others, with heavy requests or by stalling."""

import asyncio
import gc
import json
import platform
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from unittest.mock import Mock
from urllib.parse import urlencode

import psutil
import pytest
import uvicorn
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart
from starlette.responses import Response

from plangate.catalog.registry import catalog
from plangate.catalog.snapshot import CatalogSnapshot
from plangate.common.offload import OffloadProcess
from plangate.runs import tasks
from plangate.site import heavy, offloading, web
from plangate.site.handler import THREADS
from plangate.site.startup import load_django
from tests.agents.agent import over_http
from tests.support.documents import plan, transform
from tests.support.install import ok
from tests.support.plans import drafted
from tests.support.programs import wait_for

SMALL = plan("start>a")
LARGE = plan("start>a>b", b=transform("x" * heavy.SMALL_PLAN))
ALIASED = "title: &twice A plan\ngoal: *twice"


def weighed(path, body=b"", content_type="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
    return heavy.is_heavy({"method": "POST", "path": path, "headers": headers}, BytesIO(body))


def mcp_call(name, **arguments):
    return {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


def test_what_reads_a_large_plan_is_heavy_and_polling_it_is_not(cast):
    drafted(cast, SMALL, plan_id="small")
    drafted(cast, LARGE, plan_id="large")
    for path in ("/api/plans/{}", "/api/plans/{}/freeze", "/api/plans/{}/ops", "/plans/{}/", "/plans/{}/edit/"):
        assert (weighed(path.format("small")), weighed(path.format("large"))) == (False, True)
    for path in ("/api/plans/large/status", "/api/plans/large/run", "/plans/large/pulse/", "/api/plans/\0"):
        assert not weighed(path)
    assert weighed("/mcp", mcp_call("get_plan", plan_id="large"))
    assert not weighed("/mcp", mcp_call("get_plan", plan_id="small"))
    assert not weighed("/mcp", mcp_call("wait_for_decision", plan_id="large"))


@pytest.mark.parametrize(
    ("text", "is_heavy"),
    [("title: R&D\ngoal: 2*3", False), (ALIASED, True), ("#" * heavy.SMALL_BODY, True)],
    ids=["small", "aliased", "long"],
)
def test_a_text_that_is_long_or_can_expand_is_heavy_however_it_comes(text, is_heavy):
    upload = encode_multipart(BOUNDARY, {"file": BytesIO(text.encode("utf-16"))})
    assert weighed("/api/plans", {"document": text}) == is_heavy
    assert weighed("/mcp", mcp_call("submit_plan", document=text)) == is_heavy
    assert weighed("/check/", urlencode({"source": text}).encode(), "application/x-www-form-urlencoded") == is_heavy
    assert weighed("/new/", upload, MULTIPART_CONTENT) == is_heavy


def test_after_a_small_plan_proves_costly_its_clients_checks_are_heavy(monkeypatch):
    def request(path, token):
        return {"method": "POST", "path": path, "headers": [(b"authorization", token)]}

    for token, seconds in ((b"cheap", 0.01), (b"costly", 2)):
        monkeypatch.setattr(heavy, "thread_time", iter([0, seconds]).__next__)
        with heavy.measured(request("/api/plans", token)):
            pass
    assert heavy.is_heavy(request("/api/plans/any/freeze", b"costly"), BytesIO())
    assert not heavy.is_heavy(request("/api/plans/any/status", b"costly"), BytesIO())
    assert not heavy.is_heavy(request("/api/plans", b"cheap"), BytesIO())


def test_a_client_is_not_blamed_for_a_full_garbage_collection(monkeypatch):
    request = {"method": "POST", "path": "/api/plans", "headers": [(b"authorization", b"unlucky")]}
    monkeypatch.setattr(heavy, "thread_time", iter([0, 2]).__next__)
    with heavy.measured(request):
        gc.collect()
    assert not heavy.is_heavy(request, BytesIO())


def heavy_processes(server):
    return [child for child in psutil.Process(server.pid).children() if "LokyProcess" in " ".join(child.cmdline())]


def test_heavy_requests_queue_by_account_outlive_their_process_and_end_with_the_server(install):
    def submit():
        with team.connect("agent") as agent:
            return agent.post("/api/plans", json={"document": LARGE})

    team = install()
    server = team.serve()
    assert team.start(SMALL).ends()["outcome"] == "completed"
    assert not heavy_processes(server)
    ok(submit())
    [busy] = heavy_processes(server)
    busy.suspend()

    with ThreadPoolExecutor(THREADS + 2) as clients:
        try:
            queued = [clients.submit(submit) for _ in range(THREADS + 2)]
            wait_for(lambda: len(psutil.Process(server.pid).net_connections()) > len(queued), "every request")
            assert team.start(SMALL).ends()["outcome"] == "completed"
            assert team.submit(LARGE, "author").id
            assert not any(each.done() for each in queued)
        finally:
            busy.kill()
        assert sorted(each.result().status_code for each in as_completed(queued)) == [201] * (THREADS + 1) + [503]

    children = heavy_processes(server)
    assert children
    server.popen.kill()
    wait_for(lambda: not any(map(is_alive, children)), "the children's end")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_large_plan_goes_from_mcp_through_the_console_to_its_run(server):
    with over_http(server) as agent:
        plan_id = agent("submit_plan", document=LARGE)["id"]
        assert agent("freeze_plan", plan_id=plan_id)["state"] == "reviewable"
        approver, page = server.client("approver"), f"/plans/{plan_id}/"
        digest = ok(approver.get(f"/api/plans/{plan_id}"))["digest"]
        assert digest in approver.get(page).text
        assert approver.post(page, data={"do": "approve_and_run", "seen": f"1-{digest}"}).status_code == 302
        assert agent("get_run", plan_id=plan_id)["outcome"] == "completed"
    assert server.client().get(f"/api/plans/{plan_id}").status_code == 401


def test_a_child_process_leaves_tasks_to_its_parent(monkeypatch):
    worker = Mock()
    monkeypatch.setattr(tasks, "local_workers", [worker])
    with closing(OffloadProcess(set_up=load_django)) as child:
        child.call(tasks.send, "plangate.drive", [7])
    worker.pool.run.assert_called_once_with("plangate.drive", [7], worker)


@pytest.mark.parametrize(("sent", "answered", "is_cleared"), [(10, 10, False), (11, 0, True), (0, 11, True)])
def test_a_child_process_keeps_no_huge_plan(monkeypatch, sent, answered, is_cleared):
    monkeypatch.setattr(offloading, "_HUGE_TEXT", 10)
    monkeypatch.setattr(offloading, "_application", lambda: Response(bytes(answered)))
    for name in ("start_logging", "gc", "clear_content_caches"):
        monkeypatch.setattr(offloading, name, Mock())
    offloading._answer_in_child(CatalogSnapshot(catalog()), {"type": "http"}, bytes(sent))
    assert offloading.clear_content_caches.called == is_cleared


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is tuned.")
def test_the_memory_of_a_large_body_goes_back_to_the_system():
    program = """
import psutil
from plangate.site.allocator import return_freed_buffers
return_freed_buffers()
before = psutil.Process().memory_info().rss
for size in (13_000_000, 12_000_000):
    b"x" * size
print(psutil.Process().memory_info().rss - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 6_000_000


def opened(port, request):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(30)
    client.connect(("127.0.0.1", port))
    client.sendall(request.encode())
    return client


@pytest.mark.parametrize("path", ["/api/plans", "/mcp", "/new/"])
@pytest.mark.parametrize("credential", ["Accept: */*", "Authorization: Bearer wrong", "Cookie: sessionid=wrong"])
def test_a_strangers_large_body_is_refused_unread(server, path, credential):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{credential}\r\nContent-Length: 15000000\r\n\r\n"
    with opened(server.port, head) as client:
        assert client.recv(12) == b"HTTP/1.1 401"


def test_stalled_downloads_hold_no_thread(server):
    large = server.submit(plan("start>a", a=transform("x" * 6_000_000)))
    path, cookie = f"/api/plans/{large.id}/evidence", f"Cookie: sessionid={server.credentials['auditor']}"
    with ExitStack() as stalled:
        for _ in range(THREADS + 1):
            client = opened(server.port, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{cookie}\r\n\r\n")
            assert stalled.enter_context(client).recv(12) == b"HTTP/1.1 200"
        lines = [json.loads(line) for line in server.client("auditor").get(path).text.splitlines()]
    assert any("x" * 6_000_000 in line.get("text", "") for line in lines)


@pytest.fixture
def impatient(monkeypatch):
    """A server that answers 20 MB once it has read the request and `may_answer` is set."""

    async def application(scope, receive, send):
        await asyncio.to_thread(server.may_answer.wait)
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": bytes(20_000_000)})

    monkeypatch.setattr(web, "STALL_SECONDS", 0.1)
    server = uvicorn.Server(uvicorn.Config(application, http=web.Connection, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.port, server.may_answer = listener.getsockname()[1], threading.Event()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield server
        server.may_answer.set()
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize(
    "sent",
    ["", "GET / HTTP/1.1\r\nHo", "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf", "GET / HTTP/1.1\r\n\r\n"],
    ids=["before its request", "in its headers", "in its body", "in the answer"],
)
def test_a_client_that_stalls_is_dropped(impatient, sent):
    impatient.may_answer.set()
    with opened(impatient.port, sent):
        wait_for(lambda: impatient.server_state.connections, "the connection")
        wait_for(lambda: not impatient.server_state.connections, "its end")


def test_a_client_that_the_server_keeps_waiting_is_not_dropped(impatient):
    head = "POST / HTTP/1.1\r\nContent-Length: 100000\r\n"
    waiting = ["GET / HTTP/1.1\r\n\r\n", f"{head}\r\n{'x' * 90_000}", f"{head}Expect: 100-continue\r\n\r\n"]
    with ExitStack() as clients:
        for sent in waiting:
            clients.enter_context(opened(impatient.port, sent))
        for _ in range(3):  # Each is dropped by a check that the others have passed too.
            with opened(impatient.port, "") as silent:
                assert silent.recv(1) == b""
        assert len(impatient.server_state.connections) == len(waiting)
