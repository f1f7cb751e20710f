"""Computes a node's value, its list of items or its call's arguments, from the results of the nodes before it.

A *frame* is one execution of a node, and its *route* is the path that led to it. A `Formula` is JSON with expressions,
and *work* is counted in evaluation steps. A *light* formula is evaluated in this process, and a *heavy* one, which
computes for long or reads a large value, in another. A *batch* is the run's events that commit together. *Slow work* is
whatever would delay that commit: a heavy formula, a long `for_each` list, or the use of artifact (file) storage.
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
"""Above this size, decoding a value is heavy, and the result of a `for_each` node is streamed to storage."""
_VALUES_KEPT_DECODED = 32
_LONG_LIST_ITEMS = 100
"""Checking the arguments of more items than this is slow work."""
_MARKER_BYTES = encode(MARKER)  # the JSON key that marks a handle, which is a reference to an artifact


class NodeFailed(Exception):
    """The frame fails before any call is made, for example because an argument fails its guard (a schema)."""

    def __init__(self, code: str, message: str, unattempted_items: int = 0) -> None:
        self.error, self.unattempted_items = Error(code, message), unattempted_items


class DeferToNextBatch(Exception):
    """The work is slow, and this batch has events that must commit now. The work is redone first in the next batch."""


class _TooHeavy(Exception):
    """The expression needs more work, or reads a larger value, than this process should take on."""


class Arguments(NamedTuple):
    """A call's arguments, checked and encoded."""

    json: bytes
    artifacts: frozenset[Handle]
    """The stored files that the arguments name and that the call may open."""


class Evaluator:
    """Evaluates the expressions of one run: light ones itself, and heavy ones through `offload`, if there is one.

    Its methods raise NodeFailed where the plan is at fault, and RunBlocked where an artifact is missing.
    """

    def __init__(self, state: RunState, artifact_store: ArtifactStore, offload: Offload | None = None) -> None:
        self.state, self.artifact_store, self._offload = state, artifact_store, offload
        self._work_left: int | None = None
        """The work that may still be done before this batch commits. None unless `limit_work` is on."""
        self._budget = WorkBudget()  # limits the light work per second, across batches
        self._heavy_formula: Formula | None = None
        """A formula that proved heavy and was deferred. The next batch does not try it as light again."""
        self._slow_work_at = NEVER
        """The time of the latest batch in which slow work was done."""
        self._items: dict[int, list[Json]] = {}
        """The items of each `for_each` list, by the id of its frame."""
        self._checked: dict[int, dict[int, Arguments]] = {}
        """By the list's frame id and the item's index: arguments cached by `check_items`, up to a total size."""
        self._decoded: dict[ValueRef, Json] = {}

    def limit_work(self, is_limited: bool) -> None:
        """While limited, slow work raises DeferToNextBatch, and so does more than LIGHT_WORK in total."""
        if not is_limited or self._work_left is None:
            self._work_left = LIGHT_WORK if is_limited else None

    def exact_time(self) -> datetime:
        """The batch's time, to count a wait from. While limited, it defers if slow work has made that time stale."""
        if self._work_left is not None and self._slow_work_at == self.state.now:
            raise DeferToNextBatch
        return self.state.now

    def value(self, frame: Frame) -> Json | Raw:
        """The value of a node that only computes. The result of a heavy formula stays encoded, as `Raw`."""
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
            items, max_items = _decoded(self._evaluate(frame, frame.step.items)), frame.step.max_items
            if not isinstance(items, list):
                raise NodeFailed("expression_failed", f"`for_each.items` must be a list, and is {_excerpt(items)}.")
            if len(items) > max_items:
                message = f"The list has {len(items):,} items, and at most {max_items:,} were approved."
                raise NodeFailed("too_many_items", message, len(items))
            self._items[frame.id] = items
        return self._items[frame.id]

    def check_items(self, frame: Frame) -> int:
        """Checks the arguments of all of a list's items, so that a bad one stops every call. Gives their count."""
        items = self.items(frame)
        if len(items) > _LONG_LIST_ITEMS:
            self._begin_slow_work()
        kept, size = {}, 0
        for item, arguments in enumerate(self.item_arguments(frame)):
            # Arguments with artifacts are not cached, so that each file is checked again just before its call.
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
        """The result of the frame's latest poll, if that result meets the `poll.until` condition."""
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
        light_limit = allowance = self._budget.allowance(self.state.now) if self._offload else MAX_WORK
        if self._work_left is not None and self._work_left < light_limit:
            allowance = self._work_left
        evaluation = Evaluation(_Scope(self, frame), allowance)
        try:
            return formula.evaluate_in(evaluation)
        except ExpressionFailed:
            if evaluation.work_left >= 0 or allowance == MAX_WORK:
                raise
            raise (_TooHeavy if allowance == light_limit else DeferToNextBatch) from None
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
        """Adds the needed artifact and its neighbors. Doubling the job's artifacts each time keeps restarts few."""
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
        """Call this before slow work. It raises DeferToNextBatch while work is limited."""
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
