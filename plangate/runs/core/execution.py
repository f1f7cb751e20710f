"""The `Action` that each kind of node takes when its turn comes in a run.

A *frame* is one execution of a node. It is *entered* when an attempt starts, and *settles* when it has its final value
or error. The scheduler carries these actions out, and the offline verifier checks a recorded run against them.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeAlias, assert_never

from plangate.common.jsontext import Json
from plangate.plans.core.nodes import Call, Conditional, Entry, Join, Reason, Transform, Wait
from plangate.runs.core.evaluation import Arguments, Evaluator, NodeFailed
from plangate.runs.core.events import CallRef, ParkReason
from plangate.runs.core.frames import Frame
from plangate.runs.core.payloads import Payload


@dataclass(slots=True)
class Done:
    """The frame settles at once, with this value."""

    value: Json


@dataclass(slots=True)
class Invoke:
    """The node's tool or model is called, and the frame settles with its result."""

    arguments: Arguments
    repeat_of: CallRef | None = None
    """A call that another copy of the plan has made, and that the approver agreed to have repeated by this one."""


@dataclass(slots=True)
class InvokeEach:
    """A frame is queued for each item of a list. This frame settles once they all have."""

    count: int  # of items


@dataclass(slots=True)
class Park:
    """The frame waits: at a join for the other branches, or `until` a time."""

    reason: ParkReason
    until: datetime | None = None


Action: TypeAlias = Done | Invoke | InvokeEach | Park


def action_for(frame: Frame, evaluator: Evaluator) -> Action:
    """Works out what entering this frame does, and changes nothing. It raises whatever the evaluator raises."""
    if frame.hold and (declined := frame.hold.refusal):  # A person was asked to confirm the call, and did not.
        raise NodeFailed(declined.code, declined.message, frame.hold.items or 0)
    match node := frame.step.node:
        case Call() if node.for_each and not frame.loop:
            return InvokeEach(evaluator.check_items(frame))
        case Call() | Reason():
            return Invoke(evaluator.arguments(frame))
        case Transform():
            return Done(evaluator.value(frame))
        case Conditional():
            return Done(evaluator.choice(frame, node))
        case Entry():
            return Done(evaluator.state.started.input)
        case Join():
            return Park("join")
        case Wait():
            return Park("time", node.ends_at(evaluator.exact_time()))
        case _:
            assert_never(node)


def after_poll(frame: Frame, evaluator: Evaluator) -> Payload | Park:
    """For a call that is repeated until a condition holds (a poll): its final value, or the wait until its next try."""
    poll, now = frame.step.poll, evaluator.state.now
    assert poll
    assert frame.polling
    if result := evaluator.poll_result_if_done(frame):
        return result
    deadline = frame.polling.began_at + timedelta(seconds=poll.max_seconds)
    if now >= deadline:
        raise NodeFailed("poll_timeout", f"`{poll.until}` did not hold within {poll.max_seconds:,.10g} s.")
    return Park("time", min(now + timedelta(seconds=poll.every), deadline))
