"""The calls that wait for the reader's confirmation, for their inbox."""

from datetime import datetime
from itertools import islice
from typing import NamedTuple

from django.db.models import QuerySet

from plangate.accounts.models import Account
from plangate.console.plans.status import Badge
from plangate.console.runs.waits import held_in_a_line
from plangate.plans.models import Plan
from plangate.review import confirmations
from plangate.runs.core.events import HoldReason
from plangate.runs.models import Run
from plangate.runs.selectors import history_of

_MOST_SHOWN = 20
_BADGES: dict[HoldReason, Badge] = {
    "repeat": Badge("May be a repeat", "bad", "repeat"),
    "changed": Badge("Not as shown", "warn", "alert"),
    "confirm": Badge("To confirm", "info", "clock"),
}


class HeldCall(NamedTuple):
    plan: Plan
    frame: int
    line: str
    until: datetime
    badge: Badge


class Held(NamedTuple):
    shown: list[HeldCall]
    has_more: bool


def held_for(reader: Account, among: QuerySet[Plan]) -> Held:
    """The calls that have waited longest for this reader, in the runs of the plans in `among`."""
    held = ((run, frame) for run, frames in confirmations.awaiting(reader, among) for frame in frames)
    first = list(islice(held, _MOST_SHOWN + 1))
    return Held([_held_call(run, frame) for run, frame in first[:_MOST_SHOWN]], len(first) > _MOST_SHOWN)


def _held_call(run: Run, frame_id: int) -> HeldCall:
    with history_of(run) as history:
        frame = history.frames[frame_id]
        assert frame.hold
        badge = next(badge for reason, badge in _BADGES.items() if reason in frame.hold.why)
        return HeldCall(run.plan, frame_id, held_in_a_line(history, frame), frame.hold.until, badge)
