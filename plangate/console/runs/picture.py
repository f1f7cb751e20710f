"""A history as the page draws it: a state for each node, a bar for each call, and a line for each act."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from plangate.audit.outcome import stopped
from plangate.runs.core import events as ev
from plangate.runs.core.history import FrameRecord, History, Invoked, Moment

_MOST_MOMENTS = 40
_GRAVITY = ["", "waiting", "done", "skipped", "failed", "running", "unknown"]


class Look(NamedTuple):
    label: str
    tone: str
    icon: str


LOOKS = {
    "ok": Look("Done", "good", "check"),
    "failed": Look("Failed", "bad", "cross"),
    "skipped": Look("Skipped", "warn", "alert"),
    "running": Look("Running", "info", "entry"),
    "unknown": Look("Unknown", "warn", "invalid"),
    "retrying": Look("To be retried", "warn", "repeat"),
    "parked": Look("Arrived", "plain", "join"),
    "unfinished": Look("Unfinished", "warn", "clock"),
    "happened": Look("Happened", "good", "check"),
    "happened_after_all": Look("Did happen", "bad", "alert"),
    "doubled": Look("Possible double effect", "bad", "alert"),
    "did_not_happen": Look("Did not happen", "plain", "cross"),
}


def status_of(frame: FrameRecord, history: History) -> str:
    """A key of `LOOKS`."""
    if answer := not frame.settled and frame.attempts[-1].answer:
        return answer.verdict
    if frame.id in history.double_effects:
        return "doubled"
    # A list whose items have not all run is still open in a run that has stopped.
    return "unfinished" if frame.status == "running" and history.outcome != "running" else frame.status


def node_states(history: History) -> dict[str, str]:
    """A node with several frames shows the gravest of their states."""
    states: dict[str, str] = {}
    for frame in history.frames.values():
        state, node = _state(frame, history), frame.step.id
        if node not in states or _GRAVITY.index(state) > _GRAVITY.index(states[node]):
            states[node] = state
    return states


def _state(frame: FrameRecord, history: History) -> str:
    status = frame.status if frame.id in history.double_effects else status_of(frame, history)
    return "done" if status in ("ok", "happened") else status if status in _GRAVITY else "waiting"


class Bar(NamedTuple):
    call: Invoked
    look: Look
    left: str
    width: str
    duration: str


def timeline(calls: Sequence[Invoked], now: datetime) -> list[Bar]:
    """The bars share one scale, from the first of these calls to the last."""
    if not calls:
        return []
    begins = min(call.attempt.entered_at for call in calls)
    span = max(((call.attempt.ended_at or now) - begins).total_seconds() for call in calls) or 1
    bars = []
    for call in calls:
        left = min((call.attempt.entered_at - begins).total_seconds() / span, 0.985)
        width = 1 - left if call.seconds is None else max(call.seconds / span, 0.015)
        bars.append(Bar(call, LOOKS[call.status], f"{left:.2%}", f"{width:.2%}", duration(call.seconds)))
    return bars


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes:,} min {rest} s" if minutes else f"{seconds:.1f} s"


class Line(NamedTuple):
    moment: Moment
    who: str
    did: str
    words: str = ""
    """The person's own."""
    tone: str = ""


def story(history: History) -> list[Line | int]:
    """Of a very long one, the beginning and the end, with the number left out between them."""
    moments, half = history.moments, _MOST_MOMENTS // 2
    has_failed = history.is_over and bool(history.stop and history.stop.kind != "cancelled")
    line = partial(_line, has_failed=has_failed)
    if len(moments) <= _MOST_MOMENTS:
        return [*map(line, moments)]
    return [*map(line, moments[:half]), len(moments) - _MOST_MOMENTS, *map(line, moments[-half:])]


def _line(moment: Moment, has_failed: bool) -> Line:
    match event := moment.event:
        case ev.RunStarted():
            return Line(moment, event.by.name, "started it")
        case ev.AbortRequested(by=None):
            return Line(moment, "", "A restore put it on hold")
        case ev.AbortRequested(by=by, final=True) if by and has_failed:
            return Line(moment, by.name, "closed it", event.reason)
        case ev.AbortRequested(by=by) if by:
            return Line(moment, by.name, "cancelled it" if event.final else "asked it to stop")
        case ev.RunResumed():
            return Line(moment, event.by.name, "resumed it")
        case ev.CallResolved():
            return Line(
                moment, event.by.name, f"answered that `{event.node}` {event.verdict.replace('_', ' ')}", event.reason
            )
        case ev.RunInterrupted(kind="process_death"):
            return Line(moment, "", "Its worker was lost", tone="warn")
        case ev.RunInterrupted():
            standing = stopped(event)
            return Line(moment, "", standing.headline, tone=standing.tone)
    return Line(moment, "", "Completed", tone="good")
