"""Keeps open pages cheap, so that however many there are, they leave room for other requests."""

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
"""Of this process's time, the most that goes to refreshing pages."""


def seen_mark(run_id: int, newest: int) -> str:
    """What a page sends back when it polls. Only a reader of the run is given one."""
    return Signer(salt=__name__).sign(f"{run_id}-{newest}")


class _Turns:
    """One refresh at a time, and a rest after each."""

    def __init__(self) -> None:
        self._lock, self._resting_until = threading.Lock(), 0.0

    def take(self, refresh: Callable[[], HttpResponseBase]) -> HttpResponseBase:
        """A page that is put off asks again in a moment."""
        if time.monotonic() < self._resting_until or not self._lock.acquire(blocking=False):
            return unchanged()
        began = time.thread_time()
        try:
            return refresh()
        finally:
            self._resting_until = time.monotonic() + (time.thread_time() - began) * (1 / _SHARE - 1)
            self._lock.release()


turns = _Turns()


def polled(view: View) -> View:
    """Answers "nothing new" with one query, before the session is read. All else is left to the view."""

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            run_id, seen = map(int, Signer(salt=__name__).unsign(request.GET.get("seen", "")).split("-"))
        except BadSignature:
            return view(request, **arguments)
        return unchanged() if newest_seq(run_id) == seen else turns.take(lambda: view(request, **arguments))

    return answer
