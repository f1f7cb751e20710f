"""The web server, as a part of a process."""

import ipaddress
import os
import socket
import threading

import uvicorn

from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.site.asgi import application

LOOPBACK = "127.0.0.1"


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
