"""Commits the batches of many runs in one transaction, so that they share a flush of the disk."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence

from plangate.common.limits import MIB
from plangate.runs.store.contract import Append

_MOST_BATCHES = 64
_MOST_CHARACTERS = 4 * MIB


class _Waiter:
    """A thread whose batch waits for a writer. When it is woken, it either has its answer or writes the next group."""

    __slots__ = ("append", "group", "is_committed", "woken")

    def __init__(self, append: Append) -> None:
        self.append, self.is_committed = append, False
        self.group: list[_Waiter] = []
        self.woken = threading.Lock()
        self.woken.acquire()


class GroupCommit:
    """No batch waits for company. One that finds the writers busy goes with all the others that came meanwhile."""

    def __init__(self, write: Callable[[Sequence[Append]], Collection[int]], writers: int) -> None:
        """`write` commits what it can of a group, and gives the ids of those runs."""
        self._write, self._idle_writers = write, writers
        self._lock = threading.Lock()
        self._waiting: deque[_Waiter] = deque()

    def append(self, append: Append) -> bool:
        """Returns True once the batch is durable. After False it may or may not be, and must be appended by itself."""
        me = _Waiter(append)
        with self._lock:
            if self._idle_writers:
                self._idle_writers, me.group = self._idle_writers - 1, [me]
            else:
                self._waiting.append(me)
        if not me.group:
            me.woken.acquire()
        if me.group:
            self._lead(me.group)
            me.group = []
        return me.is_committed

    def _lead(self, group: list[_Waiter]) -> None:
        committed: Collection[int] = ()
        try:
            committed = self._write([waiter.append for waiter in group])
        finally:
            self._pass_on()
            for waiter in group:
                waiter.is_committed = waiter.append.run_id in committed
                if not waiter.group:
                    waiter.woken.release()

    def _pass_on(self) -> None:
        """Makes the longest waiter the writer of the next group."""
        group: dict[int, _Waiter] = {}
        size = 0
        with self._lock:
            while self._waiting and len(group) < _MOST_BATCHES and size < _MOST_CHARACTERS:
                # A driver that was taken over can have a batch for the same run as its successor.
                if (append := self._waiting[0].append).run_id in group:
                    break
                group[append.run_id] = self._waiting.popleft()
                size += len(append.row.text)
            if not group:
                self._idle_writers += 1
                return
        leader = next(iter(group.values()))
        leader.group = list(group.values())
        leader.woken.release()
