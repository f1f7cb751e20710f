"""What a running run waits for, and until when: a time, a poll's next check, or a person."""

from datetime import datetime, timedelta
from typing import NamedTuple

from plangate.common.jsontext import Json, decode
from plangate.review.core.calls.rows import CallRow
from plangate.review.core.calls.tables import CallTable
from plangate.review.held import held_calls
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import FrameRecord, History

_MOST_SHOWN = 6


class Wait(NamedTuple):
    frame: FrameRecord
    until: datetime | None
    held: str = ""
    """For a person: the calls, in a line."""
    gives_up_at: datetime | None = None
    """For a poll."""
    last_result: Json = None


class Waits(NamedTuple):
    shown: list[Wait]
    more: int


def waits_of(history: History) -> Waits:
    """Those for a person, and then those that end soonest."""
    frames = sorted(history.waiting(), key=lambda frame: (frame.id not in history.held, frame.until))
    return Waits([_wait(history, frame) for frame in frames[:_MOST_SHOWN]], len(frames[_MOST_SHOWN:]))


def _wait(history: History, frame: Frame) -> Wait:
    wait = Wait(history.frames[frame.id], frame.until)
    if frame.id in history.held:
        return wait._replace(held=held_in_a_line(history, wait.frame))
    if not (frame.polling and (poll := frame.step.poll)):
        return wait
    result = wait.frame.calls[-1].result
    return wait._replace(
        gives_up_at=frame.polling.began_at + timedelta(seconds=poll.max_seconds),
        last_result=decode(result.raw) if result and not result.spilled else None,
    )


def held_in_a_line(history: History, frame: FrameRecord) -> str:
    """Such as "Refund $489.00 on order 1024", or "37 refunds, $1,110.20 in all"."""
    assert frame.hold
    rows = [CallRow(frame.step.callee, args) for args in held_calls(history, frame.hold) or []]
    return CallTable(rows, history.program.frozen.facts).headline if rows else f"Call {frame.step.callee}"
