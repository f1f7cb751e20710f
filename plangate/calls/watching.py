"""Wakes the requests of this process that wait for a plan. What happens in other processes, they find by polling."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db import transaction

from plangate.plans.models import Plan

_watchers: dict[str, list[Callable[[], object]]] = {}
_lock = threading.Lock()


@contextmanager
def watching(plan_id: str, changed: asyncio.Event) -> Iterator[None]:
    """Sets the event whenever this process records a decision on the plan, or its run stops or waits for a person."""
    watcher = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
    with _lock:
        _watchers.setdefault(plan_id, []).append(watcher)
    try:
        yield
    finally:
        with _lock:
            _watchers[plan_id].remove(watcher)
            if not _watchers[plan_id]:
                del _watchers[plan_id]


def wake(plan_id: str, **_: Any) -> None:
    with _lock:
        for watcher in _watchers.get(plan_id, ()):
            watcher()


def on_record(plan: Plan, **_: Any) -> None:
    if plan.is_single_call:
        transaction.on_commit(partial(wake, plan.pk))
