"""What each kind of node does when a frame enters it. The scheduler acts on that, and the verifier checks it."""

from dataclasses import dataclass
from typing import TypeAlias, assert_never

from plangate.common.jsontext import Json
from plangate.plans.core.nodes import Call, Conditional, Entry, Join, Reason, Transform
from plangate.runs.core.evaluation import Arguments, Evaluator
from plangate.runs.core.events import ParkReason
from plangate.runs.core.frames import Frame


@dataclass(slots=True)
class Done:
    """The frame settles at once, with this value."""

    value: Json


@dataclass(slots=True)
class Invoke:
    """The node's tool or model is called, and the frame settles with its result."""

    arguments: Arguments


@dataclass(slots=True)
class InvokeEach:
    """A frame is queued for each item of a list. This frame settles once they all have."""

    count: int


@dataclass(slots=True)
class Park:
    """The frame waits. Once it is woken, it settles with null."""

    reason: ParkReason


Action: TypeAlias = Done | Invoke | InvokeEach | Park


def action_for(frame: Frame, evaluator: Evaluator) -> Action:
    """Works out what entering this frame does, and changes nothing. It raises whatever the evaluator raises."""
    match node := frame.step.node:
        case Call() if node.for_each and not frame.loop:
            return InvokeEach(len(evaluator.items(frame)))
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
        case _:
            assert_never(node)
