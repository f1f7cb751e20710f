"""Evaluates a plan's expressions for a preview, in which some values are unknown."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from msgspec import Raw

from plangate.common.jsontext import Json, encode
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.expressions import Expression
from plangate.plans.core.nodes import ITEM
from plangate.plans.core.preview import MOST_BYTES, MOST_SOURCES, Cause, PreviewLimit
from plangate.runs.core.evaluation import Arguments, Evaluator
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import ArtifactStore, Handle
from plangate.runs.core.heavy import Offload
from plangate.runs.core.payloads import ValueRef
from plangate.runs.core.program import Formula
from plangate.runs.core.state import RunState

_MOST_CAUSES = 8
_BYTES_AROUND_ARGUMENTS = 150
"""About what the rest of a call's entry takes."""


class Unknown(Exception):
    """The value can't be worked out before the run."""

    def __init__(self, causes: tuple[Cause, ...]) -> None:
        self.causes = causes


class LimitReached(Exception):
    """The preview has no room or no time left for a value, which is therefore unknown."""

    def __init__(self, limit: PreviewLimit) -> None:
        self.limit: PreviewLimit = limit


class Trace(NamedTuple):
    """Where a value comes from."""

    causes: tuple[Cause, ...] = ()
    """Why it is unknown. It is known if there are none."""
    sources: tuple[int, ...] = ()
    """The look-ups that went into it, the nearest first."""


def combined(traces: Iterable[Trace]) -> Trace:
    """The trace of a value that is made from these. One cause of each kind is kept before a second of any."""
    parts = list(traces)
    if len(parts) == 1:
        return parts[0]
    causes = sorted({cause for part in parts for cause in part.causes})
    if len(causes) > _MOST_CAUSES:
        causes = [*dict.fromkeys([*{cause.kind: cause for cause in causes}.values(), *causes])][:_MOST_CAUSES]
    sources = dict.fromkeys(chain.from_iterable(part.sources for part in parts))
    return Trace(tuple(causes), (*sources,)[:MOST_SOURCES])


class _Reading(NamedTuple):
    """What one frame reads. The items of a list share it."""

    trace: Trace
    later: dict[str, tuple[Cause, ...]]
    """Of a call: the arguments that are unknown."""
    known_arguments: Formula


class PreviewEvaluator(Evaluator):
    """Raises Unknown for a value that reads an unknown one. A call's arguments are unknown one by one instead."""

    def __init__(self, state: RunState, artifact_store: ArtifactStore, offload: Offload, most_bytes: int) -> None:
        super().__init__(state, artifact_store, offload)
        self.traces: dict[ValueRef, Trace] = {}
        self._room = most_bytes
        self._readings: dict[int, _Reading] = {}
        self._arguments: dict[tuple[int, int | None], Arguments] = {}

    def take_room(self, size: int) -> None:
        """Counts these bytes toward the size of the preview, or raises LimitReached."""
        if size > self._room:
            raise LimitReached("bytes")
        self._room -= size

    def limit_work(self, is_limited: bool) -> None:
        """A preview commits nothing, so no work has to wait for a commit."""

    def trace(self, frame: Frame) -> Trace:
        """The trace of all that the frame reads."""
        return self._reading(frame).trace

    def later(self, frame: Frame) -> dict[str, tuple[Cause, ...]]:
        """The arguments of a call that are unknown, each with its causes."""
        return self._reading(frame).later

    def is_list_unknown(self, frame: Frame) -> bool:
        return bool(frame.step.items and self._trace_of(frame, frame.step.items).causes)

    def worked_out(self, frame: Frame) -> Arguments | None:
        """What `arguments` gave for this frame, if it has given anything."""
        return self._arguments.get((frame.node_frame.id, frame.item))

    def arguments(self, frame: Frame) -> Arguments:
        """The arguments that are known."""
        key = frame.node_frame.id, frame.item
        if key not in self._arguments:
            arguments = super().arguments(frame)
            around = encode([self.later(frame), self.value_of(frame, ITEM) if frame.loop else None])
            self.take_room(len(arguments.json) + len(around) + _BYTES_AROUND_ARGUMENTS)
            self._arguments[key] = arguments
        return self._arguments[key]

    def _check_schema(self, frame: Frame, args: Json) -> None:
        if not self.later(frame):
            super()._check_schema(frame, args)

    def _evaluate(self, frame: Frame, formula: Formula | None = None) -> Json | Raw:
        if formula is None and (frame.step.tool or frame.step.model):
            return super()._evaluate(frame, self._reading(frame).known_arguments)
        if causes := (self._trace_of(frame, formula) if formula else self.trace(frame)).causes:
            raise Unknown(causes)
        return super()._evaluate(frame, formula)

    def _reading(self, frame: Frame) -> _Reading:
        frame, step = frame.node_frame, frame.step
        if frame.id not in self._readings:
            items = self._trace_of(frame, step.items) if step.items else None
            parts: dict[str, list[Trace]] = defaultdict(list)
            for path, expression in step.formula.expressions:
                parts[str(path[0]) if path else ALL_ARGUMENTS] += self._traces_read(frame, expression, items)
            traces = {name: combined(each) for name, each in parts.items()}
            later = {name: trace.causes for name, trace in traces.items() if trace.causes}
            known = _without(step.formula, later) if later and (step.tool or step.model) else step.formula
            self._readings[frame.id] = _Reading(combined([*traces.values(), items or Trace()]), later, known)
        return self._readings[frame.id]

    def _trace_of(self, frame: Frame, formula: Formula) -> Trace:
        return combined(trace for _, each in formula.expressions for trace in self._traces_read(frame, each))

    def _traces_read(self, frame: Frame, expression: Expression, items: Trace | None = None) -> list[Trace]:
        traces = []
        for name, key in sorted(expression.paths, key=str):
            if items and name == ITEM:
                traces.append(items)
            elif name == self.state.program.entry.id:
                traces.append(Trace((Cause("input", name, key or ""),)))
            elif ref := self.state.results.get(frame.table, name):
                traces.append(self.traces[ref])
        return traces


def _without(arguments: Formula, names: dict[str, tuple[Cause, ...]]) -> Formula:
    if ALL_ARGUMENTS in names:
        return Formula({})
    return Formula({name: template for name, template in arguments.template.items() if name not in names})


class ScratchStore:
    """An artifact store that reads from another, and keeps in memory what a run would store there."""

    def __init__(self, store: ArtifactStore) -> None:
        self.read_masked, self.check, self._read = store.read_masked, store.check, store.read
        self._kept: dict[Handle, bytes] = {}

    def put(self, json: bytes) -> None:
        return None

    def put_stream(self, json: Iterable[bytes]) -> Handle:
        content = bytearray()
        for piece in json:
            content += piece
            if len(content) > 2 * MOST_BYTES:
                raise LimitReached("bytes")
        handle = Handle("", "", len(content), hashlib.sha256(content).hexdigest(), "", "")
        self._kept[handle] = bytes(content)
        return handle

    def read(self, handle: Handle) -> bytes:
        return self._kept.get(handle) or self._read(handle)
