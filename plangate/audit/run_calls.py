"""Every call of a run with its real arguments: those that it made, and those that it reused or never got to."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from plangate.common.jsontext import JsonObject
from plangate.review.held import held_calls
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.history import FrameRecord, FrameStatus, History
from plangate.runs.core.lists import arguments_of, arguments_of_item, items_of

NotMade: TypeAlias = Literal["reused", "declined", "not_attempted", "to_come"]


class RunCall(NamedTuple):
    """A call, with all its attempts as one."""

    node_frame: FrameRecord
    """The frame of its node, which for an item is that of its list."""
    item: int | None
    frame: FrameRecord | None
    """None for an item that was never entered."""
    status: FrameStatus | NotMade
    args: JsonObject | None
    """None if they can't be read or worked out."""

    @property
    def was_invoked(self) -> bool:
        return bool(self.frame and self.frame.was_invoked)


def run_calls(history: History, wanted: Callable[[FrameRecord], bool], invoked: bool = True) -> Iterator[RunCall]:
    """The calls of the nodes' frames that are `wanted`. Without `invoked`, only those that were never sent."""
    evaluator = Evaluator(history, ARTIFACT_STORE)
    for node_frame in history.frames.values():
        if node_frame.item is not None or not (node_frame.step.tool or node_frame.step.model) or not wanted(node_frame):
            continue
        if not node_frame.step.items:
            if (invoked or not node_frame.was_invoked) and (call := _single(history, evaluator, node_frame)):
                yield call
            continue
        for item in items_of(history, node_frame):
            if invoked or not (item.frame and item.frame.was_invoked):
                args = arguments_of_item(evaluator, node_frame, item)
                yield RunCall(node_frame, item.position, item.frame, _status(node_frame, item.frame), args)


def _single(history: History, evaluator: Evaluator, frame: FrameRecord) -> RunCall | None:
    """None for a step that failed before it had arguments."""
    if frame.was_invoked or frame.reused_from:
        return RunCall(frame, None, frame, _status(frame, frame), arguments_of(evaluator, frame))
    if not frame.hold:
        return None
    held = held_calls(history, frame.hold)
    return RunCall(frame, None, frame, _status(frame, None), held[0] if held else None)


def _status(node_frame: FrameRecord, entered: FrameRecord | None) -> FrameStatus | NotMade:
    if entered:
        return "reused" if entered.reused_from else entered.status
    if node_frame.hold and node_frame.hold.refusal and node_frame.is_settled:
        return "declined"
    return "to_come" if node_frame.status in ("running", "waiting") else "not_attempted"


def confirmers(node_frame: FrameRecord) -> list[str]:
    """The names of those whose votes let this frame's calls go."""
    hold = node_frame.hold
    return [voter.name for voter in hold.votes[-1].voters] if hold and hold.votes else []
