"""The calls that one run has made, summarised so that other plans of its family can be compared with them."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import cast

import msgspec

from plangate.catalog.core.facts import Effect, ToolFacts
from plangate.common.jsontext import Json, JsonObject, decode, encode_sorted
from plangate.common.subschemas import may_hold_whole_floats
from plangate.plans.core.expressions import Scope
from plangate.plans.core.values import InvalidValue, Value, holds_expression
from plangate.runs.core.history import CallOutcome, FrameRecord, History
from plangate.runs.core.payloads import Payload

_OUTCOME_WORDS: dict[CallOutcome, str] = {
    "completed": "completed",
    "failed": "failed, but may still have had its effect",
    "unknown": "may have happened",
    "running": "is still in flight",
    "did_not_happen": "did not happen, by an admin's answer",
}


@dataclass(frozen=True, slots=True)
class PastCall:
    """The invocations of one node, in one plan, that ended in one way."""

    plan: str
    node: str
    tool: str
    effect: Effect
    outcome: CallOutcome
    times: int
    """Above 1 for the items of a `for_each`, and for a node that several routes reached."""
    attempts: int
    frames: tuple[int, ...]
    signatures: frozenset[str]
    """The signature of the call as it was written, and one for each set of arguments that it was really sent."""

    @property
    def how_it_ended(self) -> str:
        return _OUTCOME_WORDS[self.outcome] + (f" ({self.times:,} calls)" if self.times > 1 else "")


@dataclass(frozen=True, slots=True)
class CompletedNode:
    plan: str
    node: str
    tool: str | None


def signature(tool: str, args: Json) -> str:
    """A key that is equal for two calls with the same tool and arguments. `500.0` and `500` count as the same."""
    json = encode_sorted(args)
    if may_hold_whole_floats(json):
        json = encode_sorted(_decode_whole(json))
    return f"{tool} {hashlib.sha256(json).hexdigest()}"


_decode_whole = msgspec.json.Decoder(float_hook=lambda text: int(n) if (n := float(text)).is_integer() else n).decode


def _sent_signature(tool: str, args: Payload) -> str:
    # Large arguments are in an artifact, whose handle has their hash.
    return f"{tool} {args.spill.sha256}" if args.spill else signature(tool, decode(args.raw))


def written_signature(call: JsonObject) -> str:
    """The signature of a call's definition, with expressions compared as text and constants by their value."""
    args, loop = call.get("args", {}), call.get("for_each")
    if not holds_expression(args):
        with suppress(InvalidValue):
            args = Value(args).evaluate(cast(Scope, None))  # a constant reads no scope
    return signature(call["tool"], [args, loop.get("items")] if isinstance(loop, dict) else args)


def past_calls(history: History, before: datetime | None) -> list[PastCall]:
    """The run's calls, grouped by node and outcome. With `before`, only those that began before that time."""
    frozen = history.program.frozen
    groups: defaultdict[tuple[str, str, CallOutcome], list[FrameRecord]] = defaultdict(list)
    for frame in _frames(history, before):
        if frame.step.tool and frame.was_invoked:
            groups[frame.step.id, frame.step.tool.name, frame.outcome].append(frame)
    return [
        _past_call(frozen.plan, frozen.tools[tool], frozen.document.nodes[node], outcome, frames)
        for (node, tool, outcome), frames in groups.items()
    ]


def _past_call(
    plan: str, tool: ToolFacts, call: JsonObject, outcome: CallOutcome, frames: list[FrameRecord]
) -> PastCall:
    sent = [_sent_signature(tool.name, args) for frame in frames for each in frame.attempts if (args := each.args)]
    signatures = {written_signature(call), *sent}
    node = frames[0].step.id
    ids = tuple(frame.id for frame in frames)
    return PastCall(plan, node, tool.name, tool.effect, outcome, len(frames), len(sent), ids, frozenset(signatures))


def completed_nodes(history: History, before: datetime | None) -> list[CompletedNode]:
    """The nodes that the run completed, in the order in which it entered them."""
    frames = (frame for frame in _frames(history, before) if frame.item is None)
    steps = {frame.step.id: frame.step for frame in frames if frame.outcome == "completed"}
    plan = history.program.frozen.plan
    return [CompletedNode(plan, node, step.tool.name if step.tool else None) for node, step in steps.items()]


def _frames(history: History, before: datetime | None) -> list[FrameRecord]:
    return [frame for frame in history.frames.values() if not before or frame.attempts[0].entered_at < before]
