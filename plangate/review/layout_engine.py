"""Lays out plans' graphs with Graphviz, in a child process, because Graphviz can hold the GIL for seconds."""

import logging
import sys
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock, Thread, Timer

import msgspec
from cachetools import LRUCache
from django.db import transaction

from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Froze, Record
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_at
from plangate.review.core.drawing import drawing_of
from plangate.review.core.layout import Layout, Shape, layered_layout

LARGE_GRAPH_NODES = 200
"""A smaller graph is laid out in a moment, and is worth waiting for even on a busy machine."""
PAGE_WAITS_SECONDS = {"small": 3.0, "large": 0.7}
"""By the graph's size, how long a page waits for Graphviz before it uses the simple `layered_layout`."""
TIMEOUT_SECONDS = 10.0  # for Graphviz to lay out one graph
IDLE_SECONDS = 120.0  # After this long with no work, the child process is ended.
MAX_NODES_PLUS_EDGES = 8_000
"""Graphviz would not finish a larger graph in time, so it is not asked."""
DELAY_SECONDS = 2.0
"""How long after a plan is frozen (submitted for review) its layout starts. A plan approved sooner needs none."""

log = logging.getLogger(__name__)


def _suits_graphviz(shape: Shape) -> bool:
    return 0 < len(shape.widths) + len(shape.links) <= MAX_NODES_PLUS_EDGES


class LayoutEngine:
    """Queues graphs for the child process, and caches their layouts.

    The cache's key is the `Shape`, only box widths and links, so the versions and clones of a plan share one layout.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._layouts: LRUCache[Shape, Future[Layout]] = LRUCache(32)
        self._queue: SimpleQueue[tuple[Shape, Future[Layout]]] = SimpleQueue()
        self._has_thread = False
        self._child: Popen[bytes] | None = None

    def begin(self, shape: Shape) -> Future[Layout]:
        """Starts on the layout in the background, unless it is cached or under way."""
        with self._lock:
            if shape not in self._layouts:
                self._layouts[shape] = Future()
                self._queue.put((shape, self._layouts[shape]))
                if not self._has_thread:
                    self._has_thread = True
                    Thread(target=self._serve_queue, name="layout", daemon=True).start()
            return self._layouts[shape]

    def layout(self, shape: Shape) -> Layout:
        """Graphviz's layout if it is ready soon enough for a page, and otherwise the simple layered one."""
        if not _suits_graphviz(shape):
            return layered_layout(shape)
        size = "small" if len(shape.widths) < LARGE_GRAPH_NODES else "large"
        try:
            return self.begin(shape).result(PAGE_WAITS_SECONDS[size])
        except TimeoutError:
            return layered_layout(shape)

    def _serve_queue(self) -> None:
        while True:
            try:
                shape, future = self._queue.get(timeout=IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._queue.empty():
                        self._end_child()
                        self._has_thread = False
                        return
            else:
                future.set_result(self._ask_child(shape) if _suits_graphviz(shape) else layered_layout(shape))

    def _ask_child(self, shape: Shape) -> Layout:
        try:
            if self._child is None:
                # -P: the server's working directory is not searched for modules.
                command = [sys.executable, "-P", "-m", "plangate.review.graphviz_process", str(TIMEOUT_SECONDS)]
                self._child = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)
            assert self._child.stdin
            assert self._child.stdout
            self._child.stdin.write(msgspec.json.encode(shape) + b"\n")
            self._child.stdin.flush()
            return msgspec.json.decode(self._child.stdout.readline(), type=Layout)
        except (OSError, msgspec.DecodeError):
            log.warning("Graphviz gave no layout for %d nodes in time; using a plain one", len(shape.widths))
            self._end_child()
            return layered_layout(shape)

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()


engine = LayoutEngine()
_timers: dict[str, Timer] = {}
"""By plan id, the timer that will begin its layout."""


def lay_out_when_frozen(plan: Plan, record: Record, **_: object) -> None:
    """Schedules a large plan's layout when the plan is frozen, so that it is ready before anyone opens the page.

    It receives each new record of a plan's log. Any later record cancels a layout that has not begun.
    """
    if timer := _timers.pop(plan.pk, None):
        timer.cancel()
    if isinstance(record, Froze):
        # Reading a large plan is slow, so do it after the commit has released the write lock.
        transaction.on_commit(lambda: _schedule_layout(frozen_at(record.digest)), robust=True)


def _schedule_layout(frozen: Frozen) -> None:
    if len(frozen.document.nodes) >= LARGE_GRAPH_NODES:
        timer = _timers[frozen.plan] = Timer(DELAY_SECONDS, _begin_layout, [frozen])
        timer.daemon = True
        timer.start()


def _begin_layout(frozen: Frozen) -> None:
    _timers.pop(frozen.plan, None)
    engine.begin(drawing_of(frozen).shape)
