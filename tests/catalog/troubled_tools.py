"""Tools that do to their process what real ones sometimes do."""

import asyncio
import ctypes
import gc
import hashlib
import io
import logging
import os
import resource
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path

from plangate import Artifact, CallContext, TryLater, tool
from tests.support.tools import ledger_folder

socket.setdefaulttimeout(0.01)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if (dotenv := Path(".env")).exists():
    os.environ.update(line.split("=") for line in dotenv.read_text().split())

remembered = {}


@tool(name="trouble.crash", effect="read")
def crash(how: str = "segfault") -> None:
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "exit":
        os._exit(1)


@tool(name="trouble.hold_gil", effect="write")
def hold_gil(ctx: CallContext, pipe: str) -> int:
    """Holds the GIL until a byte is written to this named pipe."""
    libc, descriptor = ctypes.PyDLL(None), os.open(pipe, os.O_RDWR)
    # The ledger too is written without letting go of the GIL, so whoever sees the line knows that it is held.
    ledger = os.open(ledger_folder() / f"{ctx.plan_id}.ledger", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    line = b'{"node": "%s", "pid": %d}\n' % (ctx.node.encode(), os.getpid())
    libc.write(ledger, line, len(line))
    return libc.read(descriptor, ctypes.create_string_buffer(1), 1)


@tool(name="trouble.hang", effect="write")
def hang() -> None:
    threading.Event().wait()


@tool(name="trouble.fork_and_exit", effect="write")
def fork_and_exit(pipe: str) -> None:
    """Leaves a process behind that holds all its sockets, until a byte is written to this named pipe."""
    if os.fork() == 0:
        os.read(os.open(pipe, os.O_RDWR), 1)
    os._exit(3)


@tool(name="trouble.variables", effect="read")
def variables(names: list[str]) -> list:
    logging.getLogger("shop").warning("Read %s", [os.environ.get(name) for name in names], exc_info=ValueError("why"))
    return [os.environ.get(name) for name in names]


@tool(name="trouble.busy", effect="write")
async def busy(ctx: CallContext) -> int:
    await asyncio.sleep(0)
    if ctx.attempt == 1:
        raise TryLater("Busy.")
    return ctx.attempt


@tool(name="trouble.stop_a_program", effect="read")
def stop_a_program() -> bool:
    with subprocess.Popen(["sleep", "60"]) as program:
        program.terminate()
    return program.returncode == -signal.SIGTERM


class Shelf:
    """A resolver that shares its state with the tools."""

    def save(self, content):
        remembered[locator := str(len(remembered))] = content.read()
        return locator

    def open(self, locator):
        return io.BytesIO(remembered[locator])


@tool(name="trouble.files", effect="read")
def files(size: int) -> dict:
    remembered["ready"] = content = b"x" * size
    made = {tag: Artifact.from_bytes(content, tag=tag) for tag in ("file", "memory", "shelf")}
    return made | {"ready": Artifact.at("shelf", "ready"), "gone": Artifact.from_path("gone.txt")}


@tool(name="trouble.digests", effect="read")
async def digests(files: list[Artifact]) -> list:
    """Reads on another thread than the call's, and gives the last file back."""
    with files[0].open() as reader:
        reader.seek(-1, os.SEEK_END)
        assert reader.read() == b"x"
    return [[hashlib.sha256(file.read_bytes()).hexdigest() for file in files], files[-1]]


class Session:
    """Like SQLAlchemy's scoped session, it belongs to a thread, and a cycle keeps it until garbage is collected."""

    def __init__(self):
        self.database, self.itself = sqlite3.connect("shop.sqlite3", timeout=20, check_same_thread=False), self
        self.database.execute("CREATE TABLE IF NOT EXISTS payments (payee)")


sessions = threading.local()


@tool(name="trouble.pay", effect="write")
def pay(payee: str) -> list:
    gc.disable()  # an idle process would not collect either
    if not hasattr(sessions, "own"):
        sessions.own = Session()
    database = sessions.own.database
    database.execute("INSERT INTO payments VALUES (?)", [payee])
    if payee == "barred":
        raise ValueError(payee)
    database.commit()
    return [name for (name,) in database.execute("SELECT * FROM payments")]


@tool(name="trouble.work_in_a_temporary_folder", effect="write")
def work_in_a_temporary_folder() -> str:
    before = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
    return str(before)


@tool(name="trouble.ask", effect="write")
def ask() -> str:
    return input()


alarmed = threading.Event()


def on_alarm(*_):
    alarmed.set()
    raise TimeoutError


if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGALRM, on_alarm)


@tool(name="trouble.alarm", effect="write")
def alarm() -> int:
    alarmed.clear()
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    alarmed.wait()
    return os.getpid()
