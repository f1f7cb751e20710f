"""The console on a real socket but in this process, so that a browser test can use `cast`, `runner` and the ORM."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import pytest
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from django.test import Client

from tests.support.programs import free_port


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True  # Chromium opens connections that it may never use.
    request_queue_size = 64

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._accepted = []

    def process_request(self, request, address):
        self._accepted.append(request)
        super().process_request(request, address)

    def server_close(self):
        super().server_close()
        for connection in self._accepted:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, *_):
        """Django logs its own errors. What is left is a browser that has hung up."""


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


class Site:
    def __init__(self):
        self._port, self._django = free_port(), StaticFilesHandler(WSGIHandler())
        self._form_taken, self._may_answer = threading.Event(), threading.Event()
        self._may_answer.set()
        self.url = f"http://127.0.0.1:{self._port}"

    def _application(self, environ, start_response):
        response = self._django(environ, start_response)
        connections.close_all()
        if environ["REQUEST_METHOD"] == "POST" and "HTTP_HX_REQUEST" not in environ:
            self._form_taken.set()
            self._may_answer.wait()
        return response

    def start(self):
        self._server = _Server(("127.0.0.1", self._port), _Quiet)
        self._server.set_app(self._application)
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @contextmanager
    def holding_answers(self):
        """Forms are acted on, but not yet answered. It gives the event that says that one has been acted on."""
        self._form_taken.clear()
        self._may_answer.clear()
        try:
            yield self._form_taken
        finally:
            self._may_answer.set()

    def sign_in(self, context, account):
        browser = Client()
        browser.force_login(account)
        context.add_cookies([{"name": "sessionid", "value": browser.cookies["sessionid"].value, "url": self.url}])


@pytest.fixture
def site(db):
    serving = Site()
    serving.start()
    yield serving
    serving.stop()
