"""One tool process, as its worker sees it: starting it, sending it calls, and noticing that it hangs or has died.

Each call in flight has a channel, which the calling thread itself reads, so a call costs no switch of threads here.
"""

import io
import itertools
import logging
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import Struct

from plangate.catalog.calls import ArtifactAccess, Call, Failure
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.python import channel as control_messages
from plangate.catalog.python.channel import Channel, Disconnected, NotDelivered, receive_socket, send_socket
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encodable
from plangate.toolkit import Artifact

logger = logging.getLogger(__name__)

HUNG_SECONDS = 30.0
"""A call is hung once it is this far past its timeout. Until then, its late result is still hoped for."""
LONGEST_HANG_SECONDS = 600.0
_TICK_MILLISECONDS = 50
_EXIT_SECONDS = 2
_MOST_IDLE_CHANNELS = 256


class Launch(NamedTuple):
    """How a tool process is started."""

    module_names: list[str]
    secret_names: list[str]
    environment: dict[str, str]
    folder: Path
    home: Path
    import_seconds: float | None = None


class ToolDescription(NamedTuple):
    facts: ToolFacts
    description: str
    facts_in_format_1: ToolFacts | None
    gated: bool
    idempotency_hours: float


class _CallInFlight(Struct):
    channel: Channel
    cancelled: threading.Event
    deadline: float
    cancel_sent_at: float | None = None


