"""The interface of a store of run logs and leases. tests/runs/conformance.py checks an implementation of it.

A log is a list of *batches*, each one `Row` of events that committed together. `seq` is an event's number in the log.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol

from plangate.runs.core.batches import Row


class Conflict(Exception):
    """Another writer made this change first, so nothing was written."""


class Summary(NamedTuple):
    """The columns of the `Run` model that copy its current state. That model explains each."""

    outcome: str = "running"
    stop_kind: str = ""
    stopped_at: datetime | None = None
    needs_person: bool = False
    handled_failures: int = 0
    skipped: int = 0
    failed_items: int = 0
    unattempted_items: int = 0
    double_effects: int = 0
    tools: str = ""
    seal: str = ""
    waits_until: datetime | None = None
    held_since: datetime | None = None
    held_until: datetime | None = None
    held_tools: str = ""


class Lease(NamedTuple):
    """A worker's right to drive a run. The run is due when nobody has that right, or it has run out."""

    holder: str
    """A new random name for each taking, so a worker that wakes from a pause can't renew its successor's lease."""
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
    """The account that wrote its plan."""
    seconds: float
    """How long it has been due."""


class RunStore(Protocol):
    def claim(self, plan_id: str, started_by: int, at: datetime, first: Row, lease: NewLease | None = None) -> int:
        """Creates the plan's one run with its first batch, and gives its id. Conflict if it ever had one."""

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
        One that is `running` makes the run due at once, unless a worker holds it or `lease` says otherwise.
        With a summary, each of `also` is called in the same transaction, where it can write through the ORM.
        """

    def append_all(self, appends: Sequence[Append]) -> set[int]:
        """Appends to the logs of several runs in one commit, and gives the ids of those for which that was done.

        It leaves out a run whose place is taken or whose log is locked, so that one run never holds up the others.
        """

    def read(self, run_id: int, after: int = 0) -> Iterator[Row]:
        """The batches that begin after the event `after`, in order."""

    def read_batch(self, run_id: int, seq: int) -> Row:
        """The batch that holds that event."""

    def lock_log(self, run_id: int) -> AbstractContextManager[object]:
        """A transaction during which nobody else appends, so that an abort gets in between a busy run's commits."""

    def as_default_connection(self) -> AbstractContextManager[object]:
        """Lets the ORM read through this store, so that a thread which makes calls opens no connection of its own."""

    def seal(self, run_id: int) -> str:
        """The install's signature over the end of a stopped run's log."""

    def lease(self, run_id: int) -> Lease: ...

    def take(self, run_id: int, opening: Row, holder: str, seconds: float) -> None:
        """Takes a due run's lease, and atomically appends `opening` to shut out its last holder. May raise Conflict."""

    def flag_unreadable(self, run_id: int, at: datetime) -> None:
        """Marks a due run as needing a person, until a worker takes it."""

    def renew(self, holders: Mapping[int, str], seconds: float) -> None:
        """Extends each run's lease, if the given holder still has it."""

    def release(self, run_id: int, holder: str) -> None:
        """Makes the run due at once, if the lease is still that holder's."""

    def due(self, run_id: int | None = None) -> list[DueRun]:
        """Runs that wait for a worker or have lost theirs, the longest overdue first. With an id, only that one."""

    def newest(self, run_ids: Collection[int]) -> dict[int, int]:
        """For each run, the `seq` at which its last batch begins."""
