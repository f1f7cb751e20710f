"""A *frame*, which is one execution of a node, and the structures that hold a run's frames.

A frame is *entered* for each attempt, is *parked* while it waits, and *settles* once, with its value or its error.
A `for_each` node has one frame for its whole list, and one for each *item* in it. When nobody knows whether a call
happened, the call is *indeterminate*, and a person's statement of whether it did is an *answer*.
"""

import hashlib
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from plangate.common.jsontext import decode, same
from plangate.common.limits import MOST_FRAMES
from plangate.plans.core.document import Edge
from plangate.runs.core.events import AttemptEnded, CallResolved, Confirmation, ConfirmationVote, Error, HoldReason
from plangate.runs.core.payloads import Payload, ValueRef
from plangate.runs.core.program import Step
from plangate.runs.core.stops import MAX_FREE_RETRIES, MAX_UNKNOWN_ATTEMPTS
from plangate.runs.core.tables import EMPTY, Table

NEVER = datetime.min.replace(tzinfo=UTC)  # stands for "not yet", and is earlier than any real time


def route_key(parent_key: str, name: str) -> str:
    """The idempotency key of a frame, from its parent's key and its own `name`: a node id or an item number."""
    return hashlib.sha256(f"{parent_key}/{name}".encode()).hexdigest()[:32]


class Doubt(NamedTuple):
    """Records a write's first attempt that ended with nobody knowing whether it had its effect."""

    attempt: int  # its number, from 1
    entered_at: datetime
    seconds: float
    """How long the run waited for that attempt, or 0 if the worker died."""


@dataclass(slots=True)
class Hold:
    """A frame's wait for a person to confirm its calls, and the votes so far."""

    since: datetime
    until: datetime  # the deadline, after which the calls count as declined
    why: dict[HoldReason, list[int]]  # each reason, with the positions in `calls` that it is about
    calls: ValueRef  # a list of each call's arguments
    items: int | None  # the length of a `for_each` list
    votes: list[ConfirmationVote] = field(default_factory=list)

    @property
    def verdict(self) -> Confirmation | None:
        """None until a vote has decided. One decline decides, and only the deciding confirmation has `voters`."""
        last = self.votes[-1] if self.votes else None
        return last.verdict if last and (last.voters or last.verdict == "decline") else None

    @property
    def refusal(self) -> Error | None:
        """Once the wait is over: the error with which the frame fails, or None if its calls were confirmed."""
        if not self.verdict:
            return Error("declined", f"Nobody confirmed it by {self.until:%Y-%m-%d %H:%M} UTC.")
        last = self.votes[-1]
        words = f"{last.by.name} declined it" + (f": {last.comment}" if last.comment.strip() else ".")
        return Error("declined", words) if self.verdict == "decline" else None


class Polling(NamedTuple):
    """The progress of a call that is repeated until its `poll` condition holds."""

    began_at: datetime
    last_result: int = 0
    """The number of the latest attempt that returned, or 0."""


@dataclass(slots=True, eq=False)
class Route:
    """The edges from the plan's entry node to a frame, as a linked list that begins with the last edge."""

    edge: Edge
    before: "Route | None" = field(repr=False)


@dataclass(slots=True, eq=False)
class Frame:
    """One execution of a node: the node, the route that reached it, and how its attempts have gone so far."""

    id: int
    step: Step  # the node, compiled
    table: Table
    """The earlier results that its expressions can read, as a set of bits."""
    key: str
    """The idempotency key. It follows from the route, so unlike `id` it does not depend on timing."""
    route: Route | None = None
    """The edges that led here. None at the entry, and for an item."""
    loop: "Loop | None" = None
    """On the frame of a `for_each` item: the list that it belongs to. `item` is its index."""
    item: int | None = None
    position: int = 0
    """Its place in the order in which frames were entered or woken. It decides its successors' order in the queue."""

    attempt: int = 0  # the number of the latest attempt, or 0 before the first
    failures: int = 0
    """How many attempts failed and used up one of the node's `retries`."""
    free_retries: int = 0
    """How many attempts were rate-limited, and so did not count against `retries`."""
    unknowns: int = 0
    """How many attempts ended with nobody knowing whether the call happened."""
    entered_at: datetime = NEVER  # when the latest attempt began
    ended_at: datetime = NEVER
    ended: AttemptEnded | None = None
    """How the latest attempt ended, where that did not settle the frame."""
    doubt: Doubt | None = None
    """Set once a write may have happened, until a person says that it did not."""
    question: Error | None = None
    """A special reason why the call needs an answer, such as that its idempotency key may have expired."""
    answer: CallResolved | None = None
    """A person's latest answer. A new attempt clears it."""
    answers: int = 0
    """How many answers were given, which is also the number of the latest."""
    late: Payload | None = None
    """What an attempt returned after the run had stopped waiting for it."""

    until: datetime | None = None
    """While it is parked for a time or a person: when it is due to wake."""
    hold: Hold | None = None
    """Its wait for a person. It stays set afterwards, since a frame waits for a person only once."""
    polling: Polling | None = None
    polled: ValueRef | None = None
    """What the latest poll returned, until its condition has been evaluated."""

    @property
    def came_from(self) -> str:
        """The node whose edge led here."""
        return self.route.edge.source if self.route else ""

    @property
    def node_frame(self) -> "Frame":
        """For an item, the frame of its whole list. Any other frame gives itself."""
        return self.loop.frame if self.loop else self

    @property
    def is_list(self) -> bool:
        """Whether it is a `for_each` node's own frame, and not that of an item."""
        return bool(self.step.items and not self.loop)

    @property
    def call_key(self) -> str:
        """The idempotency key of the next attempt. Each poll has its own, or a service could replay an old result."""
        polls = self.polling and self.polling.last_result
        return route_key(self.key, f"poll {polls}") if polls else self.key

    @property
    def is_call(self) -> bool:
        """Whether entering it invokes a tool or a model. Of a `for_each` node, only the items' frames do."""
        return bool((self.step.tool or self.step.model) and (self.loop or not self.step.items))

    @property
    def answered_result(self) -> Payload | None:
        """The result that a person says the call returned. If it equals `late`, this is `late`, with its files."""
        if not self.answer or self.answer.verdict != "happened":
            return None
        is_late = self.late and same(decode(self.late.raw), decode(self.answer.value))
        return self.late if is_late else Payload(self.answer.value)

    @property
    def may_have_happened(self) -> bool:
        """Whether an earlier attempt at this write may have had its effect, so a later failure proves nothing."""
        return bool(self.doubt or self.late) and self.step.has_effect

    @property
    def cause(self) -> Error:
        """The error that explains why the frame is unsettled after its latest attempt."""
        assert self.ended
        return self.question or self.ended.error

    @property
    def is_indeterminate(self) -> bool:
        """Whether nobody knows if its tool call happened, and nobody has answered for it."""
        is_unknown = self.ended and (self.ended.status == "unknown" or self.question)
        return bool(self.step.tool and is_unknown and not self.answer)

    @property
    def needs_answer(self) -> bool:
        """Whether a person must say if its call happened, because it will be neither retried nor skipped."""
        policy = self.step.on_indeterminate
        gave_up = policy == "halt" or (policy == "retry" and self.unknowns >= MAX_UNKNOWN_ATTEMPTS)
        return self.is_indeterminate and (gave_up or bool(self.question))

    def has_free_retry(self, error: Error) -> bool:
        """Whether this failure is tried again without using one of the node's `retries`."""
        return error.sent_nothing or (error.code == "rate_limited" and self.free_retries < MAX_FREE_RETRIES)


