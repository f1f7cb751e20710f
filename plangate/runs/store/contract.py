"""The interface of a store of run logs and leases. tests/runs/conformance.py checks an implementation of it.

A log is a list of *batches*, each one `Row` of events that committed together. `seq` is an event's number in the log.
A *lease* is one worker's time-limited right to execute a run. A run is *due* when any worker may take that lease.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol

from plangate.runs.core.batches import Row


class Conflict(Exception):
    """Another writer made this change first, so nothing was written."""


class Summary(NamedTuple):
    """A run's current state, as it is copied to the columns of its row for lists to read."""

    outcome: str = "running"
    stop_kind: str = ""  # why it stopped, if it did not complete
    stopped_at: datetime | None = None
    needs_person: bool = False
    handled_failures: int = 0  # nodes that failed and took an `error` edge
    skipped: int = 0  # calls passed over because their outcome was unknown
    failed_items: int = 0  # entries of `for_each` lists whose call failed
    unattempted_items: int = 0  # entries of those lists that were never tried
    double_effects: int = 0  # calls that a person said had no effect, but which had
    tools: str = ""  # the names of those that it has called, each with a space on both sides
    seal: str = ""  # the install's signature over the end of a stopped run's log
    waits_until: datetime | None = None  # when the first of its waits ends
    # Of its *held* calls, which wait for a person to confirm them:
    held_since: datetime | None = None  # when the oldest began to wait
    held_until: datetime | None = None  # when the oldest counts as declined
    held_tools: str = ""  # their tools, written like `tools`


class Lease(NamedTuple):
    """A run's lease as it stands now."""

    holder: str
    """A random name, new each time a lease is taken, so that a stalled worker can't renew its successor's lease."""
    is_due: bool


class NewLease(NamedTuple):
    """Says who holds a run from now on, and for how long. With no holder, no worker takes it for that long."""

    holder: str
    seconds: float


class Append(NamedTuple):
    """The arguments of `RunStore.append`."""

    run_id: int
    row: Row
    summary: Summary | None = None
    lease: NewLease | None = None
    also: Sequence[Callable[[], None]] = ()


class DueRun(NamedTuple):
    id: int
    author: int
    """The id of the account that wrote the run's plan."""
    seconds: float
    """How long it has been due."""


class RunStore(Protocol):
    def claim(self, plan_id: str, started_by: int, at: datetime, first: Row, lease: NewLease | None = None) -> int:
        """Creates the plan's one run with its first batch, and gives its id. Conflict if the plan ever had a run."""

    def append(
        self,
        run_id: int,
        row: Row,
        summary: Summary | None = None,
        lease: NewLease | None = None,
        also: Sequence[Callable[[], None]] = (),
    ) -> None:
        """Appends a batch and stores the summary, atomically. Conflict if that place in the log is taken.

        A summary that is not `running` ends the lease, and a run that had already stopped keeps its `stopped_at`.
        A `running` summary makes the run due at once, unless a worker holds it or `lease` says otherwise.
        With a summary, each of `also` is called in the same transaction, where it can write through the ORM.
        """

    def append_all(self, appends: Sequence[Append]) -> set[int]:
        """Appends to the logs of several runs in one commit, and gives the ids of the runs that it appended to.

        It leaves out a run whose append conflicts or whose log is locked, so that one run never holds up the others.
        """

    def read(self, run_id: int, after: int = 0) -> Iterator[Row]:
        """The batches that begin after the event `after`, in order."""

    def read_batch(self, run_id: int, seq: int) -> Row:
        """The batch that holds that event."""

    def lock_log(self, run_id: int) -> AbstractContextManager[object]:
        """A transaction during which nobody else appends, so that even a busy run can be aborted."""

    def as_default_connection(self) -> AbstractContextManager[object]:
        """Lends this store's connection to the ORM, so that a thread which calls tools opens none of its own."""

    def seal(self, run_id: int) -> str:
        """This installation's signature over the last hash of a stopped run's log."""

    def lease(self, run_id: int) -> Lease: ...

    def take(self, run_id: int, opening: Row, holder: str, seconds: float) -> None:
        """Takes a due run's lease and appends the batch `opening`, atomically. Conflict if someone else was first.

        The batch fills the next place in the log, so the previous holder's next append conflicts.
        """

    def flag_unreadable(self, run_id: int, at: datetime) -> None:
        """Marks a due run whose log can't be read as needing a person, until a worker takes it."""

    def renew(self, holders: Mapping[int, str], seconds: float) -> None:
        """Extends each run's lease, if its holder in `holders` (by run id) still has it."""

    def release(self, run_id: int, holder: str) -> None:
        """Makes the run due at once, if the lease is still that holder's."""

    def due(self, run_id: int | None = None) -> list[DueRun]:
        """Runs that wait for a worker or have lost theirs, the longest overdue first. `run_id` limits it to one."""

    def newest(self, run_ids: Collection[int]) -> dict[int, int]:
        """For each run, the `seq` at which its last batch begins."""
