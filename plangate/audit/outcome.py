"""A run's outcome in plain words: why it stopped, whether it can go on, and what to do next."""

from collections.abc import Iterable
from typing import NamedTuple

from plangate.common.errors import Refusal
from plangate.common.wording import counted, joined, listed
from plangate.review.undone import RunCounts, completion_notes, item_notes
from plangate.runs.core.conclusion import indeterminate_message
from plangate.runs.core.events import RunInterrupted
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.stops import FINAL_STOPS, StopKind


class RunSummary(NamedTuple):
    """What the top of a run's page says. `tone` picks its color."""

    tone: str
    icon: str
    headline: str
    cause: str
    advice: str
    can_resume: bool = False
    is_running: bool = False


_CLONE = "The clone needs its own approval, and can keep the results of what is already done."
_STOPS: dict[StopKind, tuple[str, str]] = {
    "turn_abort": ("Stopped on request", "It can go on from where it stopped, and repeats nothing that is done."),
    "indeterminate_call": (
        "Halted: a call may or may not have happened",
        "It can go on once an admin has looked in the other system, and answered here.",
    ),
    "tool_changed": (
        "Halted: a tool is no longer the approved one",
        "It can go on once an operator has restored the tool. To use the tool as it is now, clone the plan.",
    ),
    "artifact_unavailable": (
        "Halted: a stored file can't be read",
        "It can go on once an operator has restored the file, or its resolver.",
    ),
    "crash_loop": (
        "Halted: its workers keep dying",
        "It can go on once an operator has found the cause in the workers' logs, and removed it.",
    ),
    "node_failed": ("Failed", f"It can't go on. To finish the work, clone the plan and fix that step. {_CLONE}"),
    "budget_exhausted": (
        "Halted: it used all of its approved steps",
        f"It can't go on. To finish the work, clone the plan and raise `max_steps`. {_CLONE}",
    ),
    "join_unsatisfiable": (
        "Halted: a join waited for a route that never came",
        f"It can't go on. To finish the work, clone the plan and change the routes into that join. {_CLONE}",
    ),
    "cancelled": ("Cancelled", "It can't go on. What it had done stays done. To do the rest, clone the plan."),
}


def running(is_stopping: bool = False) -> RunSummary:
    if is_stopping:
        advice = "It starts nothing further, and stops once the calls in flight are recorded."
        return RunSummary("warn", "clock", "Stopping", "", advice, is_running=True)
    return RunSummary("info", "entry", "Running", "", "", is_running=True)


def waiting(for_a_person: bool) -> RunSummary:
    if for_a_person:
        return RunSummary("warn", "clock", "Waiting for a person", "", "", is_running=True)
    return RunSummary("info", "clock", "Waiting", "", "It goes on by itself, also after a restart.", is_running=True)


def completed(run: RunCounts) -> RunSummary:
    if not (notes := completion_notes(run)):
        return RunSummary("good", "check", "Completed", "", "Every step on its route succeeded.")
    advice = "The plan allowed for this, and went on."
    if run.skipped:
        advice += " Nobody knows whether a skipped call happened."
    if item_notes(run):
        advice += f" To finish those items, clone the plan. {_CLONE}"
    return _with_notes(RunSummary("warn", "alert" if item_notes(run) else "check", "Completed", "", advice), notes)


def with_items(summary: RunSummary, run: RunCounts) -> RunSummary:
    """Adds to the summary of a run that has not completed what its lists have left undone."""
    return _with_notes(summary, item_notes(run))


def _with_notes(summary: RunSummary, notes: list[str]) -> RunSummary:
    return summary._replace(headline=f"{summary.headline}, with {joined(notes)}") if notes else summary


def stopped(stop: RunInterrupted) -> RunSummary:
    """The summary of a stop. It leaves `can_resume` false, since deciding that needs the whole history."""
    headline, advice = _STOPS[stop.kind]
    if stop.kind in FINAL_STOPS:
        return RunSummary("plain" if stop.kind == "cancelled" else "bad", "cross", headline, stop.message, advice)
    return RunSummary("warn", "alert", headline, stop.message, advice)


def unreadable(refusal: Refusal | None) -> RunSummary:
    """The summary of a run whose log can't be read: by this process, or with no `refusal` by the workers."""
    cause = refusal.message if refusal else "A worker could not take it. The worker's log says why."
    return RunSummary("bad", "cross", "Can't be read", cause, refusal.fix if refusal else "")


def with_double_effects(summary: RunSummary, count: int, nodes: str = "") -> RunSummary:
    if not count:
        return summary
    cause = f"A late result shows that {nodes or 'a call'} did happen, after the run had gone on as if it had not."
    advice = "Look in the other system, and undo whatever was done twice."
    return summary._replace(
        tone="bad",
        icon="alert",
        headline=f"{summary.headline}, with {counted(count, 'possible double effect')}",
        cause=f"{cause} {summary.cause}".strip(),
        advice=advice if summary.tone == "good" or summary.is_running else f"{advice} {summary.advice}",
    )


def summary_of_run(history: History) -> RunSummary:
    doubled = history.double_effects.values()
    summary = completed(history) if history.outcome == "completed" else with_items(_summarize(history), history)
    return with_double_effects(summary, len(doubled), _steps_of(doubled))


def _steps_of(frames: Iterable[Frame]) -> str:
    return listed(sorted({frame.step.id for frame in frames}))


def _summarize(history: History) -> RunSummary:
    if not history.stop:
        if history.aborts or history.failure:
            return running(is_stopping=True)
        return waiting(for_a_person=bool(history.held)) if history.held or history.only_waits else running()
    summary, unanswered = stopped(history.stop), history.indeterminate()
    if history.is_over:
        doubt = f"Nobody knows whether {_steps_of(unanswered)} happened. " if unanswered else ""
        return summary._replace(cause=doubt + summary.cause)
    if unanswered:
        if history.stop.kind == "indeterminate_call":
            return summary._replace(cause=indeterminate_message(unanswered))
        return summary._replace(advice=_STOPS["indeterminate_call"][1])
    if history.stop.kind == "indeterminate_call":
        advice = "The answers take effect when the run is resumed."
        return RunSummary("info", "check", "Answered, and ready to go on", "", advice, can_resume=True)
    if any(abort.by is None for abort in history.aborts):
        summary = summary._replace(headline="Held after a restore")
    return summary._replace(can_resume=True)


def failed_or_skipped(history: History) -> list[FrameRecord]:
    """The frames that failed, were skipped, or may have had their effect twice.

    A failed item shows as the failure of its whole list.
    """
    return [
        frame
        for frame in history.frames.values()
        if frame.id in history.double_effects
        or frame.status == "skipped"
        or (frame.status == "failed" and frame.is_settled and frame.item is None)
    ]
