"""Requests and replies between a worker and its tool process, over one end of a socket pair.

Messages are pickles of Plangate's own types. Both ends are the same program, and nothing else can reach the socket.
"""

import pickle
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from typing import IO, Any

from plangate.catalog.results import message_of
from plangate.common.busy_polling import BusyPoller
from plangate.common.files import reader_of

# On the control socket, the worker sends numbers: that of a call to cancel, or NEW_CHANNEL along with a socket.
NUMBER_BYTES = 8
NEW_CHANNEL = 0
# The tool process sends single bytes. The first two come with a socket.
LOGS, ARTIFACT, CANCELLED = b"l", b"a", b"c"

_REPLY, _ERROR = "<reply>", "<error>"
_CHUNK = 256 * 1024
_quick_replies = BusyPoller(150e-6)
_quick_requests = BusyPoller(500e-6)


class Disconnected(ConnectionError):
    """The other process has closed the channel, or has ended."""

    def __init__(self) -> None:
        super().__init__("the tool process has ended")


class NotDelivered(Disconnected):
    """The other process did not read the request, so it can't have acted on it."""


class Channel:
    """Carries one request at a time. Whoever answers it may first make requests of its own in return."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # a tools module may have set a default timeout
        self.socket = end
        self._reader = open(end.fileno(), "rb", closefd=False)  # noqa: SIM115

    def request(self, method: str, *args: object, handler: object = None) -> Any:
        """Calls a method of the other end's handler. Meanwhile `handler` answers what that end asks."""
        try:
            self.send((method, args))
            _quick_replies.wait(self.socket.fileno())
            kind, content = self.receive()
        except (BrokenPipeError, ConnectionResetError):
            # A socket reports a reset only if its peer closed with data unread.
            raise NotDelivered from None
        except (EOFError, pickle.UnpicklingError):
            raise Disconnected from None
        try:
            while kind not in (_REPLY, _ERROR):
                self._answer(handler, kind, content)
                kind, content = self.receive()
        except (OSError, EOFError, pickle.UnpicklingError):
            raise Disconnected from None
        if kind == _ERROR:
            raise content
        return content

    def serve(self, handler: object) -> None:
        """Answers requests with the handler's methods until the other end is closed, and then closes this one."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            while True:
                self._answer(handler, *self.receive())
                _quick_requests.wait(self.socket.fileno())
        self.close()

    def _answer(self, handler: object, method: str, args: tuple[object, ...]) -> None:
        try:
            reply = _REPLY, getattr(handler, method)(*args)
        except Exception as error:
            # Its own class may belong to a tools module, which the worker must not import.
            reply = _ERROR, (OSError if isinstance(error, OSError) else RuntimeError)(message_of(error))
        self.send(reply)

    def send(self, message: object) -> None:
        self.socket.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def reader(self, on_close: Callable[[], object] = lambda: None) -> IO[bytes]:
        """Streams the content that the other end's `ContentSender` has open."""
        return reader_of(iter(partial(self.request, "read"), b""), on_close)

    def interrupt(self) -> None:
        """Wakes the thread that waits for a reply. One that has already arrived is still read."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class ContentSender:
    """A handler that sends content in chunks, as the other end's `Channel.reader` asks for them."""

    def __init__(self, opener: Callable[[], AbstractContextManager[IO[bytes]]]) -> None:
        self._opener, self._opened = opener, ExitStack()

    def open(self) -> None:
        """Starts from the beginning, also where an earlier reading was given up."""
        self.close()
        self._content = self._opened.enter_context(self._opener())

    def read(self) -> bytes:
        return bytes(self._content.read(_CHUNK))

    def close(self) -> None:
        self._opened.close()


def send_socket(control: socket.socket, message: bytes) -> Channel:
    """Makes a channel, and hands its other end to the other process."""
    ours, theirs = socket.socketpair()
    channel = Channel(ours)
    with theirs:
        try:
            socket.send_fds(control, [message], [theirs.fileno()])
        except OSError:
            channel.close()
            raise
    return channel


def receive_socket(control: socket.socket, size: int) -> tuple[bytes, Channel | None]:
    """The next message, with its channel if it has one. It is empty once the other process is gone."""
    try:
        message, descriptors, _, _ = socket.recv_fds(control, size, 1)
    except ConnectionError:
        return b"", None
    if not descriptors:
        return message, None
    end = socket.socket(fileno=descriptors[0])
    end.set_inheritable(False)
    return message, Channel(end)
