"""Bounds the runs and the calls of one worker, and shares them fairly between the authors of plans.

A *slot* is one place for a run or a call. A *waiter* is a run, by its id, or a call outside a run, by a negative id.
"""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from itertools import count
from typing import NamedTuple

from plangate.runs.presence import CallTimes, Report


class Slots:
    """A fixed number of slots, counted by author. Its owner does the locking."""

    def __init__(self, size: int, name: str = "") -> None:
        self.size, self.name, self._free = size, name, size
        self.held: Counter[int] = Counter()
        self._served_at: dict[int, int] = {}
        self._clock = count(1)

    def has_room(self, author: int) -> bool:
        """A call can't be interrupted, so the last tenth is kept for authors who hold fewer slots than are free."""
        return self._free > self.size // 10 or self._free > self.held[author]

    def rank(self, author: int) -> tuple[int, int]:
        """The lowest goes first: whoever holds the fewest, and of those, whoever was served longest ago."""
        return self.held[author], self._served_at.get(author, 0)

    def take(self, author: int) -> None:
        self._free -= 1
        self.held[author] += 1
        self._served_at[author] = next(self._clock)

    def release(self, author: int) -> None:
        self._free += 1
        self.held[author] -= 1


class _Queue(NamedTuple):
    """Names the queue of one author's waiters for one tool."""

    author: int
    tool: str


class CallSlots:
    """Enforces `[limits] calls` and `calls_by_tool`, and counts calls for the metrics.

    A call gets its slot before its start is logged, so one that waits has no timeout and has certainly not happened. It
    keeps the slot until its thread returns, however long after its timeout that is.
    """

    def __init__(self, calls: int, calls_by_tool: Mapping[str, int]) -> None:
        every_call = Slots(calls, "calls")
        by_pattern = {pattern: Slots(size, f'calls_by_tool."{pattern}"') for pattern, size in calls_by_tool.items()}

        @cache
        def limits_of(tool: str) -> list[Slots]:
            return [*(slots for pattern, slots in by_pattern.items() if fnmatchcase(tool, pattern)), every_call]

        self._limits_of = limits_of
        self._lock = threading.Lock()
        self._waiting: dict[_Queue, dict[int, Callable[[str], None]]] = {}
        self._in_flight: Counter[str] = Counter()
        self._overdue: Counter[str] = Counter()
        self._times: dict[str, CallTimes] = {}

    def acquire(self, author: int, tool: str, waiter_id: int, on_grant: Callable[[str], None]) -> bool:
        """Takes a slot. With none to be had, the waiter is queued, and `on_grant` is later handed one."""
        with self._lock:
            if self._full_limit(author, tool):
                self._waiting.setdefault(_Queue(author, tool), {})[waiter_id] = on_grant
                return False
            self._take(author, tool)
            return True

    def release(self, author: int, tool: str, seconds: float | None = None, *, was_overdue: bool = False) -> None:
        """Frees a slot, and passes it on to whoever is next. `seconds` is the call's time, if it was made."""
        with self._lock:
            for slots in self._limits_of(tool):
                slots.release(author)
            self._in_flight[tool] -= 1
            if was_overdue:
                self._overdue[tool] -= 1
            if seconds is not None:
                (self._times.get(tool) or self._times.setdefault(tool, CallTimes())).add(seconds)
            grants = self._grant_to_waiters(tool) if self._waiting else ()
        for on_grant, granted in grants:
            on_grant(granted)

    def stop_waiting(self, waiter_id: int) -> None:
        with self._lock:
            for queue in list(self._waiting):
                self._dequeue(queue, waiter_id)

    def mark_overdue(self, tool: str) -> None:
        """Notes that a call has timed out and still runs."""
        with self._lock:
            self._overdue[tool] += 1

    def report(self) -> Report:
        """The part of a worker's report that is about calls."""
        overdue: Counter[Slots] = Counter()
        with self._lock:
            times = {tool: times.copy() for tool, times in self._times.items()}
            report = Report(dict(self._in_flight), dict(+self._overdue), times)
            for queue, runs in self._waiting.items():
                if full := self._full_limit(*queue):
                    why = (
                        f"A call of `{queue.tool}` waits its turn under `[limits] {full.name}`, which is {full.size:,}"
                    )
                    report.waiting_to_call.setdefault(f"{why}. That call has not been sent.", []).extend(runs)
        for tool, calls in report.calls_overdue.items():
            overdue.update(dict.fromkeys(self._limits_of(tool), calls))
        report.is_clogged = any(calls * 10 >= slots.size for slots, calls in overdue.items())
        return report

    def _full_limit(self, author: int, tool: str) -> Slots | None:
        for slots in self._limits_of(tool):
            if not slots.has_room(author):
                return slots
        return None

    def _take(self, author: int, tool: str) -> None:
        for slots in self._limits_of(tool):
            slots.take(author)
        self._in_flight[tool] += 1

    def _grant_to_waiters(self, freed: str) -> list[tuple[Callable[[str], None], str]]:
        """Serves every queue that now has room, so that a newcomer who finds a free slot overtakes nobody."""
        grants = []
        for slots in self._limits_of(freed):
            while ready := [
                queue
                for queue in self._waiting
                if slots in self._limits_of(queue.tool) and not self._full_limit(*queue)
            ]:
                queue = min(ready, key=lambda queue: slots.rank(queue.author))
                waiter_id, on_grant = next(iter(self._waiting[queue].items()))
                self._dequeue(queue, waiter_id)
                self._take(*queue)
                grants.append((on_grant, queue.tool))
        return grants

    def _dequeue(self, queue: _Queue, waiter_id: int) -> None:
        """Also moves the queue to the back, so that one author's tools take turns."""
        runs = self._waiting.pop(queue)
        runs.pop(waiter_id, None)
        if runs:
            self._waiting[queue] = runs
