"""Answers the polls of open run pages cheaply, so that any number of them leaves room for other requests."""

import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.signing import BadSignature, Signer
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from plangate.console.views import View, unchanged
from plangate.runs.selectors import newest_seq

_SHARE = 0.2
"""The largest share of this process's time that goes to refreshing pages."""


def poll_token(run_id: int, newest: int) -> str:
    """The signed token that a page sends as `seen` when it polls. Only a reader of the run is given one."""
    return Signer(salt=__name__).sign(f"{run_id}-{newest}")


class _Throttle:
    """Lets one page refresh at a time, and pauses after each in proportion to its cost."""

    def __init__(self) -> None:
        self._lock, self._paused_until = threading.Lock(), 0.0

    def run(self, refresh: Callable[[], HttpResponseBase]) -> HttpResponseBase:
        """Runs `refresh`, or answers `unchanged` while busy or pausing. The page soon polls again."""
        if time.monotonic() < self._paused_until or not self._lock.acquire(blocking=False):
            return unchanged()
        began = time.thread_time()
        try:
            return refresh()
        finally:
            self._paused_until = time.monotonic() + (time.thread_time() - began) * (1 / _SHARE - 1)
            self._lock.release()


throttle = _Throttle()


def polled(view: View) -> View:
    """Answers "nothing new" with one query, before the session is read. All else is left to the view."""

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            run_id, seen = map(int, Signer(salt=__name__).unsign(request.GET.get("seen", "")).split("-"))
        except BadSignature:
            return view(request, **arguments)
        return unchanged() if newest_seq(run_id) == seen else throttle.run(lambda: view(request, **arguments))

    return answer
