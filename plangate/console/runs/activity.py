"""The list "Who did what" on a run's page."""

from functools import partial
from typing import NamedTuple, assert_never

from plangate.audit.outcome import completed, stopped
from plangate.console.templatetags.console import frame_name
from plangate.runs.core import events as ev
from plangate.runs.core.history import History, Milestone

_MOST_MILESTONES = 40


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
            did = f"answered that `{frame_name(history.frames[event.frame])}` {event.verdict.replace('_', ' ')}"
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
