"""Waits for a single call's answer, with no thread and no database connection."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from plangate.calls.answers import Answer, answer_for, mark_delivered
from plangate.calls.core.standing import NOT_DELIVERED
from plangate.calls.lookups import start_lookup
from plangate.calls.models import SingleCall
from plangate.calls.placing import PendingLookup
from plangate.calls.watching import watching
from plangate.common.errors import Refusal

Reply = TypeVar("Reply")
Result = TypeVar("Result")

MOST_WAIT_SECONDS = 300
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_LOOKUPS_PER_CALLER = 100
"""Each takes threads while it is under way. A caller's further ones wait their turn."""
_lookups_of: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()


class InThread(Protocol):
    """Calls a function that may use the database."""

    def __call__(self, function: Callable[..., Result], *args: Any) -> Awaitable[Result]: ...


@dataclass(eq=False)
class Waiter(Generic[Reply]):
    """One request that waits for a call."""

    reply_with: Callable[[Answer], Reply]
    """Makes what is sent. An answer counts as delivered only once this has worked."""
    seconds: float
    seconds_for_a_person: float
    """The limit while it is a person that the call waits for."""
    latest: Answer | None = None
    _has_left: bool = False
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    def leave(self) -> None:
        """Says that nobody listens any more. The wait ends, and the answer is kept for the next request."""
        self._has_left = True
        self._changed.set()

    async def reply(self, placed: SingleCall | PendingLookup, in_thread: InThread) -> Reply:
        if isinstance(placed, PendingLookup):
            async with _lookups_of.setdefault(placed.caller.pk, asyncio.Semaphore(_LOOKUPS_PER_CALLER)):
                answer = await asyncio.wrap_future(start_lookup(placed))
            has_files = answer.standing.result and answer.standing.result.handles
            return await in_thread(self.reply_with, answer) if has_files else self.reply_with(answer)
        clock = asyncio.get_running_loop().time
        began, pause = clock(), _FIRST_PAUSE_SECONDS
        with watching(placed.plan_id, self._changed):
            while True:
                self._changed.clear()
                if (reply := await in_thread(self.reply_now, placed, clock() - began)) is not None:
                    return reply
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(pause, began + self._most_seconds() - clock())):
                        await self._changed.wait()
                pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    def reply_now(self, call: SingleCall, waited: float = 0) -> Reply | None:
        """None while it is worth waiting longer. It uses the database."""
        try:
            self.latest = answer = answer_for(call.plan_id)
        except Refusal as refusal:
            if refusal.code == "erased":  # That is all that its caller will ever be told.
                self._deliver(call)
            raise
        if self._has_left:
            return self.reply_with(Answer(NOT_DELIVERED, None, answer.plan, answer.path))
        if answer.standing.status == "pending" and waited < self._most_seconds():
            return None
        reply = self.reply_with(answer)
        if answer.standing.is_final:
            self._deliver(call)
        return reply

    def _most_seconds(self) -> float:
        return self.seconds if self.latest and self.latest.standing.is_under_way else self.seconds_for_a_person

    def _deliver(self, call: SingleCall) -> None:
        if not (self._has_left or call.delivered_at):
            mark_delivered(call.plan_id)
