"""Commits the batches of many runs in one transaction, so that they share a flush of the disk.

A *batch* is the events that one run commits together, and an `Append` is the request to store one. There is no
background thread: one of the calling threads becomes the *writer* of a whole group of batches.
"""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence

from plangate.common.limits import MIB
from plangate.runs.store.contract import Append

_MAX_GROUP_BATCHES = 64
_MAX_GROUP_CHARACTERS = 4 * MIB  # of the batches' text; the batch that crosses it still joins the group


class _Waiter:
    """A thread whose batch is queued. When woken, it either reads `is_committed` or must write the next group."""

    __slots__ = ("append", "followers", "is_committed", "woken")

    def __init__(self, append: Append) -> None:
        self.append, self.is_committed = append, False
        self.followers: list[_Waiter] | None = None
        """Set when this thread becomes a writer: the other waiters whose batches it must write too."""
        self.woken = threading.Lock()
        self.woken.acquire()


class GroupCommit:
    """A batch is written at once if a writer is free, and otherwise with all the others that queue meanwhile."""

    def __init__(self, write: Callable[[Sequence[Append]], Collection[int]], writers: int) -> None:
        """`write` stores a group and returns the ids of the runs committed. `writers` threads may call it at once."""
        self._write, self._idle_writers = write, writers
        self._lock = threading.Lock()
        self._waiting: deque[_Waiter] = deque()

    def append(self, append: Append) -> bool:
        """Returns True once the batch is durable. After False it may or may not be, and must be appended by itself."""
        with self._lock:
            if self._idle_writers:
                self._idle_writers, waiter = self._idle_writers - 1, None
            else:
                self._waiting.append(waiter := _Waiter(append))
        if not waiter:
            return self._write_group(append, ())
        waiter.woken.acquire()
        return waiter.is_committed if waiter.followers is None else self._write_group(append, waiter.followers)

    def _write_group(self, own: Append, followers: Sequence[_Waiter]) -> bool:
        committed: Collection[int] = ()
        try:
            committed = self._write([own, *[follower.append for follower in followers]])
            return own.run_id in committed
        finally:
            self._start_next_group()
            for follower in followers:
                follower.is_committed = follower.append.run_id in committed
                follower.woken.release()

    def _start_next_group(self) -> None:
        """Makes the longest waiter the writer of the next group."""
        group: dict[int, _Waiter] = {}
        size = 0
        with self._lock:
            while self._waiting and len(group) < _MAX_GROUP_BATCHES and size < _MAX_GROUP_CHARACTERS:
                # After a run changes hands, its old and new threads may each have a batch. They go in separate groups.
                if (append := self._waiting[0].append).run_id in group:
                    break
                group[append.run_id] = self._waiting.popleft()
                size += len(append.row.text)
            if not group:
                self._idle_writers += 1
                return
        leader, *followers = group.values()
        leader.followers = followers
        leader.woken.release()
