"""Keeps a run's state in step with its stored log: it applies stored events, and appends new ones.

The log is a hash chain of *batches*, each the events of one commit, and its `Head` is its end. The run's own database
row has a `Summary` of the state, for lists, and a stopped run's has a *seal*: a signature over the log's last hash.
A *lease* is one worker's right to execute the run. A batch that opens a new *epoch* takes the run from its worker.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from cachetools import LRUCache, cached
from cryptography.exceptions import InvalidSignature
from django.utils import timezone
from msgspec import Struct

from plangate.common.caches import holds_content
from plangate.common.errors import Refusal
from plangate.common.keys import signing_key
from plangate.common.limits import MIB
from plangate.plans.models import TombstoneText
from plangate.plans.selectors import erased, frozen_at
from plangate.runs.core.batches import Batch, BrokenLog, Head, decode_batch, sealed_message
from plangate.runs.core.events import Event, RunStarted
from plangate.runs.core.payloads import SMALL_VALUE_BYTES
from plangate.runs.core.program import Program
from plangate.runs.core.state import RunState
from plangate.runs.signals import batch_prepared
from plangate.runs.store.contract import Append, Conflict, NewLease, RunStore, Summary
from plangate.runs.store.pool import StorePool
from plangate.runs.store.sql import SqlStore

State = TypeVar("State", bound=RunState)
Other = TypeVar("Other", bound=RunState)
WithStore: TypeAlias = Callable[[Callable[[RunStore], Any]], Any]
"""A function that gets a store, calls its argument with that store, and returns the result."""

_PROGRAM_CACHE_BYTES = 4 * MIB


@holds_content
@cached(
    LRUCache(_PROGRAM_CACHE_BYTES, getsizeof=lambda program: min(program.size + 8192, _PROGRAM_CACHE_BYTES)),
    lock=threading.Lock(),
)
def program_at(digest: str) -> Program:
    """The compiled form of the plan whose submitted (frozen) content has this hash."""
    return Program(frozen_at(digest))


class PreparedBatch(Struct, frozen=True):
    """A batch that is ready to commit."""

    append: Append  # the arguments for `RunStore.append`
    head: Head
    """The log's end once this batch has committed."""


class _LogReader:
    """Fetches a batch again, when the state needs a value that it has dropped from memory."""

    def __init__(self, run_id: int) -> None:
        self._run_id = run_id
        self.with_store: WithStore = lambda read: read(SqlStore())

    def __call__(self, seq: int) -> Batch:
        return decode_batch(self.with_store(lambda store: store.read_batch(self._run_id, seq)).text.encode())


class Journal(Generic[State]):
    """One run's log, and the `state` that its events up to `head` lead to. The first `catch_up` sets `state`."""

    state: State

    def __init__(self, run_id: int, state_type: type[State]) -> None:
        self.run_id, self._state_type = run_id, state_type
        self.head = Head()
        self.size = 0
        """Roughly how many bytes of memory the events read so far take up, not counting large values."""
        self._log_reader = _LogReader(run_id)
        self._stored_summary_version: tuple[int, ...] | None = None
        """The `_summary_version` that the run's row was last written with."""

    def read_values_through(self, with_store: WithStore) -> None:
        """Says how to get a store when a value must be read again. By default it is the calling thread's connection."""
        self._log_reader.with_store = with_store

    def catch_up(self, store: RunStore, until_batch: int | None = None) -> "Journal[State]":
        """Applies whatever has been appended since this journal last read or wrote."""
        try:
            for row in store.read(self.run_id, self.head.seq):
                if self.head.batch == until_batch:
                    break
                batch, head = self.head.read(row)
                if head.batch == 1 and isinstance(started := batch.events[0], RunStarted):
                    with store.as_default_connection():
                        self.state = self._state_type(program_at(started.digest), self._log_reader)
                self.state.apply_batch(batch)
                self.head, self.size = head, self.size + min(len(row.text), SMALL_VALUE_BYTES * len(batch.events))
            if not self.head.batch:
                raise BrokenLog("it is empty")
        except BrokenLog as error:
            _refuse_if_erased(store, self.run_id)
            raise history_broken(self.run_id, str(error)) from error
        self._stored_summary_version = _summary_version(self.state)
        return self

    def read_again(self, state_type: type[Other]) -> "Journal[Other]":
        """A second journal of the stored log, with another type of state."""
        other = Journal(self.run_id, state_type)
        self._log_reader.with_store(other.catch_up)
        return other

    def prepare(self, events: list[Event], *, new_epoch: bool = False, lease: NewLease | None = None) -> PreparedBatch:
        """Encodes events that the state has already applied as the next batch, at the state's time."""
        row, head = self.head.write(events, self.state.now, new_epoch=new_epoch)
        is_summary_unchanged = (
            self._stored_summary_version and self._stored_summary_version == _summary_version(self.state) and not lease
        )
        if is_summary_unchanged:
            return PreparedBatch(Append(self.run_id, row), head)
        other_writes: list[Any] = [
            write for _, write in batch_prepared.send(Journal, journal=self, events=events) if write
        ]
        return PreparedBatch(Append(self.run_id, row, _summary(self.state, head), lease, other_writes), head)

    def commit(self, store: RunStore, batch: PreparedBatch) -> None:
        """Appends the batch, or raises Conflict. Safe to repeat: if this batch is already stored, it succeeds."""
        try:
            store.append(*batch.append)
        except Conflict:
            if next(store.read(self.run_id, self.head.seq), None) != batch.append.row:
                raise
        self.committed(batch.head)

    def commit_with_others(self, stores: StorePool, batch: PreparedBatch) -> None:
        """Like `commit`, but it shares a transaction with the worker's other runs, and waits out a database outage."""
        if stores.group_commit.append(batch.append):
            self.committed(batch.head)
        else:
            stores.retry_on_db_error(partial(self.commit, batch=batch))

    def committed(self, head: Head) -> None:
        """Notes that the stored log now ends at `head`, and has every event that the state has applied."""
        self.head, self._stored_summary_version = head, _summary_version(self.state)

    def begin(self, program: Program, started: RunStarted, head: Head) -> "Journal[State]":
        """Sets up `state` without reading the log, for a caller that has just written the run's first batch."""
        self.state = self._state_type(program, self._log_reader)
        self.state.apply(started)
        self.committed(head)
        return self


