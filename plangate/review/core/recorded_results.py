"""Finds the recorded results that can replace a clone's calls, so that those calls are not made again."""

from collections import defaultdict
from dataclasses import dataclass

from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject, decode, ensure_json
from plangate.common.limits import INLINE_VALUE_BYTES
from plangate.plans.core.document import Document
from plangate.plans.core.frozen import named_tools
from plangate.review.core.past_calls import written_signature
from plangate.runs.core.handles import replace_handles
from plangate.runs.core.history import History
from plangate.runs.core.payloads import Payload

_LEVELS_AROUND_A_LITERAL = 4
"""How deep a kept result lies in a plan: inside the document, `nodes`, its node and `value`."""


@dataclass(frozen=True, slots=True)
class RecordedResult:
    """What a call gave when it completed in `plan`."""

    plan: str
    tool: str
    value: Json
    why_not_keep: str | None
    """None if it can replace the call."""

    @property
    def replacement(self) -> JsonObject:
        """The node that replaces the call. A transform has the same handles, so all of the call's edges stay valid."""
        label = f"Result of {self.tool}, kept from {self.plan}"
        return {"kind": "transform", "label": label, "value": {"$literal": self.value}}


def results_in(history: History, document: Document, repeating_nodes: set[str | None]) -> dict[str, RecordedResult]:
    """The result of each of the document's calls that completed in this run.

    `repeating_nodes` are the nodes of the document that can run more than once.
    """
    frames = defaultdict(list)
    for frame in history.frames.values():
        if frame.step.tool and frame.item is None:
            frames[frame.step.id].append(frame)

    ran, found = history.program.frozen, {}
    for node, tool, call in named_tools(document):
        if (payload := next(filter(None, (frame.returned for frame in frames[node])), None)) is None:
            continue
        value = decode(payload.raw)
        why_not_keep: str | None
        if written_signature(call) != written_signature(ran.document.nodes[node]):
            why_not_keep = "its tool or arguments have been changed since it ran"
        elif len(frames[node]) > 1 or node in repeating_nodes:
            why_not_keep = "it runs once for each of several routes, and one value can't stand for them all"
        else:
            why_not_keep = _why_no_literal(payload, value)
        found[node] = RecordedResult(ran.plan, tool, value, why_not_keep)
    return found


def _why_no_literal(payload: Payload, value: Json) -> str | None:
    if payload.spilled or len(payload.raw) > INLINE_VALUE_BYTES:
        return "its result is too large to write into a plan"
    if replace_handles(value, lambda *_: None) != value:
        return "its result holds an artifact, which only the run that made it can open"
    try:
        ensure_json(value, "invalid_document", depth=_LEVELS_AROUND_A_LITERAL)
    except Refusal:
        return "its result nests too deeply, or has too long a number, to write into a plan"
    return None
