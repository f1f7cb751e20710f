"""A local HTTP server that gives scripted answers, faults included, and keeps what it was sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

DROP, HANG = "drop", "hang"


def reply(body=None, status=200, **headers):
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json"} | headers
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, body


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return reply({"model": "small-1", "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}})


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_json = self.headers.get("Content-Type") == "application/json"
        content = json.loads(body) if is_json else body.decode()
        sent = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=content)
        self.server.requests.append(sent)
        step = self.server.script.pop(0) if self.server.script else reply({"ok": True})
        if step == HANG:
            self.server.closing.wait()
        elif step != DROP:
            status, headers, content = step
            self.send_response(status)
            for name, value in ({"content-length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
