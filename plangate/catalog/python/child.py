"""The program of a tool process: it imports the tools modules, and makes the calls that its worker sends.

Each channel has a thread, and one more reads the control socket. Imports are kept light, since this program starts
with every server, and again after a crash.
"""

import ctypes
import faulthandler
import gc
import io
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from plangate.catalog.calls import Call, Failure, call_tool
from plangate.catalog.entries import CallFailed
from plangate.catalog.python import channel as control_messages
from plangate.catalog.python import own_django
from plangate.catalog.python.channel import Channel, ContentSender, receive_socket, send_socket
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.python.leftovers import Leftovers
from plangate.catalog.secrets import Masker
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode
from plangate.toolkit import Artifact, CallContext

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 5
_MOST_CANCELLED = 10_000
_LEAST_STALE_SECONDS = 1
"""A call that waited longer than both this and its timeout is not begun."""

Context = tuple[str, str, int, str, float]
"""The fields of a `CallContext`, without its event."""

_cancellations: dict[int, threading.Event] = {}
"""The event of each call in flight, by its number."""
_cancelled: dict[int, None] = {}
"""The numbers of the latest calls that were cancelled. That message may come before its call, or after its end."""


def main(control: socket.socket, start: Channel, crash_report: int) -> None:
    _end_only_with_the_worker()
    faulthandler.enable(crash_report, all_threads=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    sys.path[:], module_names, home, secret_names = start.receive()
    _mask_logs(secret_names)
    try:
        tools = LocalTools(module_names, Path(home), secret_names, own_django.with_own_connections)
    except Refusal as refusal:
        start.send(refusal)
        return
    # A module may have replaced these as it loaded.
    _ignore_stop_signals()
    logging.basicConfig(handlers=[_LogForwarder(control)], level=logging.WARNING, force=True)
    start.send((_described(tools), {name: os.environ[name] for name in secret_names if name in os.environ}))
    start.close()
    gc.freeze()

    _shielded_from_signal_handlers(partial(_serve, control, tools, Leftovers(_cancellations)))
    signal.alarm(_EXIT_SECONDS)  # ends the process, if a thread or an exit handler of a tool would keep it


def _end_only_with_the_worker() -> None:
    """Ctrl-C and SIGTERM reach the whole process group, and it is for the worker to say when calls must end."""
    _ignore_stop_signals()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    if sys.platform == "linux":
        # Seeing that the control socket has closed takes the GIL, which a tool may be holding.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # the programs that tools start would inherit SIG_IGN


def _mask_logs(secret_names: list[str]) -> None:
    """Masks each record as it is made, since a module may log as it loads, or to a handler of its own."""
    make_record = logging.getLogRecordFactory()
    masker_for = lru_cache(maxsize=1)(lambda _values: Masker(secret_names))  # a module may set one at any time

    def masked_record(*args: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*args, **options)
        with suppress(Exception):  # the handler reports a faulty log call
            mask = masker_for(tuple(map(os.getenv, secret_names)))
            if record.exc_info:
                record.exc_text = mask(logging.Formatter().formatException(record.exc_info))
            if (hidden := mask(message := record.getMessage())) != message:
                record.msg, record.args = hidden, ()
        return record

    def log_uncaught(event: Any) -> None:
        if event.exc_type is not SystemExit:
            logging.getLogger("tools").error("Nothing caught an exception of a tool.", exc_info=event.exc_value)

    if secret_names:
        logging.setLogRecordFactory(masked_record)
    # Python would print these itself.
    threading.excepthook = sys.unraisablehook = log_uncaught
    logging.basicConfig()
    logging.captureWarnings(True)


def _described(tools: LocalTools) -> list[tuple[bytes, float]]:
    """As JSON, since a name or a schema may hold objects of a class that only this process can import."""
    return [
        (encode([tool.facts, tool.description, tool.facts_in_format_1, tool.gated]), float(tool.idempotency_hours))
        for tool in tools.listing.tools.values()
    ]


def _shielded_from_signal_handlers(work: Callable[[], None]) -> None:
    """Does the work on another thread, since what a tool's signal handler raises is raised on the main one."""
    done = threading.Event()

    def run() -> None:
        try:
            work()
        finally:
            done.set()

    threading.Thread(target=run, name="control", daemon=True).start()
    while not done.is_set():
        try:
            done.wait()
        except Exception:
            logging.getLogger("tools").exception("A signal handler raised this, but a signal can't interrupt a call.")


def _serve(control: socket.socket, tools: LocalTools, leftovers: Leftovers) -> None:
    while True:
        message, channel = receive_socket(control, control_messages.NUMBER_BYTES)
        if not message:
            return
        if channel:
            handler = _Handler(channel, control, tools, leftovers)
            try:
                threading.Thread(target=handler.serve, name="call", daemon=True).start()
            except RuntimeError:
                channel.close()  # the worker sees that its request was not read
        elif (number := int.from_bytes(message)) != control_messages.NEW_CHANNEL:
            _cancel(number)
            with suppress(OSError):
                control.send(control_messages.CANCELLED)


def _cancel(number: int) -> None:
    _cancelled[number] = None
    if len(_cancelled) > _MOST_CANCELLED:
        del _cancelled[next(iter(_cancelled))]
    if event := _cancellations.get(number):
        event.set()


class _Handler:
    """Answers the worker's requests on one channel, and is the `ArtifactAccess` of the calls that it makes."""

    def __init__(self, channel: Channel, control: socket.socket, tools: LocalTools, leftovers: Leftovers) -> None:
        self._channel, self._control, self._tools, self._leftovers = channel, control, tools, leftovers
        self._content: ContentSender | None = None

    def serve(self) -> None:
        self._channel.serve(self)
        if self._content:
            self._content.close()

    def call(
        self, number: int, sent_at: float, name: str, context: Context, args: bytes, handles: list[JsonObject]
    ) -> bytes | Failure:
        tool, ctx = self._tools.listing.tools[name], CallContext(*context)
        _cancellations[number] = ctx.cancelled
        if number in _cancelled:
            ctx.cancelled.set()
        try:
            # While another tool held the GIL, the run may have given this call up. It must not begin after that.
            if time.monotonic() - sent_at > max(ctx.timeout, _LEAST_STALE_SECONDS):
                return Failure.of(CallFailed("The tool process was busy, so the call never began.", "not_started"))
            own_django.close_old_connections()
            outcome = call_tool(tool, Call(ctx, args, handles), self)
        finally:
            own_django.close_old_connections()
            del _cancellations[number]
        self._leftovers.clear(has_failed=isinstance(outcome, Failure))
        return outcome

    def keep(self, artifact: Artifact) -> JsonObject:
        # Nothing has type-checked the tool, and only built-in types may be sent.
        fields = {name: str(getattr(artifact, name) or "") for name in ("name", "media_type", "tag")}
        locator = None if artifact.locator is None else str(artifact.locator)
        is_measured = type(artifact.size) is int and type(artifact.sha256) is str
        measures = {"size": artifact.size, "sha256": artifact.sha256} if is_measured else {}
        with closing(ContentSender(artifact.open)) as content:
            handle: JsonObject = self._channel.request(
                "keep", fields | measures | {"locator": locator}, handler=content
            )
        return handle

    def open(self, handle: JsonObject) -> IO[bytes]:
        """Gets an open file from the worker. It has a channel of its own, since a tool may ask from any thread."""
        with closing(send_socket(self._control, control_messages.ARTIFACT)) as channel:
            channel.send(handle)
            problem, descriptors, _, _ = socket.recv_fds(channel.socket, 4096, 1)
        if not descriptors:
            raise OSError(problem.decode(errors="replace") or "The worker did not send the artifact.")
        os.set_inheritable(descriptors[0], False)
        os.lseek(descriptors[0], 0, os.SEEK_SET)
        return os.fdopen(descriptors[0], "rb")

    def load_resolver(self, reference: str) -> None:
        self._tools.resolver(reference)

    def save_with_resolver(self, reference: str) -> str:
        return str(self._tools.resolver(reference).save(self._channel.reader()))

    def erase_with_resolver(self, reference: str, locator: str) -> None:
        if not (erase := getattr(self._tools.resolver(reference), "erase", None)):
            raise OSError("Its resolver has no `erase` method.")
        erase(locator)

    def open_with_resolver(self, reference: str, locator: str) -> None:
        """The worker then reads the content, and closes the channel."""
        self._content = ContentSender(partial(self._tools.resolver(reference).open, locator))
        self._content.open()

    def read(self) -> bytes:
        assert self._content
        return self._content.read()


class _LogForwarder(logging.Handler):
    """Sends each record to the worker, which masks its secrets and writes it as it writes its own."""

    def __init__(self, control: socket.socket) -> None:
        super().__init__()
        self._control = control
        self._channels: dict[int, Channel] = {}
        """By process id, since a tool may fork."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields: dict[str, Any] = {
                key: part for key, part in vars(record).items() if type(part) in (str, int, float)
            }
            trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else None
            if os.getpid() not in self._channels:
                self._channels[os.getpid()] = send_socket(self._control, control_messages.LOGS)
            self._channels[os.getpid()].request(
                "log", fields | {"msg": record.getMessage(), "args": (), "exc_text": trace}
            )
        except OSError:
            pass  # the worker has gone
        except Exception as error:
            # `handleError` would print the record's arguments, with no secret masked.
            print(f"A log call at {record.pathname}:{record.lineno} raised {type(error).__name__}.", file=sys.stderr)


if __name__ == "__main__":
    _control, _start, _crash_report = map(int, sys.argv[1:])
    del sys.argv[1:]
    for _descriptor in (_control, _start, _crash_report):
        os.set_inheritable(_descriptor, False)
    main(socket.socket(fileno=_control), Channel(socket.socket(fileno=_start)), _crash_report)
