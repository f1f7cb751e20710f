"""Runs heavy work in a child process at low priority, so that it never holds the GIL of the process that asks."""

import atexit
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from plangate.common.caches import on_erasure

IDLE_SECONDS = 120
_NICENESS = 5

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_for_parent: list[Callable[[], None]] | None = None
"""In a child, the calls of `in_parent` functions that the current call has made. None in any other process."""


class ProcessDied(Exception):
    """The child process ended during a call, for example because it ran out of memory."""


class OffloadProcess:
    """A child process that makes one call at a time.

    It starts at the first call, and ends when it has been idle for a while or its parent ends. The next call starts
    it again. Functions, arguments, results and exceptions cross by pickling.
    """

    def __init__(self, idle_seconds: float = IDLE_SECONDS, set_up: Callable[[], None] | None = None) -> None:
        """The child calls `set_up` each time that it starts."""
        self._idle_seconds, self._set_up = idle_seconds, set_up
        self._lock = threading.Lock()
        self._executor: Any = None
        atexit.register(self.close)
        on_erasure(self._close_when_idle)

    def call(self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Waits for the result, and raises what the function raised, or `ProcessDied`."""
        # Imported here, since most processes never need it.
        from loky import BrokenProcessPool, ProcessPoolExecutor

        with self._lock:
            future = None
            while future is None:
                self._executor = self._executor or ProcessPoolExecutor(
                    max_workers=1,
                    timeout=self._idle_seconds,
                    initializer=_set_up_child,
                    initargs=(os.getpid(), self._set_up),
                    env={"PYTHONSAFEPATH": "1"},  # A tools module in the working directory must not hide a library.
                )
                try:
                    future = self._executor.submit(_call_in_child, partial(function, *args, **kwargs))
                except BrokenProcessPool:  # It died while it was idle, which is no fault of this call.
                    self._executor = None
            try:
                result, handed_back = future.result()
            except BrokenProcessPool as error:
                self._executor = None
                raise ProcessDied(str(error)) from error
        for call in handed_back:
            call()
        return cast(Result, result)

    def close(self) -> None:
        """Ends the process now. A call in progress fails."""
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)

    def _close_when_idle(self) -> None:
        """Ends the process once its call is over, and with it whatever it keeps of the plans that it has seen."""

        def close() -> None:
            with self._lock:
                self.close()

        if self._executor:
            threading.Thread(target=close, name="plangate-offload", daemon=True).start()


def in_parent(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """For a function that needs the server's own threads. In a child, its calls are handed back with the result."""

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if _for_parent is None:
            function(*args, **kwargs)
        else:
            _for_parent.append(partial(wrapper, *args, **kwargs))

    return wrapper


def _call_in_child(call: Callable[[], Result]) -> tuple[Result, list[Callable[[], None]]]:
    global _for_parent
    _for_parent = []
    return call(), _for_parent


def _set_up_child(parent: int, set_up: Callable[[], None] | None) -> None:
    os.nice(_NICENESS)
    # A terminal or a service manager signals the whole group, and the parent decides when its calls end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    if set_up:
        set_up()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
