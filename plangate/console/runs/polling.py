"""Answers the polls of open run pages cheaply, so that any number of them leaves room for other requests."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from django.core.signing import BadSignature, Signer
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from plangate.console.views import View, unchanged
from plangate.runs.selectors import last_batch_seq

Result = TypeVar("Result")

LONG_RUN_EVENTS = 3000
"""From here on a run's page polls less often, and a busy process may put off its refresh."""
_SHARE = 0.1
"""The share of this process's time that goes to the parts of refreshes whose cost grows with the run."""
_BURST_SECONDS = 1


def poll_token(run_id: int, newest: int, is_whole: bool) -> str:
    """The signed token that a page sends as `seen` when it polls. Only a reader of the run is given one."""
    return Signer(salt=__name__).sign(f"{run_id}-{newest}-{is_whole:d}")


class _Throttle:
    """Keeps some work to its share of the process's time, but lets a short burst through."""

    def __init__(self) -> None:
        self._paid_off_at = 0.0

    def run(self, work: Callable[[], Result]) -> Result | None:
        """Gives None, and does nothing, while the share is used up. The page soon polls again."""
        if self._paid_off_at > time.monotonic() + _BURST_SECONDS:
            return None
        began = time.thread_time()
        try:
            return work()
        finally:
            self._paid_off_at = max(self._paid_off_at, time.monotonic()) + (time.thread_time() - began) / _SHARE


throttle = _Throttle()


def polled(view: View) -> View:
    """Answers "nothing new" with one query, before the session is read. All else is left to the view."""

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            run_id, seen, is_whole = map(int, Signer(salt=__name__).unsign(request.GET.get("seen", "")).split("-"))
        except (BadSignature, ValueError):
            return view(request, **arguments)
        newest = last_batch_seq(run_id)
        if newest == seen and is_whole:
            return unchanged()
        if newest < LONG_RUN_EVENTS:
            return view(request, **arguments)
        return throttle.run(lambda: view(request, **arguments)) or unchanged()

    return answer
