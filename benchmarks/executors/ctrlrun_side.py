"""CTRLRun's MCP gateway, with a rule that allows the call, in front of the least that can answer it."""

import json
import os
import sys
from pathlib import Path

import uvicorn

from benchmarks.executors.clients import Clients
from benchmarks.executors.work import CALLERS, MOST_CENTS
from tests.support.install import Process
from tests.support.programs import free_port, listens, wait_for

POLICY = f"""
schema: ctrlrun.policy/v2
actions:
  mcp.bench.bench_pay:
    effect: "pay:{{cents}}"
    rules:
      - when: {{cents_gte: 1, cents_lte: {MOST_CENTS}}}
        decision: allow
      - decision: deny
"""


async def tool_server(scope, receive, send):
    """Answers `tools/call` without an MCP library, so that the time measured is the gateway's own."""
    body, more = b"", True
    while more:
        part = await receive()
        body, more = body + part["body"], part["more_body"]
    answer = {"jsonrpc": "2.0", "id": json.loads(body)["id"], "result": {"content": [], "isError": False}}
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})


class Contender:
    """Its gateway always uses SQLite, with `synchronous=NORMAL`: unlike the others, it does not flush a commit."""

    def __init__(self, database, folder):
        self.port, tool_port = free_port(), free_port()
        (folder / "ctrlrun.yaml").write_text(POLICY)
        gateway = [Path(sys.executable).with_name("ctrlrun"), "gateway", "--alias=bench", "--principal=agent"]
        gateway += [f"--upstream=http://127.0.0.1:{tool_port}/mcp", f"--listen=127.0.0.1:{self.port}"]
        # It makes an HTTP client for each call, which would read every root certificate each time.
        env = {"CTRLRUN_CONFIG": str(folder / "ctrlrun.yaml"), "SSL_CERT_DIR": str(folder)}
        self.processes = [
            Process(gateway, env, folder / "gateway.log"),
            Process([sys.executable, "-m", __name__, str(tool_port)], os.environ, folder / "tool.log"),
        ]
        try:
            wait_for(lambda: listens(self.port) and listens(tool_port), "CTRLRun starting")
        except BaseException:
            self.close()
            raise

    def single_calls(self, size, kind, timed, callers=1):
        with Clients(callers, self.port) as clients, timed:
            clients.pay("/mcp", size)

    def single_calls_at_once(self, size, kind, timed):
        self.single_calls(size, kind, timed, CALLERS)

    def close(self):
        for process in self.processes:
            process.kill()


if __name__ == "__main__":
    uvicorn.run(tool_server, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="warning")