class ToolProcess:
    def __init__(
        self,
        launch: Launch,
        on_secrets: Callable[[dict[str, str]], None],
        *,
        most_hung: int,
        idle_seconds: float = float("inf"),
    ) -> None:
        """Returns at once. The process retires when `most_hung` calls hang, or after `idle_seconds` with no call."""
        self.tools: Future[dict[str, ToolDescription]] = Future()
        """By name, once the modules have loaded. If they don't, it raises a `Refusal`."""
        self.ended: Future[str] = Future()
        """How it ended, such as `was killed by SIGSEGV`."""
        self.culprit: str | None = None
        """Once it has ended, the tool in whose code it crashed, if the stack shows that."""
        self.takes_calls = True
        self.was_replaced = False
        """Whether it was ended here, for its hung calls."""
        self._launch, self._on_secrets, self._most_hung, self._idle_seconds = (
            launch,
            on_secrets,
            most_hung,
            idle_seconds,
        )
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._calls: dict[int, _CallInFlight] = {}
        self._idle: list[Channel] = []
        self._used_at = self._cancel_confirmed_at = 0.0
        self._open_artifact: Callable[[JsonObject], IO[bytes]] | None = None
        self._is_closed = False
        self._child: subprocess.Popen[bytes] | None = None
        self._crash_report = tempfile.TemporaryFile()  # noqa: SIM115
        """At a fatal signal, the process writes the stack of the faulty thread here."""
        self._control, child_control = socket.socketpair()
        threading.Thread(target=self._supervise, args=[child_control], name="tool-process", daemon=True).start()

    def call(self, name: str, call: Call, artifacts: ArtifactAccess) -> bytes | Failure:
        """Raises `NotDelivered` if the process never saw the call, and `Disconnected` if it ended during it."""
        ctx, number, now = call.ctx, next(self._numbers), time.monotonic()
        channel = self._idle_channel() or self.new_channel()
        with self._lock:
            if not self.takes_calls:
                channel.close()
                raise NotDelivered
            self._calls[number] = _CallInFlight(channel, ctx.cancelled, now + ctx.timeout)
            # It outlasts the call, since a tool may keep an artifact and open it later.
            self._open_artifact = artifacts.open
        context, is_reusable = (ctx.plan_id, ctx.node, ctx.attempt, ctx.idempotency_key, ctx.timeout), False
        try:
            receiver = _ArtifactReceiver(channel, artifacts)
            outcome: bytes | Failure = channel.request(
                "call", number, now, name, context, call.args, call.handles, handler=receiver
            )
            # Closing the channel ends its thread. Else the next call there might commit this one's half-done work.
            is_reusable = not isinstance(outcome, Failure)
            return outcome
        finally:
            with self._lock:
                del self._calls[number]
                self._used_at = time.monotonic()
                if is_reusable and self.takes_calls and len(self._idle) < _MOST_IDLE_CHANNELS:
                    self._idle.append(channel)
                else:
                    channel.close()

    def _idle_channel(self) -> Channel | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def new_channel(self) -> Channel:
        try:
            return send_socket(self._control, control_messages.NEW_CHANNEL.to_bytes(control_messages.NUMBER_BYTES))
        except OSError:
            raise NotDelivered from None

    def close(self) -> None:
        """Ends it whatever its calls are doing, and waits for that."""
        with self._lock:
            self._is_closed, self.takes_calls = True, False
            if self._child and not self.tools.done():
                self._child.kill()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)  # wakes the supervising thread
        self.ended.result()

    def _supervise(self, child_control: socket.socket) -> None:
        """The life of the process. Linux kills it when the thread that started it ends, so this thread stays."""
        refusal = None
        try:
            self._load(child_control)
            self._watch()
        except Refusal as cause:
            refusal = cause
        except (OSError, EOFError) as error:
            if not self._child:
                refusal = Refusal("invalid_setting", f"The tool process can't start: {error}.", "Check the machine.")
        finally:
            how = self._end()
            if not self.tools.done():
                message = f"PLANGATE_TOOLS: the tool process {how} while it imported the modules."
                self.tools.set_exception(refusal or Refusal("invalid_setting", message, "Correct the module."))
            self._read_crash_report()
            self.ended.set_result(how)

    def _read_crash_report(self) -> None:
        with self._crash_report as report:
            report.seek(0)
            stack = report.read().decode(errors="replace").strip()
        if stack:
            logger.error("A tool process crashed", exc_info=ChildProcessError(stack))
            tools = {} if self.tools.exception() else self.tools.result()
            on_stack = [name for name, tool in tools.items() if _is_on_stack(tool.facts.target, stack)]
            self.culprit = on_stack[0] if len(on_stack) == 1 else None

    def _load(self, child_control: socket.socket) -> None:
        launch, (ours, theirs) = self._launch, socket.socketpair()
        # The child inherits this, so a signal to the group waits until the child has its handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        with closing(Channel(ours)) as start:
            with child_control, theirs, self._lock:
                if self._is_closed:
                    raise Disconnected
                descriptors = [child_control.fileno(), theirs.fileno(), self._crash_report.fileno()]
                command = [sys.executable, "-P", "-m", "plangate.catalog.python.child", *map(str, descriptors)]
                # It stays in the worker's process group, so that killing that leaves no program of a tool at work.
                self._child = subprocess.Popen(
                    command, env=launch.environment, cwd=launch.folder, pass_fds=descriptors, stdin=subprocess.DEVNULL
                )
            start.send((sys.path, launch.module_names, str(launch.home), launch.secret_names))
            answers = select.poll()
            answers.register(ours, select.POLLIN)
            if not answers.poll(launch.import_seconds and launch.import_seconds * 1000):
                message = f"PLANGATE_TOOLS: the modules did not import within {launch.import_seconds} s."
                raise Refusal("invalid_setting", message, "Give a timeout to what they wait for.")
            if isinstance(loaded := start.receive(), Refusal):
                raise loaded
        described, secrets = loaded
        self._on_secrets(secrets)
        decoder = msgspec.json.Decoder(tuple[ToolFacts, str, ToolFacts | None, bool])
        tools = [ToolDescription(*decoder.decode(json), hours) for json, hours in described]
        self._used_at = time.monotonic()
        self.tools.set_result({tool.facts.name: tool for tool in tools})

    def _watch(self) -> None:
        """Returns when the process has died, or is to end."""
        assert self._child
        messages, next_tick = select.poll(), 0.0
        messages.register(self._control, select.POLLIN)
        # The control socket alone would not show a death, since a process that a tool forked may hold its other end.
        while self._child.poll() is None:
            if messages.poll(_TICK_MILLISECONDS) and not self._read_control():
                return
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + _TICK_MILLISECONDS / 1000
                self._send_cancellations(now)
                if self._is_drained(now):
                    return

    def _read_control(self) -> bool:
        message, channel = receive_socket(self._control, 1)
        if message == control_messages.CANCELLED:
            self._cancel_confirmed_at = time.monotonic()
        elif channel:
            serve = self._send_artifact if message == control_messages.ARTIFACT else _write_logs
            try:
                threading.Thread(target=serve, args=[channel], name="tool-process-request", daemon=True).start()
            except RuntimeError:
                channel.close()
        return bool(message)

    def _send_cancellations(self, now: float) -> None:
        for number, call in self._calls.copy().items():
            if call.cancel_sent_at is None and call.cancelled.is_set():
                with suppress(BlockingIOError):  # the socket is full, so the next tick tries again
                    self._control.send(number.to_bytes(control_messages.NUMBER_BYTES), socket.MSG_DONTWAIT)
                    call.cancel_sent_at = now

    def _is_drained(self, now: float) -> bool:
        """Retires the process if that is due, and says whether it has retired and has only hung calls left."""
        with self._lock:
            hung = [call for call in self._calls.values() if now - call.deadline > HUNG_SECONDS]
            if self.takes_calls and (len(hung) >= self._most_hung or any(self._is_stuck(call, now) for call in hung)):
                logger.warning("The tool process is replaced once its other calls end. Hung calls: %d", len(hung))
                self.takes_calls, self.was_replaced = False, True
            if not self._calls and now - self._used_at > self._idle_seconds:
                self.takes_calls = False
            return not self.takes_calls and len(hung) == len(self._calls)

    def _is_stuck(self, call: _CallInFlight, now: float) -> bool:
        """Whether it has hung for very long, or the process has not even noted its cancellation: the GIL is held."""
        sent_at = call.cancel_sent_at
        is_unanswered = sent_at is not None and self._cancel_confirmed_at < sent_at < now - HUNG_SECONDS
        return is_unanswered or now - call.deadline > LONGEST_HANG_SECONDS

    def _end(self) -> str:
        """Lets the process run its exit handlers for a moment, kills it if need be, and says how it ended."""
        with self._lock:
            self.takes_calls = False
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_EXIT_SECONDS)
            self._child.kill()
        status = self._child.wait() if self._child else 0
        with self._lock:
            while channel := self._idle_channel():
                channel.close()
            for call in self._calls.values():
                call.channel.interrupt()
        self._control.close()
        names = {-number: number.name for number in signal.Signals}
        return f"was killed by {names[status]}" if status in names else f"exited with status {status}"

    def _send_artifact(self, channel: Channel) -> None:
        """Hands over an open file, so that a tool reads an artifact at the disk's speed and can seek in it."""
        assert self._open_artifact
        with closing(channel), ExitStack() as opened, suppress(OSError, EOFError):
            handle = channel.receive()
            try:
                content = opened.enter_context(self._open_artifact(handle))
                if isinstance(content, io.BytesIO):
                    content, in_memory = opened.enter_context(tempfile.TemporaryFile()), content
                    shutil.copyfileobj(in_memory, content)
                    content.flush()
                descriptor = content.fileno()
            except Exception as error:
                channel.socket.sendall(encodable(str(error)).encode())
            else:
                socket.send_fds(channel.socket, [b"."], [descriptor])


def _is_on_stack(target: str, stack: str) -> bool:
    """Whether a stack, as `faulthandler` writes it, has a frame of this `module:function`."""
    module, function = (re.escape(part.rpartition(".")[2]) for part in target.split(":", 1))
    return bool(re.search(rf'\b{module}(/__init__)?\.py", line \d+ in {function}$', stack, re.MULTILINE))


class _ArtifactReceiver(Struct, frozen=True):
    """The handler that stores the artifacts of a call's result, as the tool process sends them."""

    channel: Channel
    artifacts: ArtifactAccess

    def keep(self, fields: dict[str, Any]) -> JsonObject:
        return self.artifacts.keep(Artifact(self._open, **fields))

    def _open(self) -> IO[bytes]:
        self.channel.request("open")
        return self.channel.reader()


class _LogWriter:
    def log(self, fields: dict[str, Any]) -> None:
        logging.getLogger(fields["name"]).handle(logging.makeLogRecord(fields))


def _write_logs(channel: Channel) -> None:
    channel.serve(_LogWriter())
