"""A payment service that honours idempotency keys, and answers 409 to a key whose first request is still running."""

import json
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_SECONDS = 0.5
_SLOW_SECONDS = 2.5
"""Past the call's timeout and the pause after it, so that the retry meets the first request."""


class CardService(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.keys = defaultdict(set)
        """By order. Each key is one charge."""
        self.charged, self.conflicts = set(), 0
        self._lock = threading.Lock()

    @property
    def settings(self):
        return f"""
            [http."card.charge"]
            method = "POST"
            url = "http://127.0.0.1:{self.server_port}/charges"
            effect = "write"
            replay_safe = true
            args.value = {{type = "string"}}
        """

    def charge(self, order, key):
        """Gives the status. Every third order is slow."""
        with self._lock:
            if key in self.charged:
                return 200
            if key in self.keys[order]:
                self.conflicts += 1
                return 409
            self.keys[order].add(key)
            is_slow = len(self.keys) % 3 == 0
        time.sleep(_SLOW_SECONDS if is_slow else 0.05)
        self.charged.add(key)
        return 200


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(OSError, ValueError):  # its worker was killed
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["value"]
            self.send_response(self.server.charge(order, self.headers["Idempotency-Key"]))
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving_cards():
    with CardService() as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
