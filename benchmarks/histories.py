"""A run of 100,000 events: its page, its export and its verification. Then 200 open pages of a busy run.

uv run python -m benchmarks.histories [DATABASE_URL]
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.server import Server
from tests.support.documents import call, plan
from tests.support.install import PLANGATE

HTMX = {"HX-Request": "true"}
PAGES, POLL_SECONDS = 200, 2


def each(count, **args):
    return call("bench.step", args, for_each={"items": [0] * count, "max_items": count})


def timed(client, path, **options):
    began = time.perf_counter()
    answer = client.get(path, **options).raise_for_status()
    return (time.perf_counter() - began) * 1000, answer


def command(server, *arguments, **env):
    began = time.perf_counter()
    process = subprocess.Popen([PLANGATE, *arguments], env=server.env | env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{arguments[0]}: {time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


def long_run(server):
    chain = {f"n{number}": call("bench.step") for number in range(2000)}
    worker = server.serve()
    run = server.start(plan(f"start>{'>'.join(chain)}>all", all=each(31_000), limits={"max_parallel": 1}, **chain))
    server.hears("completed")
    worker.stop()
    web, auditor, page = server.serve(), server.client("auditor"), f"/plans/{run.id}/run/"
    auditor.get("/runs/")
    print(f"the page, never folded: {timed(auditor, page)[0]:.0f} ms")
    took, newest = timed(auditor, f"{page}events/?before=2147483647")
    print(f"the newest events: {took:.0f} ms, ending at {re.findall(r'small.>([0-9]+)</span><code', newest.text)[-1]}")
    token = server.command("agent", "add", "checker", "--owner=admin", "--role=auditor").stdout.split()[-1]
    pack, key = server.folder / "pack.jsonl", server.folder / "key.pem"
    key.write_text(server.command("public-key").stdout)
    command(server, "export", run.id, "--output", pack, PLANGATE_TOKEN=token)
    print("the server's peak:", *re.findall(r"VmHWM:\s*(.*)", Path(f"/proc/{web.pid}/status").read_text()))
    command(server, "verify", pack, "--key", key)
    print(f"the page's details, loaded after it: {timed(auditor, page, headers=HTMX)[0]:.0f} ms")
    print(f"the page, once folded: {timed(auditor, page)[0]:.0f} ms")


def open_pages(server):
    run = server.start(plan("start>all", all=each(300, kind="slow"), limits={"max_parallel": 1}))
    auditor, page, until = server.client("auditor"), f"/plans/{run.id}/run/", time.monotonic() + 12
    # Every poll claims to have seen only the beginning, which is the most that it can ask for.
    address = re.search(r'hx-get="([^"]*seen=[^"]*)"', auditor.get(page).text)[1]
    headers, statuses = HTMX | {"Cookie": f"sessionid={server.credentials['auditor']}"}, []

    def poll(number):
        time.sleep(number * POLL_SECONDS / PAGES)
        with closing(HTTPConnection("127.0.0.1", server.port)) as line:
            while time.monotonic() < until:
                line.request("GET", address, headers=headers)
                (answer := line.getresponse()).read()
                statuses.append(answer.status)
                time.sleep(POLL_SECONDS)

    pollers = [threading.Thread(target=poll, args=[number]) for number in range(PAGES)]
    for poller in pollers:
        poller.start()
    time.sleep(POLL_SECONDS)
    times = []
    while time.monotonic() < until:
        times.append(timed(server.client("approver"), "/?show=all")[0])
        time.sleep(0.1)
    for poller in pollers:
        poller.join()
    print(f"the inbox beside {PAGES} live pages: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms")
    print(f"of {len(statuses)} polls, {statuses.count(200)} were refreshed and {statuses.count(204)} put off")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        install = Server(Path(folder), *sys.argv[1:])
        try:
            long_run(install)
            open_pages(install)
        finally:
            install.close()
