"""Reads from a run's history what became of each item of a `for_each` list, and the arguments of any call.

A *frame* is one execution of a node. A `for_each` node has a `list_frame`, and one more frame for each item attempted.
The log lacks the arguments of a call not made, so they are recomputed from `FrameRecord.frame_for_arguments`.
"""

from contextlib import suppress
from typing import NamedTuple

from plangate.common.jsontext import Json, decode
from plangate.runs.core.evaluation import Evaluator, NodeFailed
from plangate.runs.core.frames import Frame, Loop
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.stops import RunBlocked


class Item(NamedTuple):
    """One item of a `for_each` list, and what became of it."""

    position: int
    frame: FrameRecord | None
    """None if it has not been attempted."""


def items_of(history: History, list_frame: FrameRecord) -> list[Item]:
    """The items of a list, in order. A list longer than its `max_items` is cut to that."""
    frames = history.item_frames(list_frame)
    return [Item(index, frames.get(index)) for index in range(min(list_frame.items or 0, list_frame.step.max_items))]


def items_left(history: History) -> list[tuple[FrameRecord, Item]]:
    """The items that failed, and then those that were not attempted, each with the frame of its list."""
    failed, unattempted = [], []
    for list_frame in (record for record in history.frames.values() if record.items):
        items = items_of(history, list_frame)
        failures = [(list_frame, item) for item in items if item.frame and item.frame.status == "failed"]
        failed += failures
        if list_frame.status in ("failed", "unfinished") or (failures and not list_frame.step.continues_on_error):
            unattempted += [(list_frame, item) for item in items if not item.frame]
    return sorted(failed, key=lambda pair: pair[0].id) + unattempted


def element_of(evaluator: Evaluator, list_frame: FrameRecord, index: int) -> Json:
    """The element at this index of the list that the node loops over. None if the list can no longer be computed."""
    with suppress(NodeFailed, RunBlocked):
        return evaluator.items(list_frame.frame_for_arguments)[index] if list_frame.frame_for_arguments else None
    return None


def arguments_of(evaluator: Evaluator, frame: FrameRecord) -> Json:
    """The arguments that a call was sent, or would have been had it not reused an earlier result. None if unknown."""
    if frame.reused_from and frame.frame_for_arguments:
        return _recomputed_arguments(evaluator, frame.frame_for_arguments)
    return frame.sent_arguments(evaluator.artifact_store)


def arguments_of_item(evaluator: Evaluator, list_frame: FrameRecord, item: Item) -> Json:
    """The arguments of an item's call, even if it was never attempted. None if they are not known."""
    if item.frame and item.frame.was_invoked:
        return arguments_of(evaluator, item.frame)
    frame_for_arguments = list_frame.frame_for_arguments
    return (
        _recomputed_arguments(evaluator, Loop(frame_for_arguments, 0).item_frame(item.position))
        if frame_for_arguments
        else None
    )


def _recomputed_arguments(evaluator: Evaluator, frame: Frame) -> Json:
    with suppress(NodeFailed, RunBlocked):
        return decode(evaluator.arguments(frame).json)
    return None
