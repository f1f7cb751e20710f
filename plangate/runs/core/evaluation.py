"""Computes a node's value, its list of items or its call's arguments, from the results of the nodes before it.

A frame is one execution of a node. A light expression is evaluated in this process, and a heavy one, which computes for
long or reads a large value, in another. Slow work is whatever would delay the commit of the current batch of events: a
heavy expression, a long list, or the use of storage.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec import Raw

from plangate.common.jsontext import Json, decode, encode
from plangate.common.limits import INLINE_VALUE_BYTES, MIB
from plangate.common.subschemas import may_hold_whole_floats, with_integers
from plangate.plans.core.expressions import Evaluation, ExpressionFailed
from plangate.plans.core.expressions.evaluation import MAX_WORK, type_name
from plangate.plans.core.nodes import ITEM, RESULT, Conditional
from plangate.runs.core.events import Error
from plangate.runs.core.frames import NEVER, Frame, Loop
from plangate.runs.core.handles import MARKER, ArtifactStore, Handle, as_handle, replace_handles
from plangate.runs.core.heavy import LIGHT_WORK, ArtifactNeeded, Job, Offload, WorkBudget
from plangate.runs.core.payloads import Payload, ValueRef
from plangate.runs.core.program import Formula
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked

LARGE_VALUE_BYTES = 4 * MIB
"""Decoding a larger value is heavy too, and a list's larger value is streamed to storage."""
_VALUES_KEPT_DECODED = 32
_LONG_LIST = 100
"""Checking the arguments of more items than this is slow work."""
_MARKER_BYTES = encode(MARKER)


class NodeFailed(Exception):
    """The frame fails before any call is made, for example because an argument fails its guard."""

    def __init__(self, code: str, message: str, unattempted_items: int = 0) -> None:
        self.error, self.unattempted_items = Error(code, message), unattempted_items


class DeferToNextBatch(Exception):
    """The work is slow, and this batch already holds events that must not wait. It goes first in the next batch."""


class _TooHeavy(Exception):
    """The expression needs more work, or reads a larger value, than this process should take on."""


class Arguments(NamedTuple):
    """A call's arguments, checked and encoded."""

    json: bytes
    artifacts: frozenset[Handle]
    """The stored files that they name and that the call may open."""


