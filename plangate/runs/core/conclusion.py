"""Decides whether a run may start (*enter*) more frames and, once no call is in flight, whether and how it ends.

A frame is one execution of a node, or of one item of a `for_each` node's list. The run's state keeps a frame in
`stalled` between attempts, in `parked` while it waits for a time or a person, and in `loops` while it waits for its
items. An item's frame has `loop` set. A `polling` frame repeats its call until a condition holds. `barriers` are the
join nodes that some of their incoming branches have reached, but not all.
"""

from plangate.common.jsontext import decode
from plangate.common.wording import listed
from plangate.runs.core.events import AbortRequested, RunCompleted, RunInterrupted
from plangate.runs.core.frames import Frame
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

_MAX_JOINS_NAMED = 10


def may_enter(state: RunState) -> bool:
    """False once something has happened that stops the run, though calls may still be in flight."""
    return not (
        state.failure
        or state.aborts
        or state.is_crash_looping
        or (state.stalled and any(frame.needs_answer for frame in state.stalled.values()))
    )


def is_past_budget(state: RunState, frame: Frame) -> bool:
    """Whether entering this frame would go past `max_steps`, counting the frames under way. Items are free."""
    steps_left = state.program.limits.max_steps - state.steps - len(state.loops) - state.parked_steps
    if steps_left > len(state.in_flight) + len(state.stalled) or frame.loop or state.is_early_at_join(frame):
        return False
    return steps_left <= sum(not other.loop for other in (*state.in_flight.values(), *state.stalled.values()))


def may_wake(state: RunState, frame: Frame) -> bool:
    """Whether a parked frame whose wait is over may go on now, ahead of the queued ones."""
    queued = state.next_frame()
    if not state.has_room(frame):
        return False
    if frame.is_list:
        return not (queued and queued.loop)  # One list's items are all entered before another's.
    if not frame.polling:
        return True
    # Polls come last. Otherwise a few slow polls could fill `max_parallel` and starve every other frame.
    if queued:
        return not state.has_room(queued)
    return not (state.queue.has_deeper and all(other.polling for other in state.in_flight.values()))


def conclusion(state: RunState, blocker: RunBlocked | None = None) -> RunCompleted | RunInterrupted | None:
    """The event that completes or interrupts the run, or None while it can go on. The first reason that applies wins.

    `blocker` is an outside obstacle to the next frame, such as a tool that has changed.
    """
    queued = state.next_frame()
    has_no_frames = not (queued or state.stalled or state.loops or state.parked)
    if has_no_frames and not (state.failure or state.barriers):
        return RunCompleted()
    if cancel := next((abort for abort in state.aborts if abort.final), None):
        return RunInterrupted("cancelled", _abort_message(cancel))
    if state.failure:
        return RunInterrupted("node_failed", _failure_message(state))
    if has_no_frames:
        return RunInterrupted("join_unsatisfiable", _unsatisfied_joins_message(state))
    # Calls that wait to be tried again were within the budget, so they get their turn first.
    is_retrying = state.stalled and may_enter(state) and not blocker
    if queued and not is_retrying and is_past_budget(state, queued):
        limit = state.program.limits.max_steps
        return RunInterrupted("budget_exhausted", f"`{queued.step.id}` would go past `max_steps`, which is {limit:,}.")
    if state.is_crash_looping:
        return RunInterrupted(
            "crash_loop", f"{state.takeovers_without_progress} workers in a row died with nothing settled."
        )
    if unanswered := [frame for frame in state.stalled.values() if frame.needs_answer]:
        return RunInterrupted("indeterminate_call", indeterminate_message(unanswered))
    if blocker:
        return RunInterrupted(blocker.kind, blocker.message)
    if state.aborts:
        return RunInterrupted("turn_abort", _abort_message(state.aborts[-1]))
    return None


def _abort_message(abort: AbortRequested) -> str:
    who = abort.by.name if abort.by else "Plangate"
    return abort.reason or (f"{who} cancelled the run." if abort.final else f"{who} asked the run to stop.")


def _failure_message(state: RunState) -> str:
    assert state.failure
    cause = "" if state.failure.spilled else f": {decode(state.failure.value)['error']['message']}"
    return f"`{state.failure.node}` failed, and has no `error` edge{cause}"


def _unsatisfied_joins_message(state: RunState) -> str:
    predecessors = state.program.predecessors
    return " ".join(
        f"The join `{join}` waited for {listed(sorted(predecessors[join] - barrier.arrived))}, which never came."
        for (join, _), barrier in list(state.barriers.items())[:_MAX_JOINS_NAMED]
    )


def indeterminate_message(frames: list[Frame]) -> str:
    """The message for a run that stops because nobody knows whether these calls happened."""
    nodes = listed(sorted({frame.step.id for frame in frames}))
    return f"Nobody knows whether {nodes} happened. {frames[0].cause.message}"
