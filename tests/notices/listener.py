"""A real receiver of webhooks and notices, on the loopback address."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from plangate.common.environment import environment
from plangate.notices import delivering, sending
from plangate.notices.models import Delivery
from plangate.notices.receivers import receivers
from tests.support.programs import wait_for

SITE = "https://plangate.example.com"
SECRET = "whsec_" + "c2VjcmV0" * 4


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.arrived.append((self.path, dict(self.headers), body))
        if self.path in server.hanging:
            server.awake.wait(60)
            return
        status, headers = server.answer(self.path, body)
        if status < 300:
            server.taken.append((self.path, dict(self.headers), body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            while self.path == "/endless":
                self.wfile.write(bytes(4096))
            for _ in range(400 if self.path == "/huge" else 0):
                self.wfile.write(bytes(2**20))

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.arrived, self.taken, self.hanging, self.awake = [], [], set(), threading.Event()
        self.answer = lambda path, body: (200, {})
        self.url = f"json://127.0.0.1:{self.server_port}"
        """For Apprise."""

    def webhook(self, path="/hook", more=""):
        return webhook(f"http://127.0.0.1:{self.server_port}{path}", more)

    def events(self, path="/hook"):
        """The webhooks that it has taken, each verified by the Standard Webhooks library."""
        return [Webhook(SECRET).verify(body, headers) for at, headers, body in self.taken if at == path]


def webhook(url, more=""):
    return f'[[webhooks]]\nurl = "{url}"\nsecret = "${{SIGNING_SECRET}}"\n{more}\n'


@contextmanager
def listening(port=0):
    with Listener(port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()


@pytest.fixture
def hook(db, configure, monkeypatch):
    """Until the test configures something else, it is a chat service which gets every notice."""
    with_site = environment().model_copy(update={"public_url": SITE})
    monkeypatch.setattr(sending, "environment", lambda: with_site)
    monkeypatch.setenv("HOOK_SECRET", "s3cret-path")
    monkeypatch.setenv("SIGNING_SECRET", SECRET)
    with listening() as server:
        configure(f'[notices]\nurls = ["{server.url}/${{HOOK_SECRET}}"]')
        yield server
    wait_for(lambda: not delivering._serving, "the end of all deliveries")


def deliver():
    """Does what a worker's tasks would, until each delivery that is due has been tried."""

    def is_done():
        for key in receivers():
            delivering.deliver(key)
        return not delivering._serving and not Delivery.objects.filter(error="", due_at__lte=timezone.now()).exists()

    wait_for(is_done, "the deliveries")


def delivered(hook):
    """The notices, by the path that they went to, and then in order."""
    deliver()
    notices = [(path, json.loads(body)) for path, _, body in sorted(hook.taken, key=lambda each: each[0])]
    return [(path, notice["title"], notice["message"]) for path, notice in notices]
