"""The HTTP clients that every contender behind a server gets. They are light, because they share the cores with it."""

import http.client
import itertools
import json
import queue
import socket
from concurrent.futures import ThreadPoolExecutor

_MCP = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
_amounts = itertools.count(1)


class Clients:
    """That many threads, each with a connection that is open before the clock starts."""

    def __init__(self, count, port, headers=None):
        self._headers = {"Content-Type": "application/json"} | (headers or {})
        self._threads, self._lines = ThreadPoolExecutor(count), queue.SimpleQueue()
        for _ in range(count):
            line = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
            line.connect()
            self._lines.put(line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._threads.shutdown()
        while not self._lines.empty():
            self._lines.get().close()

    def post(self, requests, headers=None):
        """Shares out the requests, each a path and a body, and gives the answers."""
        return list(self._threads.map(lambda request: self._post(*request, headers or {}), requests))

    def pay(self, path, count):
        """Calls the tool `bench_pay` over MCP. The amounts differ, so that no call is taken for a repeat."""
        params = ({"name": "bench_pay", "arguments": {"cents": next(_amounts)}} for _ in range(count))
        calls = [(path, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": each}) for each in params]
        for answer in self.post(calls, _MCP):
            assert "result" in answer, answer
            assert not answer["result"].get("isError"), answer

    def _post(self, path, body, headers):
        line = self._lines.get()
        try:
            line.request("POST", path, json.dumps(body).encode(), self._headers | headers)
            # CTRLRun sends an answer's head and body apart, and a delayed ACK would hold the body back for 40 ms.
            line.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            answer = line.getresponse()
            content = answer.read()
        finally:
            self._lines.put(line)
        assert answer.status < 300, content
        return json.loads(content)
