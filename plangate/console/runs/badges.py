"""The words and colors for how a run's steps and calls stand: as badges, as marks in a table, and in the graph."""

from collections import Counter

from plangate.audit.run_calls import NotMade, RunCall
from plangate.console.plans.status import Badge
from plangate.console.times import short_time
from plangate.review.core.calls.rows import Mark
from plangate.review.core.calls.tables import DONE
from plangate.runs.core.history import CallOutcome, CallStatus, FrameRecord, FrameStatus, History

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

_CALL_MARKS: dict[FrameStatus | CallStatus | NotMade, Mark] = {
    **{status: badge.mark for status, badge in BADGES.items()},
    "ok": DONE,
    "happened": DONE,
    "reused": _RECORDED.mark._replace(is_notable=False),
    "declined": _DECLINED.mark,
    "not_attempted": Mark("Not attempted", "warn"),
    "to_come": Mark("Still to come", "plain", is_notable=False),
}
FAMILY_MARKS: dict[CallOutcome, Mark] = {
    "completed": DONE,
    "failed": _CALL_MARKS["failed"],
    "unknown": Mark("May have happened", "warn"),
    "running": Mark("In flight", "warn"),
    "did_not_happen": _CALL_MARKS["did_not_happen"],
}
"""For the calls of a plan's relatives."""

_SEVERITY = ["", "recorded", "waiting", "done", "unfinished", "skipped", "failed", "running", "unknown"]


def frame_badge(frame: FrameRecord, history: History) -> Badge:
    """A possible double effect is shown in place of the status, unless a newer answer awaits the resume."""
    has_new_answer = frame.attempts[-1].answer and not frame.is_settled
    if frame.id in history.double_effects and not has_new_answer:
        return _DOUBLE_EFFECT
    if frame.hold and frame.hold.refusal and frame.is_settled:
        return _DECLINED
    return _RECORDED if frame.reused_from else BADGES[frame.status]


def call_mark(call: RunCall, history: History) -> Mark:
    if call.frame and call.frame.id in history.double_effects:
        return _DOUBLE_EFFECT.mark
    if call.frame and call.was_invoked and call.status == "failed" and call.frame.outcome != "failed":
        return Mark("Failed, but may have happened", "bad")
    return _CALL_MARKS[call.status]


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
