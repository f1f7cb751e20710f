"""The web server, as a part of a process."""

import asyncio
import ipaddress
import os
import socket
import threading

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.site.asgi import application

LOOPBACK = "127.0.0.1"
STALL_SECONDS = 20.0
_LEAST_BYTES = 1024
"""An upload that brings less than this in `STALL_SECONDS` has stalled."""


class Web:
    def __init__(self, port: int, host: str = LOOPBACK) -> None:
        """Takes the port at once, so that a process that can't serve stops before it has taken any work."""
        listener = _listen(host, port)
        self.url = (
            environment().public_url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        )
        config = uvicorn.Config(
            application(),
            interface="asgi3",
            http=Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # Django's settings decide which of these to believe
            timeout_keep_alive=75,  # longer than a proxy keeps an idle connection, so that the proxy closes first
            timeout_graceful_shutdown=5,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="web")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()


class Connection(HttpToolsProtocol):
    """Drops a client that stops sending its request, or stops reading its answer. uvicorn would wait for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._is_receiving, self._was_waiting, self._progress = True, True, 0
        self._watch = self.loop.call_later(STALL_SECONDS, self._drop_if_stalled)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._is_receiving, self._was_waiting = True, False
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._progress += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_receiving = False
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._was_waiting = False
        super().resume_writing()

    def _drop_if_stalled(self) -> None:
        """A client has stalled if we wait for it at two checks in a row, and it did next to nothing in between."""
        # A request that is queued is not being read, or has not been told to continue. That is no fault of its client.
        is_held_back = self.flow.read_paused or (self.cycle and self.cycle.waiting_for_100_continue)
        is_waiting = (self._is_receiving and not is_held_back) or self.transport.get_write_buffer_size() > 0
        if is_waiting and self._was_waiting and self._progress < _LEAST_BYTES:
            self.transport.abort()
        else:
            self._was_waiting, self._progress = is_waiting, 0
            self._watch = self.loop.call_later(STALL_SECONDS, self._drop_if_stalled)


def _listen(host: str, port: int) -> socket.socket:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise Refusal("invalid_setting", f"--host: {host!a} is no IP address.", "Give one, such as 0.0.0.0.") from None
    if not address.is_loopback and not environment().public_url:
        message = f"Listening on {host} lets other machines in, and PLANGATE_PUBLIC_URL is not set."
        raise Refusal("invalid_setting", message, "Set it to the address that people will open.")
    try:
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Port {port} on {host} can't be used: {os.strerror(error.errno or 0)}."
        raise Refusal("unavailable", message, "Stop what is using it, or choose another with --port.") from None
    # Connections inherit this. Without it, the body of an answer waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