@dataclass(slots=True, eq=False)
class Loop:
    """A `for_each` frame that waits for its items."""

    frame: Frame
    pending: int  # how many items are yet to settle
    results: dict[int, ValueRef] = field(default_factory=dict)  # by index, of the items that succeeded or were skipped
    errors: dict[int, ValueRef] = field(default_factory=dict)  # by index, of those that failed

    @property
    def status(self) -> Literal["ok", "failed"]:
        """The status with which the whole list's frame settles."""
        return "failed" if self.errors and not self.frame.step.continues_on_error else "ok"

    def item_frame(self, item: int, frame_id: int = 0) -> Frame:
        """The frame of one item. With no id, it serves only to evaluate that item's arguments."""
        whole = self.frame
        return Frame(frame_id, whole.step, whole.table, route_key(whole.key, f"#{item}"), loop=self, item=item)


@dataclass(slots=True)
class Barrier:
    """What has reached a join node so far: `arrived` has the source nodes, and `table` their results."""

    arrived: set[str] = field(default_factory=set)
    table: Table = EMPTY


class FrameQueue:
    """The frames that are not yet entered, breadth first: the rest of the current depth, then the next depth."""

    def __init__(self) -> None:
        self.current: deque[Frame] = deque()
        self._next: list[tuple[int, str, Frame]] = []  # each with its parent's `position` and its node id, to sort by

    def copy(self) -> "FrameQueue":
        copied = FrameQueue()
        copied.current, copied._next = self.current.copy(), self._next.copy()
        return copied

    def add(self, frame: Frame, parent_position: int) -> None:
        self._next.append((parent_position, frame.step.id, frame))

    @property
    def has_deeper(self) -> bool:
        return bool(self._next)

    def go_deeper(self) -> None:
        # By the parents' order of entry, and not of finishing, so that timing decides nothing.
        self._next.sort()
        self.current.extend([frame for _, _, frame in self._next])
        self._next.clear()

    def __iter__(self) -> Iterator[Frame]:
        yield from self.current
        yield from (frame for _, _, frame in sorted(self._next))


class Frontier:
    """The ids of the unsettled frames. Ids are consecutive, so they are kept as a few inclusive ranges."""

    def __init__(self) -> None:
        self.last_id = 0
        self._last_item_id = MOST_FRAMES  # the limit on a run's other frames, so item ids begin above theirs
        self._firsts: list[int] = []
        self._lasts: list[int] = []

    def new_id(self) -> int:
        self.last_id += 1
        return self._add(self.last_id)

    def new_item_id(self) -> int:
        """Items have their own range of ids, or they would leave gaps between the frames of the next depth."""
        self._last_item_id += 1
        return self._add(self._last_item_id)

    def _add(self, frame_id: int) -> int:
        at = bisect_right(self._firsts, frame_id)
        if at and self._lasts[at - 1] == frame_id - 1:
            self._lasts[at - 1] = frame_id
        else:
            self._firsts.insert(at, frame_id)
            self._lasts.insert(at, frame_id)
        return frame_id

    def remove(self, frame_id: int) -> None:
        at = bisect_right(self._firsts, frame_id) - 1
        first, last = self._firsts[at], self._lasts[at]
        if first == last:
            del self._firsts[at], self._lasts[at]
        elif frame_id == first:
            self._firsts[at] += 1
        else:
            self._lasts[at] = frame_id - 1
            if frame_id < last:
                self._firsts.insert(at + 1, frame_id + 1)
                self._lasts.insert(at + 1, last)

    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self._firsts, self._lasts, strict=True))
