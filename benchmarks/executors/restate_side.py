"""Restate: its server from npm, a service on its Python SDK, and a request for each run that waits for the result."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import httpx
import restate
import uvicorn

from benchmarks.executors import work
from benchmarks.executors.clients import Clients
from tests.support.install import Process, ok
from tests.support.programs import free_port, listens, wait_for

PACKAGE = "@restatedev/restate-server@1.7.12"
_CLONE_NEWUSER, _CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x10000000, 0x40000000, 0x8914, 1

runs = restate.Service("runs")


async def step(kind):
    """The SDK would send a plain function to a thread."""
    return work.step(kind)


@runs.handler()
async def chain(ctx: restate.Context, kind: str) -> int:
    return len([await ctx.run_typed("step", step, kind=kind) for _ in range(5)])


def installed_server(folder):
    # The package's only install script reports the installation to its makers.
    npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run([*npm, f"--prefix={folder}", PACKAGE], check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("node_modules/@restatedev/restate-server-*/bin/restate-server"))


def leave_the_network():
    """Leaves this process and its children only a loopback of their own. No setting stops Restate's version check."""
    maps = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "Restate needs a network namespace, and none could be made")
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


class Contender:
    """It keeps its log in RocksDB, whatever the database of the others, and by default flushes every commit."""

    def __init__(self, database, folder):
        server = installed_server(folder)
        leave_the_network()
        self.port, admin_port, service_port = free_port(), free_port(), free_port()
        (folder / "restate.toml").write_text(f"""
            base-dir = "{folder}/data"
            listen-mode = "tcp"
            bind-ip = "127.0.0.1"
            bind-port = {free_port()}
            advertised-host = "127.0.0.1"
            ingress.bind-address = "127.0.0.1:{self.port}"
            admin.bind-address = "127.0.0.1:{admin_port}"
            disable-telemetry = true
            disable-prometheus = true
            log-filter = "warn"
            default-num-partitions = 1  # on two cores, faster than 4 or the default of 24
        """)
        commands = {
            "server": [server, f"--config-file={folder}/restate.toml"],
            "service": [sys.executable, "-m", __name__, str(service_port)],
        }
        self.processes = [Process(command, os.environ, folder / f"{name}.log") for name, command in commands.items()]
        try:
            wait_for(lambda: all(map(listens, [self.port, admin_port, service_port])), "Restate starting")
            service = {"uri": f"http://127.0.0.1:{service_port}"}
            ok(httpx.post(f"http://127.0.0.1:{admin_port}/deployments", json=service, timeout=60, trust_env=False))
        except BaseException:
            self.close()
            raise

    def runs_from_clients(self, size, kind, timed):
        with Clients(work.CLIENTS, self.port) as clients, timed:
            assert clients.post([("/runs/chain", kind)] * size) == [5] * size

    def close(self):
        for process in self.processes:
            process.kill()


if __name__ == "__main__":
    # As `restate.serve` does it, but without a log line for each request.
    app, port = restate.app([runs]), int(sys.argv[1])
    uvicorn.run(app, host="127.0.0.1", port=port, http="zttp", http2=True, lifespan="off", log_level="warning")
