"""What a frame computes from its table: a value, a list of items, or a call's checked arguments."""

from typing import NamedTuple

from plangate.common.jsontext import Json, decode, encode
from plangate.common.subschemas import may_hold_whole_floats, with_integers
from plangate.plans.core.expressions import Evaluation, ExpressionFailed
from plangate.plans.core.expressions.evaluation import MAX_WORK
from plangate.plans.core.nodes import Branch, ForEach, Select
from plangate.plans.core.values import Value
from plangate.runs.core.events import Error
from plangate.runs.core.frames import Frame, Loop
from plangate.runs.core.handles import MARKER, ArtifactStore, Handle, as_handle, replace_handles
from plangate.runs.core.payloads import Payload
from plangate.runs.core.state import RunState

_MARKER_BYTES = encode(MARKER)
_LIMITED_WORK = MAX_WORK // 256
"""Some milliseconds."""


class NodeFailed(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.error = Error(code, message)


class DeferToNextBatch(Exception):
    """The work is too slow for a batch that others are waiting for. It goes first in the next one."""


class _Untouched:
    """A shelf for work that is in a hurry."""

    def __init__(self, artifact_store: ArtifactStore) -> None:
        self._artifact_store = artifact_store

    def put(self, json: bytes) -> Handle | None:
        return self._artifact_store.put(json)

    def read(self, handle: Handle) -> bytes:
        raise DeferToNextBatch

    read_masked = read

    def check(self, handle: Handle) -> None:
        raise DeferToNextBatch


class Arguments(NamedTuple):
    json: bytes
    artifacts: frozenset[Handle]
    """The handles among them that the frame may open."""


class Evaluator:
    """Raises NodeFailed where the plan is at fault, and RunBlocked where an artifact is missing."""

    def __init__(self, state: RunState, artifact_store: ArtifactStore) -> None:
        self.state, self.artifact_store = state, artifact_store
        self._artifact_stores: dict[bool, ArtifactStore] = {False: artifact_store, True: _Untouched(artifact_store)}
        self._work_left: int | None = None
        self._items: dict[int, list[Json]] = {}

    def limit_work(self, is_limited: bool) -> None:
        """While limited, all work shares a small allowance and opens no artifact. More raises DeferToNextBatch."""
        self.artifact_store = self._artifact_stores[is_limited]
        if not is_limited or self._work_left is None:
            self._work_left = _LIMITED_WORK if is_limited else None

    def value(self, frame: Frame) -> Json:
        value, node = self._evaluate(frame), frame.step.node
        if isinstance(node, Branch) and not isinstance(value, bool):
            raise NodeFailed("expression_failed", f"`when` must give a boolean, and gave {_excerpt(value)}.")
        if isinstance(node, Select) and not isinstance(value, str):
            raise NodeFailed("expression_failed", f"`by` must give a string, and gave {_excerpt(value)}.")
        return value

    def arguments(self, frame: Frame) -> Arguments:
        step, args = frame.step, self._evaluate(frame)
        json, program = encode(args), self.state.program
        if step.tool:
            if not isinstance(args, dict):
                raise NodeFailed("invalid_args", f"The arguments must be an object, and are {_excerpt(args)}.")
            if self._needs_integers(json):
                args = with_integers(args, program.args_subschemas[step.tool.name])
                json = encode(args)
            for name, guard in step.guards.items():
                if name in args and (problem := guard.problem(args[name])):
                    raise NodeFailed("guard_failed", f"`{name}` is outside its approved bounds: {problem}.")
            if problem := program.args_schemas[step.tool.name].problem(args):
                raise NodeFailed("invalid_args", f"The arguments do not fit `{step.tool.name}`: {problem}.")
        return Arguments(json, self._artifacts_in(frame, args) if step.tool and _MARKER_BYTES in json else frozenset())

    def _needs_integers(self, json: bytes) -> bool:
        return may_hold_whole_floats(json)

    def items(self, frame: Frame) -> list[Json]:
        """The list that a `for_each` frame goes through. It is not in the log, since the table gives it again."""
        if frame.id not in self._items:
            for_each: ForEach = frame.step.node.for_each  # type: ignore[union-attr,assignment]
            items = self._evaluate(frame, frame.step.items)
            if not isinstance(items, list):
                raise NodeFailed("expression_failed", f"`for_each.items` must be a list, and is {_excerpt(items)}.")
            if len(items) > for_each.max_items:
                message = f"The list has {len(items):,} items, and at most {for_each.max_items:,} were approved."
                raise NodeFailed("too_many_items", message)
            self._items[frame.id] = items
        return self._items[frame.id]

    def gathered(self, loop: Loop) -> tuple[bool, Payload]:
        """Whether every item of a finished loop succeeded, and the node's value."""
        settled = sorted(loop.settled.items())
        done = [(n, Payload(e.value, e.spilled).load(self.artifact_store)) for n, e in settled if e.status != "failed"]
        failure = next((event for _, event in settled if event.status == "failed"), None)
        value: Json = [result for _, result in done]
        if failure:
            items = self.items(loop.frame)
            value = decode(failure.value) | {"done": [{"index": n, "item": items[n], "value": v} for n, v in done]}
        self._items.pop(loop.frame.id, None)
        artifacts = tuple(handle for _, event in settled for handle in event.artifacts)
        return not failure, Payload.of(encode(value), self.artifact_store, artifacts)

    def _evaluate(self, frame: Frame, formula: Value | None = None) -> Json:
        work_left = self._work_left
        evaluation = Evaluation(_Scope(self, frame), MAX_WORK if work_left is None else work_left)
        try:
            value = (formula or frame.step.formula).evaluate_in(evaluation)
        except ExpressionFailed as error:
            raise NodeFailed("expression_failed", str(error)) if work_left is None else DeferToNextBatch from None
        if work_left is not None:
            self._work_left = evaluation.work_left
        return value

    def _artifacts_in(self, frame: Frame, args: Json) -> frozenset[Handle]:
        spelled: set[Handle] = set()
        replace_handles(args, lambda handle, _: spelled.add(handle))
        allowed = frozenset(handle for handle in spelled if self.state.results.may_open(frame.table, handle))
        for handle in allowed:
            self.artifact_store.check(handle)
        return allowed


class _Scope:
    """What one frame's expressions can see."""

    __slots__ = ("_evaluator", "_frame")

    def __init__(self, evaluator: Evaluator, frame: Frame) -> None:
        self._evaluator, self._frame = evaluator, frame

    def value(self, name: str) -> Json:
        evaluator, frame = self._evaluator, self._frame
        if name == "item" and frame.loop and frame.item is not None:
            return evaluator.items(frame.loop.frame)[frame.item]
        return evaluator.state.results.value(frame.table, name, evaluator.artifact_store)

    def read_artifact(self, handle: Json, most_bytes: int) -> bytes:
        found = as_handle(handle)
        if not found or not self._evaluator.state.results.may_open(self._frame.table, found):
            raise ExpressionFailed(f"{_excerpt(handle)} is not an artifact that was made on this route.")
        if found.size > most_bytes:
            raise ExpressionFailed(
                f"The artifact has {found.size:,} bytes; an expression reads {most_bytes:,} at most."
            )
        return self._evaluator.artifact_store.read_masked(found)


def _excerpt(value: Json) -> str:
    text = encode(value).decode()
    return text if len(text) <= 80 else f"{text[:80]}…"
