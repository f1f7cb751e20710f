"""Bounds the runs and the calls of one worker, and shares them fairly between the authors of plans.

A *slot* is the right to have one run or one call in progress. An `author` is the id of the account that wrote a plan.
A *waiter* waits for a slot. It is a run, named by its id, or a call outside any run, named by a negative id.
A call is *overdue* if it has timed out and still runs.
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
    """A fixed number of slots, counted by author. It is not thread-safe, so the caller locks."""

    def __init__(self, size: int, name: str = "") -> None:
        self.size, self.name, self._free = size, name, size
        self.held: Counter[int] = Counter()  # how many slots each author has
        self._last_turn: dict[int, int] = {}
        self._turn_numbers = count(1)

    def has_room(self, author: int) -> bool:
        """Whether this author may take a slot.

        A call can't be interrupted, so the last tenth of the slots is kept for authors who hold fewer than are free.
        """
        return self._free > self.size // 10 or self._free > self.held[author]

    def rank(self, author: int) -> tuple[int, int]:
        """A sort key for who is served next: the author with the fewest slots, then the one served longest ago."""
        return self.held[author], self._last_turn.get(author, 0)

    def take(self, author: int) -> None:
        self._free -= 1
        self.held[author] += 1
        self._last_turn[author] = next(self._turn_numbers)

    def release(self, author: int) -> None:
        self._free += 1
        self.held[author] -= 1


class _QueueKey(NamedTuple):
    """Identifies the queue of one author's waiters for one tool."""

    author: int
    tool: str


class CallSlots:
    """Limits concurrent calls, in all (`calls`) and by glob of tool names (`calls_by_tool`). It also keeps metrics.

    A run's call gets its slot before its start is logged, so while it waits, its timeout has not begun and it has
    certainly not happened. A call keeps its slot until its thread returns, even long after its timeout.
    """

    def __init__(self, calls: int, calls_by_tool: Mapping[str, int]) -> None:
        every_call = Slots(calls, "calls")
        by_pattern = {pattern: Slots(size, f'calls_by_tool."{pattern}"') for pattern, size in calls_by_tool.items()}

        @cache
        def limits_of(tool: str) -> list[Slots]:
            return [*(slots for pattern, slots in by_pattern.items() if fnmatchcase(tool, pattern)), every_call]

        self._limits_of = limits_of
        self._lock = threading.Lock()
        self._waiting: dict[_QueueKey, dict[int, Callable[[str], None]]] = {}  # each `on_grant`, by waiter id
        self._in_flight: Counter[str] = Counter()
        self._overdue: Counter[str] = Counter()
        self._times: dict[str, CallTimes] = {}

    def acquire(self, author: int, tool: str, waiter_id: int, on_grant: Callable[[str], None]) -> bool:
        """Takes a slot, or else queues the waiter and returns False. `on_grant(tool)` is called once it has a slot."""
        with self._lock:
            if self._blocking_limit(author, tool):
                self._waiting.setdefault(_QueueKey(author, tool), {})[waiter_id] = on_grant
                return False
            self._take(author, tool)
            return True

    def release(self, author: int, tool: str, seconds: float | None = None, *, was_overdue: bool = False) -> None:
        """Frees a slot, and passes it on to whoever is next. `seconds` is how long the call took, if made."""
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
        """A worker's status report, with only the fields about calls filled in."""
        overdue: Counter[Slots] = Counter()
        with self._lock:
            times = {tool: times.copy() for tool, times in self._times.items()}
            report = Report(dict(self._in_flight), dict(+self._overdue), times)
            for queue, waiters in self._waiting.items():
                if limit := self._blocking_limit(*queue):
                    setting = f"`[limits] {limit.name}`, which is {limit.size:,}"
                    why = f"A call of `{queue.tool}` waits its turn under {setting}. That call has not been sent."
                    report.waiting_to_call.setdefault(why, []).extend(waiters)
        for tool, calls in report.calls_overdue.items():
            overdue.update(dict.fromkeys(self._limits_of(tool), calls))
        report.is_clogged = any(calls * 10 >= slots.size for slots, calls in overdue.items())
        return report

    def _blocking_limit(self, author: int, tool: str) -> Slots | None:
        for slots in self._limits_of(tool):
            if not slots.has_room(author):
                return slots
        return None

    def _take(self, author: int, tool: str) -> None:
        for slots in self._limits_of(tool):
            slots.take(author)
        self._in_flight[tool] += 1

    def _grant_to_waiters(self, freed_tool: str) -> list[tuple[Callable[[str], None], str]]:
        """Takes slots for all waiters that now fit, so no newcomer overtakes them. Returns each `on_grant` and tool."""
        grants = []
        for slots in self._limits_of(freed_tool):
            while ready := [
                queue
                for queue in self._waiting
                if slots in self._limits_of(queue.tool) and not self._blocking_limit(*queue)
            ]:
                queue = min(ready, key=lambda queue: slots.rank(queue.author))
                waiter_id, on_grant = next(iter(self._waiting[queue].items()))
                self._dequeue(queue, waiter_id)
                self._take(*queue)
                grants.append((on_grant, queue.tool))
        return grants

    def _dequeue(self, queue: _QueueKey, waiter_id: int) -> None:
        """Removes the waiter, and moves its queue to the back so that one author's tools take turns."""
        waiters = self._waiting.pop(queue)
        waiters.pop(waiter_id, None)
        if waiters:
            self._waiting[queue] = waiters
