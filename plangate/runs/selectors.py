"""Reading runs. Everything shown about one is a fold of its events."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache

from plangate.accounts.models import Account
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.limits import MIB
from plangate.plans.access import readable
from plangate.plans.models import Plan
from plangate.runs.core.batches import public_events
from plangate.runs.core.history import History
from plangate.runs.journal import Journal
from plangate.runs.models import Run
from plangate.runs.store.sql import SqlStore

_PAGE_EVENTS = 1000
_PAGE_CHARACTERS = 4 * MIB


def run_of(plan: Plan) -> Run:
    if run := Run.objects.filter(plan=plan).first():
        return run
    raise Refusal("no_run", f"Plan `{plan.id}` has no run.", "Start it, once it is approved.")


def readable_run(account: Account, plan_id: str) -> Run:
    return run_of(readable(account, plan_id))


class _Fold(NamedTuple):
    journal: Journal[History]
    lock: threading.RLock


_folds: LRUCache[tuple[int, datetime], _Fold] = LRUCache(24 * MIB, lambda fold: fold.journal.size + 20_000)
_folds_lock = threading.Lock()


@contextmanager
def history_of(run: Run) -> Iterator[History]:
    """The run as it stands. A fold is kept, so that whoever follows a run pays only for its new events.

    The history is shared with other threads: read it inside the block, and never change it.
    """
    key = run.pk, run.started_at
    with _folds_lock:
        fold = _folds.setdefault(key, _Fold(Journal(run.pk, History), threading.RLock()))
    with fold.lock:
        try:
            fold.journal.catch_up(SqlStore())
        except BaseException:
            with _folds_lock:
                _folds.pop(key, None)
            raise
        with _folds_lock:
            _folds.pop(key, None)
            with suppress(ValueError):  # too large to keep
                _folds[key] = fold
        yield fold.journal.state


def history_after(run: Run, batch: int) -> History:
    """The run as it stood after that batch."""
    return Journal(run.pk, History).catch_up(SqlStore(), until_batch=batch).state


def events_after(run: Run, after: int) -> list[JsonObject]:
    """One page of events, which ends with a whole batch."""
    begins = run.batches.filter(seq__lte=after + 1).order_by("-seq").values_list("seq", flat=True).first() or 1
    page: list[JsonObject] = []
    characters = 0
    for row in SqlStore().read(run.pk, begins - 1):
        page += [event for event in public_events(row.text) if event["seq"] > after]
        characters += len(row.text)
        if page and (len(page) >= _PAGE_EVENTS or characters >= _PAGE_CHARACTERS):
            break
    return page
