"""Turns a run's history into what its pages show: badges, node states, activity, values and files."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, assert_never

from plangate.audit.outcome import completed, stopped
from plangate.common.jsontext import Json, decode
from plangate.console.plans.status import Badge, short_time
from plangate.console.views import version_of
from plangate.plans.core.amounts import sentence_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core import events as ev
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.handles import Handle
from plangate.runs.core.history import CallStatus, FrameRecord, FrameStatus, History, Milestone
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.payloads import Payload

_MOST_MILESTONES = 40
_SEVERITY = ["", "recorded", "waiting", "done", "skipped", "failed", "running", "unknown"]


BADGES: dict[FrameStatus | CallStatus, Badge] = {
    "ok": Badge("Done", "good", "check"),
    "failed": Badge("Failed", "bad", "cross"),
    "skipped": Badge("Skipped", "warn", "alert"),
    "running": Badge("Running", "info", "entry"),
    "unknown": Badge("Unknown", "warn", "invalid"),
    "retrying": Badge("To be retried", "warn", "repeat"),
    "parked": Badge("Arrived", "plain", "join"),
    "waiting": Badge("Waiting", "info", "clock"),
    "not_yet": Badge("Not yet", "plain", "clock"),
    "unfinished": Badge("Unfinished", "warn", "clock"),
    "happened": Badge("Happened", "good", "check"),
    "happened_after_all": Badge("Did happen", "bad", "alert"),
    "did_not_happen": Badge("Did not happen", "plain", "cross"),
}
_DOUBLE_EFFECT = Badge("Possible double effect", "bad", "alert")
_DECLINED = Badge("Declined", "bad", "cross")
_RECORDED = Badge("Recorded earlier", "plain", "repeat")


def frame_badge(frame: FrameRecord, history: History) -> Badge:
    """A possible double effect is shown in place of the status, unless a newer answer awaits the resume."""
    has_new_answer = frame.attempts[-1].answer and not frame.is_settled
    if frame.id in history.double_effects and not has_new_answer:
        return _DOUBLE_EFFECT
    if frame.hold and frame.hold.refusal and frame.is_settled:
        return _DECLINED
    return _RECORDED if frame.reused_from else BADGES[frame.status]


def node_states(history: History) -> dict[str, str]:
    """Each node's state, for the graph. A node with several frames shows the most severe."""
    states: dict[str, str] = {}
    for frame in history.frames.values():
        state, node = "recorded" if frame.reused_from else _state(frame.status), frame.step.id
        if node not in states or _SEVERITY.index(state) > _SEVERITY.index(states[node]):
            states[node] = state
    items = [frame for frame in history.frames.values() if frame.item is not None]
    for node, count in Counter(frame.step.id for frame in items if frame.status == "failed").items():
        if states[node] == "failed":
            states[node] = f"{count:,} failed"
    for waiting in sorted(history.waiting(), key=lambda frame: frame.id in history.held):
        if waiting.until:
            what = "for a person" if waiting.id in history.held else f"until {short_time(waiting.until)}"
            states[waiting.step.id] = f"waiting {what}"
    return states


def _state(status: FrameStatus) -> str:
    return "done" if status in ("ok", "happened") else status if status in _SEVERITY else "waiting"


def sentence_for(frame: FrameRecord, history: History) -> str | None:
    """A frame's call in its tool's words, if it has any."""
    tool = frame.step.tool
    args = arguments_of(Evaluator(history, ARTIFACT_STORE), frame) if tool and tool.says else None
    return sentence_of(tool, args) if tool and args is not None else None


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes:,} min {rest} s" if minutes else f"{seconds:.1f} s"


class Line(NamedTuple):
    """One line under "Who did what"."""

    milestone: Milestone
    who: str
    did: str
    comment: str = ""
    """The reason that the person typed."""
    tone: str = ""


def activity(history: History) -> list[Line | int]:
    """Who did what to the run. A long list is cut to its two ends, with the number left out between them."""
    milestones, half = history.milestones, _MOST_MILESTONES // 2
    line = partial(_line, history)
    if len(milestones) <= _MOST_MILESTONES:
        return [*map(line, milestones)]
    return [*map(line, milestones[:half]), len(milestones) - _MOST_MILESTONES, *map(line, milestones[-half:])]


def _line(history: History, milestone: Milestone) -> Line:
    has_failed = history.is_over and bool(history.stop and history.stop.kind != "cancelled")
    match event := milestone.event:
        case ev.RunStarted():
            return Line(milestone, event.by.name, "started it")
        case ev.AbortRequested():
            if not event.by and event.final:
                return Line(milestone, "", "The end of its routine cancelled it")
            if not event.by:
                return Line(milestone, "", "A restore put it on hold")
            if event.final and has_failed:
                return Line(milestone, event.by.name, "closed it", event.reason)
            return Line(milestone, event.by.name, "cancelled it" if event.final else "asked it to stop")
        case ev.RunResumed():
            return Line(milestone, event.by.name, "resumed it")
        case ev.CallResolved():
            did = f"answered that `{event.node}` {event.verdict.replace('_', ' ')}"
            return Line(milestone, event.by.name, did, event.reason)
        case ev.ConfirmationVote():
            did = "declined" if event.verdict == "decline" else "confirmed" if event.voters else "voted to confirm"
            return Line(
                milestone, event.by.name, f"{did} `{event.node}`", event.comment, "bad" if did == "declined" else "good"
            )
        case ev.RunInterrupted(kind="process_death"):
            return Line(milestone, "", "Its worker was lost", tone="warn")
        case ev.RunInterrupted():
            summary = stopped(event)
            return Line(milestone, "", summary.headline, tone=summary.tone)
        case ev.RunCompleted():
            return Line(milestone, "", "Completed", tone=completed(history).tone)
        case _:
            assert_never(event)


class File(NamedTuple):
    key: str
    """The file's name in its download address. It is a hash, so a request never names a storage location."""
    handle: Handle


class DisplayValue(NamedTuple):
    """A recorded value, decoded, with the files that it refers to."""

    value: Json
    spill: File | None
    """Set in place of the value, where that was too large for the log."""
    files: list[File]

    @property
    def is_one_file(self) -> bool:
        return [file.handle.as_value() for file in self.files] == [self.value]


def file_of(handle: Handle) -> File:
    return File(version_of(handle), handle)


def display_value(payload: Payload | None) -> DisplayValue | None:
    if not payload:
        return None
    spill, files = payload.spill, [file_of(handle) for handle in payload.artifacts]
    return DisplayValue(None, file_of(spill), files) if spill else DisplayValue(decode(payload.raw), None, files)


def files_of(frame: FrameRecord) -> Iterator[File]:
    """The files that Plangate stored for this frame. A value that only looks like a handle is not one."""
    recorded = [frame.result, *(payload for each in frame.attempts for payload in (each.args, each.late_result))]
    for payload in filter(None, recorded):
        yield from map(file_of, filter(None, (payload.spill, *payload.artifacts)))