class Evaluator:
    """Evaluates the expressions of one run: light ones itself, and heavy ones through `offload`, if there is one.

    Its methods raise NodeFailed where the plan is at fault, and RunBlocked where an artifact is missing.
    """

    def __init__(self, state: RunState, artifact_store: ArtifactStore, offload: Offload | None = None) -> None:
        self.state, self.artifact_store, self._offload = state, artifact_store, offload
        self._work_left: int | None = None
        """What remains of the batch's allowance. None while work is not limited."""
        self._budget = WorkBudget()
        self._heavy_formula: Formula | None = None
        """One that was found heavy and then deferred, so that the next batch does not try it as light again."""
        self._slow_work_at = NEVER
        """The time of the latest batch in which slow work was done."""
        self._items: dict[int, list[Json]] = {}
        """The items of each `for_each` list, by the id of its frame."""
        self._checked: dict[int, dict[int, Arguments]] = {}
        """By list and item: arguments that `check_items` has worked out, as many as are worth keeping."""
        self._decoded: dict[ValueRef, Json] = {}

    def limit_work(self, is_limited: bool) -> None:
        """While limited, all work shares one light allowance and reads no storage. More raises DeferToNextBatch."""
        if not is_limited or self._work_left is None:
            self._work_left = LIGHT_WORK if is_limited else None

    def exact_time(self) -> datetime:
        """The time of this batch. After slow work that is in the past, and a wait counted from it would be short."""
        if self._work_left is not None and self._slow_work_at == self.state.now:
            raise DeferToNextBatch
        return self.state.now

    def value(self, frame: Frame) -> Json | Raw:
        """The value of a node that only computes. A heavy one stays encoded."""
        return self._evaluate(frame)

    def choice(self, frame: Frame, node: Conditional) -> Json:
        """The value by which a `branch` or a `select` chooses its edges."""
        value = _decoded(self._evaluate(frame))
        if type(value) is not node.value_type:
            message = f"`{node.expression_field}` must give {type_name(node.value_type())}, and gave {_excerpt(value)}."
            raise NodeFailed("expression_failed", message)
        return value

    def arguments(self, frame: Frame) -> Arguments:
        """A call's arguments, checked against its guards and its tool's schema."""
        if frame.loop and frame.item in (checked := self._checked.get(frame.loop.frame.id, {})):
            return checked[frame.item]
        step, args = frame.step, _decoded(self._evaluate(frame))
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
            self._check_schema(frame, args)
        return Arguments(json, self._artifacts_in(frame, args) if step.tool and _MARKER_BYTES in json else frozenset())

    def _check_schema(self, frame: Frame, args: Json) -> None:
        tool = frame.step.callee
        if problem := self.state.program.args_schemas[tool].problem(args):
            raise NodeFailed("invalid_args", f"The arguments do not fit `{tool}`: {problem}.")

    def _needs_integers(self, json: bytes) -> bool:
        """Whether the arguments may hold a `500.0` that must be sent as `500`. The verifier overrides this."""
        return may_hold_whole_floats(json)

    def _artifacts_in(self, frame: Frame, args: Json) -> frozenset[Handle]:
        named: set[Handle] = set()
        replace_handles(args, lambda handle, _: named.add(handle))
        allowed = frozenset(handle for handle in named if self.state.results.may_open(frame.table, handle))
        for handle in allowed:
            self._begin_slow_work()
            self.artifact_store.check(handle)
        return allowed

    def items(self, frame: Frame) -> list[Json]:
        """The list that a `for_each` frame goes through. It is not in the log, since it can be computed again."""
        if frame.id not in self._items:
            items, most = _decoded(self._evaluate(frame, frame.step.items)), frame.step.max_items
            if not isinstance(items, list):
                raise NodeFailed("expression_failed", f"`for_each.items` must be a list, and is {_excerpt(items)}.")
            if len(items) > most:
                message = f"The list has {len(items):,} items, and at most {most:,} were approved."
                raise NodeFailed("too_many_items", message, len(items))
            self._items[frame.id] = items
        return self._items[frame.id]

    def check_items(self, frame: Frame) -> int:
        """Checks the arguments of all of a list's items, so that a bad one stops every call. Gives their count."""
        items = self.items(frame)
        if len(items) > _LONG_LIST:
            self._begin_slow_work()
        kept, size = {}, 0
        for item, arguments in enumerate(self.item_arguments(frame)):
            # An artifact must still be there when its call is entered.
            if (size := size + len(arguments.json)) <= LARGE_VALUE_BYTES and not arguments.artifacts:
                kept[item] = arguments
        self._checked[frame.id] = kept
        return len(items)

    def item_arguments(self, frame: Frame, first: int = 0) -> Iterator[Arguments]:
        """The arguments of a list's items, from this index on."""
        loop, items = Loop(frame, 0), self.items(frame)
        for index in range(first, len(items)):
            try:
                yield self.arguments(loop.item_frame(index))
            except NodeFailed as failure:
                where = f"No call was made, because of the item at index {index}, {_excerpt(items[index])}."
                raise NodeFailed(failure.error.code, f"{where} {failure.error.message}", len(items)) from None

    def forget_list(self, frame: Frame) -> None:
        self._items.pop(frame.id, None)
        self._checked.pop(frame.id, None)

    def poll_result_if_done(self, frame: Frame) -> Payload | None:
        """The result of the frame's latest poll, if its condition holds for that."""
        assert frame.polled
        holds = _decoded(self._evaluate(frame, frame.step.poll_condition))
        if not isinstance(holds, bool):
            raise NodeFailed("expression_failed", f"`poll.until` must give a boolean, and gave {_excerpt(holds)}.")
        if holds and not frame.polled.is_in_memory:
            self._begin_slow_work()
        return self.state.values.read(frame.polled) if holds else None

    def loop_result(self, loop: Loop) -> Payload:
        """The value of a `for_each` node whose items have settled."""
        refs = [*loop.results.values(), *loop.errors.values()]
        size = sum(ref.size for ref in refs)
        if size > INLINE_VALUE_BYTES or not all(ref.is_in_memory for ref in refs):
            self._begin_slow_work()
        artifacts = tuple(handle for _, ref in sorted(loop.results.items()) for handle in ref.artifacts)
        if size > LARGE_VALUE_BYTES:
            result = Payload.of_spill(self.artifact_store.put_stream(self._loop_json(loop)), artifacts)
        else:
            result = Payload.of(b"".join(self._loop_json(loop)), self.artifact_store, artifacts)
        self.forget_list(loop.frame)
        return result

    def _loop_json(self, loop: Loop) -> Iterator[bytes]:
        """The JSON of `loop_result` in pieces, so that the results are never all in memory."""
        if not (loop.errors or loop.frame.step.continues_on_error):
            yield from json_array(json for _, json in self._in_order(loop.results))
            return
        items = self.items(loop.frame)
        done = (encode({"index": n, "item": items[n], "value": Raw(json)}) for n, json in self._in_order(loop.results))
        errors = ((n, decode(json)["error"]) for n, json in self._in_order(loop.errors))
        if loop.status == "failed":
            yield b'{"error":%b,"done":' % encode(next(errors)[1])
            yield from json_array(done)
        else:
            yield b'{"done":'
            yield from json_array(done)
            yield b',"failed":'
            yield from json_array(encode({"index": n, "item": items[n], "error": error}) for n, error in errors)
        yield b"}"

    def _in_order(self, refs: dict[int, ValueRef]) -> Iterator[tuple[int, bytes]]:
        indexes = sorted(refs)
        payloads = self.state.values.read_all(refs[index] for index in indexes)
        return zip(indexes, (payload.json(self.artifact_store) for payload in payloads), strict=True)

    def _evaluate(self, frame: Frame, formula: Formula | None = None) -> Json | Raw:
        """Evaluates a formula, by default the node's own: as light work if that is enough, and otherwise as heavy."""
        formula = formula or frame.step.formula
        if formula.is_constant:
            return formula.evaluate(_Scope(self, frame))
        try:
            if formula is not self._heavy_formula:
                try:
                    return self._evaluate_light(frame, formula)
                except _TooHeavy:
                    self._heavy_formula = formula
            self._begin_slow_work()
            self._heavy_formula = None
            return Raw(self._evaluate_heavy(frame, formula))
        except ExpressionFailed as error:
            raise NodeFailed("expression_failed", str(error)) from None

    def _evaluate_light(self, frame: Frame, formula: Formula) -> Json:
        most = allowance = self._budget.allowance(self.state.now) if self._offload else MAX_WORK
        if self._work_left is not None and self._work_left < most:
            allowance = self._work_left
        evaluation = Evaluation(_Scope(self, frame), allowance)
        try:
            return formula.evaluate_in(evaluation)
        except ExpressionFailed:
            if evaluation.work_left >= 0 or allowance == MAX_WORK:
                raise
            raise (_TooHeavy if allowance == most else DeferToNextBatch) from None
        finally:
            spent = allowance - evaluation.work_left if evaluation.work_left > 0 else allowance
            self._budget.spend(spent)
            if self._work_left is not None:
                self._work_left -= spent

    def _evaluate_heavy(self, frame: Frame, formula: Formula) -> bytes:
        assert self._offload
        job = Job(formula.template, {})
        for name in formula.references:
            if name == ITEM and frame.loop:
                job.values[name] = encode(self.value_of(frame, name))
                continue
            with suppress(KeyError):  # The node did not run on this route, which `default` allows for.
                job.values[name] = self.state.values.read(self._find(frame, name)).json(self.artifact_store)
        while True:
            try:
                return self._offload(job)
            except ArtifactNeeded as needed:
                self._add_artifacts(job, frame, *needed.args)

    def _add_artifacts(self, job: Job, frame: Frame, needed: Json, max_bytes: int) -> None:
        """Adds the artifact that a job needs, and doubles how many it has, so that it starts over only a few times."""
        content, handle = self.read_artifact(frame, needed, max_bytes), as_handle(needed)
        assert handle
        others = [each for each in self.state.results.artifacts(frame.table) if each not in job.artifacts]
        at = others.index(handle)
        nearest = sorted(range(len(others)), key=lambda index: abs(index - at))[1 : len(job.artifacts) + 1]
        job.artifacts[handle] = content
        for other in (others[index] for index in nearest):
            if other.size <= LARGE_VALUE_BYTES:
                with suppress(RunBlocked):  # It may never be read.
                    job.artifacts[other] = self.artifact_store.read_masked(other)

    def value_of(self, frame: Frame, name: str) -> Json:
        """What a name stands for in the frame's expressions. Raises KeyError if that node did not run on its route."""
        if name == ITEM and frame.loop and frame.item is not None:
            return self.items(frame.loop.frame)[frame.item]
        ref = self._find(frame, name)
        if ref not in self._decoded:
            # The items of a list share one decoding, where a heavy evaluation would repeat it for each.
            if ref.size > LARGE_VALUE_BYTES and self._offload and not frame.loop:
                raise _TooHeavy
            if not ref.is_in_memory:
                self._begin_slow_work()
            if len(self._decoded) == _VALUES_KEPT_DECODED:
                del self._decoded[next(iter(self._decoded))]
            self._decoded[ref] = self.state.values.read(ref).load(self.artifact_store)
        return self._decoded[ref]

    def _find(self, frame: Frame, name: str) -> ValueRef:
        return frame.polled if frame.polled and name == RESULT else self.state.results.find(frame.table, name)

    def read_artifact(self, frame: Frame, handle: Json, max_bytes: int) -> bytes:
        """An artifact's content for one of the frame's expressions, with secrets masked."""
        found = as_handle(handle)
        if not found or not self.state.results.may_open(frame.table, found):
            raise ExpressionFailed(f"{_excerpt(handle)} is not an artifact that was made on this route.")
        if found.size > max_bytes:
            raise ExpressionFailed(f"The artifact has {found.size:,} bytes; an expression reads {max_bytes:,} at most.")
        self._begin_slow_work()
        return self.artifact_store.read_masked(found)

    def _begin_slow_work(self) -> None:
        if self._work_left is not None:
            raise DeferToNextBatch
        self._slow_work_at = self.state.now


@dataclass(slots=True)
class _Scope:
    """What one frame's expressions can see."""

    evaluator: Evaluator
    frame: Frame

    def value(self, name: str) -> Json:
        return self.evaluator.value_of(self.frame, name)

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        return self.evaluator.read_artifact(self.frame, handle, max_bytes)


def json_array(entries: Iterable[bytes]) -> Iterator[bytes]:
    """A JSON array in pieces, from the JSON of its entries."""
    yield b"["
    for position, entry in enumerate(entries):
        yield b"," + entry if position else entry
    yield b"]"


def _decoded(value: Json | Raw) -> Json:
    return decode(value) if type(value) is Raw else value


def _excerpt(value: Json) -> str:
    text = encode(value).decode()
    return text if len(text) <= 80 else f"{text[:80]}…"
