"""A real `plangate serve` with the benchmarks' tools, and clients for it."""

import http.client
import select
import socket

from benchmarks.executors import databases
from tests.support.install import Install


class Server(Install):
    def __init__(self, folder, database_url="", **env):
        self.reports = socket.socket(type=socket.SOCK_DGRAM)
        self.reports.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
        self.reports.bind(("127.0.0.1", 0))
        self.reports.settimeout(120)
        env = {"PLANGATE_TOOLS": "benchmarks.tools", "PLANGATE_LEASE_SECONDS": "", "DATABASE_URL": database_url} | env
        super().__init__(folder, BENCHMARK_PORT=str(self.reports.getsockname()[1]), **env)
        self.seeded()
        self.on_postgres = databases.is_postgres(database_url)
        self._line = http.client.HTTPConnection("127.0.0.1", self.port)

    def spawn(self, *arguments, **env):
        return super().spawn(*arguments, wrapper="benchmarks.reporting", **env)

    def restart(self, **env):
        """Gives a fresh process, with nothing cached and no report unheard."""
        self._kill()
        while select.select([self.reports], [], [], 0)[0]:
            self.reports.recv(100)
        self._line.close()
        return self.serve(**env)

    def database(self):
        return databases.connect(self.env["DATABASE_URL"].removeprefix("sqlite:///"))

    def hears(self, expected):
        assert (report := self.reports.recv(100).decode()) == expected, report

    def reconnect(self):
        self._line.close()
        self._line.connect()

    def post(self, path, body=b"{}"):
        """As the agent, on a kept connection, with the lightest client: the two cores are shared with the server."""
        self._line.request("POST", path, body, {"Authorization": f"Bearer {self.token()}"})
        answer = self._line.getresponse()
        content = answer.read()
        assert answer.status < 300, content

    def _kill(self):
        while self.processes:
            self.processes.pop().kill()

    def close(self):
        self._kill()
        super().close()