def _summary_version(state: RunState) -> tuple[int, ...] | None:
    """A value that changes whenever a running run's summary must be rewritten. None once the run has stopped."""
    if state.outcome != "running":
        return None
    return len(state.tools_called), len(state.double_effects), state.wait_changes


def _summary(state: RunState, head: Head) -> Summary:
    summary = Summary(double_effects=len(state.double_effects), tools=_space_delimited(state.tools_called))
    if state.outcome != "running":
        return summary._replace(
            outcome=state.outcome,
            stop_kind=state.stop.kind if state.stop else "",
            stopped_at=state.now,
            needs_person=needs_person(state),
            handled_failures=state.handled_failures,
            skipped=state.skipped,
            failed_items=state.failed_items,
            unattempted_items=state.unattempted_items,
            seal=signing_key().sign(sealed_message(head.hash)).hex(),
        )
    if not (next_to_wake := state.next_to_wake()):
        return summary
    held = state.held.values()  # the node executions that wait for a person to confirm their calls
    oldest_wait = next((frame.hold for frame in held), None)
    return summary._replace(
        waits_until=max(next_to_wake.until or state.now, state.now),
        held_since=oldest_wait.since if oldest_wait else None,
        held_until=oldest_wait.until if oldest_wait else None,
        held_tools=_space_delimited({frame.step.tool.name for frame in held if frame.step.tool}) if held else "",
    )


def _space_delimited(tools: Iterable[str]) -> str:
    """Puts a space on both sides of each name, so that SQL can search the column for a whole name."""
    return f" {' '.join(sorted(tools))} "


def needs_person(state: RunState) -> bool:
    """Whether the run has stopped, and either a call's outcome is unknown or its remaining work is undecided.

    The work is decided once someone resumes the run, cancels it, or has a copy of the plan take its place.
    """
    return bool(state.stop and (state.indeterminate() or not state.is_closed))


class PendingBatch(Generic[State]):
    """The events that an `append_transaction` will commit. Each is applied to the state as it is added."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.events: list[Event] = []
        self.lease: NewLease | None = None
        """For a batch that resumes a stopped run: which worker gets the run. With None, any worker may take it."""

    def add(self, event: Event) -> None:
        # Not `self.state.apply`: the subclass `History` can take only events that are already stored.
        RunState.apply(self.state, event)
        self.events.append(event)


@contextmanager
def append_transaction(store: RunStore, journal: Journal[State]) -> Iterator[PendingBatch[State]]:
    """Locks a run's log for a writer other than its worker, and commits what the block adds as one batch."""
    journal.catch_up(store)  # Read most of the log before taking the lock.
    with store.lock_log(journal.run_id):
        pending, head = PendingBatch(journal.catch_up(store).state), journal.head
        journal.state.now = timezone.now()
        was_running = journal.state.outcome == "running"
        yield pending
        if pending.events:
            if not was_running:
                _check_seal(store, journal.run_id, head)
            # A new epoch tells the run's worker that the run is no longer its own.
            stops_it, lease = was_running and journal.state.outcome != "running", pending.lease
            journal.commit(store, journal.prepare(pending.events, new_epoch=stops_it or bool(lease), lease=lease))


def _check_seal(store: RunStore, run_id: int, head: Head) -> None:
    """Refuses a stopped run whose last hash does not match its seal. An append would sign the altered history."""
    try:
        signing_key().public_key().verify(bytes.fromhex(store.seal(run_id)), sealed_message(head.hash))
    except (InvalidSignature, ValueError):
        _refuse_if_erased(store, run_id)
        raise history_broken(run_id, "its end is not the one that this install signed") from None


def _refuse_if_erased(store: RunStore, run_id: int) -> None:
    """Raises "erased" if the run's data was deleted on purpose, which would otherwise look like a damaged log."""
    with store.as_default_connection():
        if plan_id := TombstoneText.objects.filter(run_id=run_id).values_list("plan", flat=True).first():
            raise erased(plan_id) from None


def history_broken(run_id: int, cause: str) -> Refusal:
    return Refusal(
        "history_broken",
        f"The history of run {run_id} can't be trusted: {cause}.",
        "Check that every process has the same PLANGATE_HOME keys. If so, the database was altered: restore a backup.",
    )
