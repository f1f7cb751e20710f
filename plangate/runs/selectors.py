"""Reads runs for the API and the pages, and caches their histories, which are replayed from their logs.

A log is a list of *batches*, each the events of one commit. `seq` is an event's number in the log.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from cachetools import LRUCache, TTLCache

from plangate.accounts.models import Account
from plangate.common.caches import on_erasure
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.limits import MIB
from plangate.common.rows import rows_where
from plangate.plans.access import readable
from plangate.plans.models import Plan
from plangate.runs.core.batches import BrokenLog, public_events
from plangate.runs.core.history import History
from plangate.runs.journal import Journal, history_broken
from plangate.runs.models import Run
from plangate.runs.store.sql import SqlStore

# `events_after` ends its page at the first batch that reaches either of these.
_PAGE_EVENTS = 1000
_PAGE_CHARACTERS = 4 * MIB

_LARGE_HISTORY_BYTES = 6 * MIB


def run_of(plan: Plan) -> Run:
    for run in rows_where(Run, "plan_id = %s", plan.pk):
        run.plan = plan
        return run
    raise Refusal("no_run", f"Plan `{plan.id}` has no run.", "Start it, once it is approved.")


def readable_run(account: Account, plan_id: str) -> Run:
    return run_of(readable(account, plan_id))


@dataclass(slots=True)
class _CachedHistory:
    """A run's history, shared by the threads of this process."""

    journal: Journal[History]  # the history, and how far the log has been read
    lock: threading.RLock = field(default_factory=threading.RLock)
    is_ready: bool = False  # whether the journal has read the log, and so has a state

    @property
    def size_bytes(self) -> int:
        if not self.is_ready:
            return 0
        return self.journal.size + self.journal.state.program.size + self.journal.state.values.bytes_kept


_Key: TypeAlias = tuple[int, datetime]

# Each history counts as at least 64 KiB, which limits their number, since each also keeps its compiled plan in memory.
_small_histories: LRUCache[_Key, _CachedHistory] = LRUCache(24 * MIB, lambda cached: max(cached.size_bytes, 64 * 1024))
# Large ones are kept apart, so that they neither evict all the others nor are evicted while a page polls them.
_large_histories: TTLCache[_Key, _CachedHistory] = TTLCache(2, ttl=300)
_cache_lock = threading.Lock()


@on_erasure
def _clear_cache() -> None:
    """Runs when an admin erases a plan, so that none of its content stays in memory."""
    with _cache_lock:
        _small_histories.clear()
        _large_histories.clear()


def _cache_get(run: Run) -> _CachedHistory | None:
    _large_histories.expire()
    return _small_histories.get(_key(run)) or _large_histories.get(_key(run))


def _cache_put(run: Run, cached: _CachedHistory | None) -> None:
    _small_histories.pop(_key(run), None)
    _large_histories.pop(_key(run), None)
    if cached:
        (_large_histories if cached.size_bytes > _LARGE_HISTORY_BYTES else _small_histories)[_key(run)] = cached


def _key(run: Run) -> _Key:
    """The run's cache key. Its id alone is not enough, since a restored database can give an id to another run."""
    return run.pk, run.started_at


@contextmanager
def history_of(run: Run) -> Iterator[History]:
    """The run's history up to now. It is cached, so each later call replays only the new events.

    The history is shared with other threads: read it inside the block, and never change it.
    """
    with _cache_lock:
        if not (cached := _cache_get(run)):
            _cache_put(run, cached := _CachedHistory(Journal(run.pk, History)))
    with cached.lock:
        try:
            cached.journal.catch_up(SqlStore())
        except BaseException:
            # A batch may be half applied, so give the threads that wait for this lock a fresh journal.
            cached.journal, cached.is_ready = Journal(run.pk, History), False
            raise
        cached.is_ready = True
        with _cache_lock:
            _cache_put(run, cached)
        try:
            yield cached.journal.state
        except BrokenLog as error:  # A value that was loaded only now has failed its hash check.
            raise history_broken(run.pk, str(error)) from error


def cached_event_count(run: Run) -> int:
    """How many of the run's events `history_of` has already replayed."""
    with _cache_lock:
        cached = _cache_get(run)
    return cached.journal.head.seq if cached and cached.is_ready else 0


def last_batch_seq(run_id: int) -> int:
    """The number of the first event in the run's last commit. It changes whenever anything about the run does."""
    return SqlStore().newest([run_id]).get(run_id) or 0


def history_as_of(run: Run, batch: int | None) -> History:
    """The run as it stood after that batch, or after its last. It is the caller's own, and is not cached."""
    return Journal(run.pk, History).catch_up(SqlStore(), until_batch=batch).state


def events_after(run: Run, after: int) -> list[JsonObject]:
    """One page of the events that follow event number `after`. It ends with a whole batch."""
    batch_start = run.batches.filter(seq__lte=after + 1).order_by("-seq").values_list("seq", flat=True).first() or 1
    page: list[JsonObject] = []
    characters = 0
    for row in SqlStore().read(run.pk, batch_start - 1):
        page += [event for event in public_events(row.text) if event["seq"] > after]
        characters += len(row.text)
        if page and (len(page) >= _PAGE_EVENTS or characters >= _PAGE_CHARACTERS):
            break
    return page
