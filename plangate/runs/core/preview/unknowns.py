"""Evaluates a plan's expressions for a preview: a dry run, in which inputs and most calls' results are unknown.

A *frame* is one execution of a node. A *look-up* is a read-only call that the preview really makes. A `Formula` is a
compiled JSON template that may hold expressions. A `Cause` says why a value is unknown, and at which node that begins.
"""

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

_MAX_CAUSES_PER_VALUE = 8
_BYTES_PER_CALL = 150  # roughly what a call takes in a preview, besides its arguments


class Unknown(Exception):
    """The value can't be worked out before the run."""

    def __init__(self, causes: tuple[Cause, ...]) -> None:
        self.causes = causes


class LimitReached(Exception):
    """The preview has no room or no time left for a value, which is therefore unknown."""

    def __init__(self, limit: PreviewLimit) -> None:
        self.limit: PreviewLimit = limit


class Origin(NamedTuple):
    """Where a value comes from."""

    causes: tuple[Cause, ...] = ()
    """Why it is unknown. It is known if there are none."""
    sources: tuple[int, ...] = ()
    """The look-ups that went into it, by their index in `Preview.lookups`, the nearest first."""


def combined(origins: Iterable[Origin]) -> Origin:
    """The origin of a value that is computed from these. If causes must be dropped, one of each kind is kept."""
    parts = list(origins)
    if len(parts) == 1:
        return parts[0]
    causes = sorted({cause for part in parts for cause in part.causes})
    if len(causes) > _MAX_CAUSES_PER_VALUE:
        one_of_each_kind = {cause.kind: cause for cause in causes}.values()
        causes = [*dict.fromkeys([*one_of_each_kind, *causes])][:_MAX_CAUSES_PER_VALUE]
    sources = dict.fromkeys(chain.from_iterable(part.sources for part in parts))
    return Origin(tuple(causes), (*sources,)[:MOST_SOURCES])


class _Reads(NamedTuple):
    """What is known of the values that one frame's expressions read. All items of a `for_each` share it."""

    origin: Origin
    unknown: dict[str, tuple[Cause, ...]]
    """The arguments of a call that are unknown, each with its causes."""
    known_arguments: Formula  # the call's arguments without the unknown ones


class PreviewEvaluator(Evaluator):
    """Raises Unknown for a value that depends on an unknown one. For a call, it only omits the unknown arguments."""

    def __init__(
        self, state: RunState, artifact_store: ArtifactStore, offload: Offload, max_preview_bytes: int
    ) -> None:
        super().__init__(state, artifact_store, offload)
        self.origins: dict[ValueRef, Origin] = {}  # of each node's result; the caller fills it
        self._bytes_left = max_preview_bytes
        self._reads_by_frame: dict[int, _Reads] = {}
        self._arguments: dict[tuple[int, int | None], Arguments] = {}  # by the node's frame id and the item's index

    def count_bytes(self, size: int) -> None:
        """Counts these bytes toward the size of the preview, or raises LimitReached."""
        if size > self._bytes_left:
            raise LimitReached("bytes")
        self._bytes_left -= size

    def limit_work(self, is_limited: bool) -> None:
        """Does nothing. A real run limits evaluation so as not to delay a commit, but a preview has no commits."""

    def origin(self, frame: Frame) -> Origin:
        """The combined origin of every value that the frame reads."""
        return self._reads(frame).origin

    def unknown_arguments(self, frame: Frame) -> dict[str, tuple[Cause, ...]]:
        return self._reads(frame).unknown

    def is_list_unknown(self, frame: Frame) -> bool:
        """Whether the frame is a `for_each` over a list that is unknown."""
        return bool(frame.step.items and self._origin_of(frame, frame.step.items).causes)

    def cached_arguments(self, frame: Frame) -> Arguments | None:
        """What `arguments` returned for this frame, or None if it has not been called."""
        return self._arguments.get((frame.node_frame.id, frame.item))

    def arguments(self, frame: Frame) -> Arguments:
        """The arguments that are known."""
        key = frame.node_frame.id, frame.item
        if key not in self._arguments:
            arguments = super().arguments(frame)
            details = encode([self.unknown_arguments(frame), self.value_of(frame, ITEM) if frame.loop else None])
            self.count_bytes(len(arguments.json) + len(details) + _BYTES_PER_CALL)
            self._arguments[key] = arguments
        return self._arguments[key]

    def _check_schema(self, frame: Frame, args: Json) -> None:
        if not self.unknown_arguments(frame):
            super()._check_schema(frame, args)

    def _evaluate(self, frame: Frame, formula: Formula | None = None) -> Json | Raw:
        if formula is None and (frame.step.tool or frame.step.model):
            return super()._evaluate(frame, self._reads(frame).known_arguments)
        if causes := (self._origin_of(frame, formula) if formula else self.origin(frame)).causes:
            raise Unknown(causes)
        return super()._evaluate(frame, formula)

    def _reads(self, frame: Frame) -> _Reads:
        frame, step = frame.node_frame, frame.step
        if frame.id not in self._reads_by_frame:
            items = self._origin_of(frame, step.items) if step.items else None
            parts: dict[str, list[Origin]] = defaultdict(list)
            for path, expression in step.formula.expressions:
                parts[str(path[0]) if path else ALL_ARGUMENTS] += self._origins_read(frame, expression, items)
            origins = {name: combined(each) for name, each in parts.items()}
            unknown = {name: origin.causes for name, origin in origins.items() if origin.causes}
            known = _without(step.formula, unknown) if unknown and (step.tool or step.model) else step.formula
            self._reads_by_frame[frame.id] = _Reads(combined([*origins.values(), items or Origin()]), unknown, known)
        return self._reads_by_frame[frame.id]

    def _origin_of(self, frame: Frame, formula: Formula) -> Origin:
        return combined(origin for _, each in formula.expressions for origin in self._origins_read(frame, each))

    def _origins_read(self, frame: Frame, expression: Expression, items: Origin | None = None) -> list[Origin]:
        origins = []
        for name, key in sorted(expression.paths, key=str):
            if items and name == ITEM:
                origins.append(items)
            elif name == self.state.program.entry.id:
                origins.append(Origin((Cause("input", name, key or ""),)))
            elif ref := self.state.results.get(frame.table, name):
                origins.append(self.origins[ref])
        return origins


def _without(arguments: Formula, names: dict[str, tuple[Cause, ...]]) -> Formula:
    if ALL_ARGUMENTS in names:
        return Formula({})
    return Formula({name: template for name, template in arguments.template.items() if name not in names})


class ScratchStore:
    """A preview's store of files and large values. It reads from the real `store`, and writes only to memory."""

    def __init__(self, store: ArtifactStore) -> None:
        self.read_masked, self.check, self._read = store.read_masked, store.check, store.read
        self._kept: dict[Handle, bytes] = {}

    def put(self, json: bytes) -> None:
        """Declines to store the value, so the caller keeps it inline."""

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
