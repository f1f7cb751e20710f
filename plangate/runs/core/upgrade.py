"""Converts a run's log from format 1, which release 0.1.0 wrote, to today's events. Nothing else knows that format.

It converts on reading, so stored hashes and event numbers stay valid. Format 1 differs in two ways. The end of a call's
attempt that gave no final result was the field `unsettled` of a `frontier_snapshot` event. And no event marked the
start (`NodeParked`) or the end (`NodeWoken`) of a wait at a join, the node at which parallel branches meet.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import msgspec

from plangate.runs.core import events as ev

if TYPE_CHECKING:
    from plangate.runs.core.state import RunState


class _AttemptEnd(msgspec.Struct, frozen=True):
    frame: int  # the id of one execution of a node
    attempt: int
    status: Literal["failed", "unknown"]
    error: ev.Error


class _Snapshot(ev.FrontierSnapshot, frozen=True, tag="frontier_snapshot"):
    unsettled: _AttemptEnd | None = None


class _Batch(msgspec.Struct):
    events: list[
        ev.RunStarted
        | ev.NodeEntered
        | ev.NodeSettled
        | ev.EdgeTaken
        | _Snapshot
        | ev.AbortRequested
        | ev.RunInterrupted
        | ev.RunResumed
        | ev.CallResolved
        | ev.LateResult
        | ev.RunCompleted
    ]


def decode_events(batch: bytes) -> list[ev.Event]:
    """The events of one stored row of the log. Each must go through `upgraded` before it is applied."""
    return list(msgspec.json.decode(batch, type=_Batch).events)


def upgraded(stored: ev.Event, state: "RunState") -> Iterator[ev.Event]:
    """A stored event, and those that format 1 left implied. Apply each to `state` before taking the next."""
    yield stored
    if isinstance(stored, _Snapshot) and (ended := stored.unsettled):
        node = state.in_flight[ended.frame].step.id
        yield ev.AttemptEnded(ended.frame, node, ended.attempt, ended.status, ended.error)
    elif isinstance(stored, ev.NodeEntered) and state.program.steps[stored.node].is_join:
        yield ev.NodeParked(stored.frame, stored.node, "join")
        if stored.frame in state.parked:
            yield ev.NodeWoken(stored.frame, stored.node)
