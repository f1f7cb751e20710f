"""Compares a call with those that the plan's relatives have made, to reuse a result or to catch a repeated write.

A *family* is an original plan and all its clones, which are each other's *relatives*. A `Step` is a compiled node, and
a frame is one execution of it. A *write* is a call that changes something (`has_effect`).
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from plangate.common.jsontext import Json
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.runs.core.events import CallRef
from plangate.runs.core.handles import ArtifactStore
from plangate.runs.core.history import CallOutcome, FrameRecord, History
from plangate.runs.core.matching import CallIndex, callee_key, without_file_locations
from plangate.runs.core.program import Step


@dataclass(frozen=True, slots=True, eq=False)
class FamilyCall:
    """A frame of a relative's run in which a tool or a model was really invoked."""

    ref: CallRef  # the relative's plan id and the frame's id
    frame: FrameRecord
    outcome: CallOutcome
    arguments_are_known: bool
    """False if its arguments were stored in a file that is lost. The call then matches any call of the same tool."""


def calls_of(history: History, artifact_store: ArtifactStore) -> Iterator[tuple[FamilyCall, Json]]:
    """Each call that the run made, with its arguments."""
    for frame in history.frames.values():
        if frame.was_invoked:
            ref, args = CallRef(history.program.frozen.plan, frame.id), frame.sent_arguments(artifact_store)
            yield FamilyCall(ref, frame, frame.outcome, args is not None), args


class Precedent(NamedTuple):
    """Whether the family has already made a call, and what follows from that.

    `new`: nothing matches. `reused`: the result of `earlier` stands in for the call. `acknowledged`: the call repeats
    the write `earlier`, as the approver allowed. `repeat`: it may repeat that write, and nobody has allowed it.
    """

    kind: Literal["new", "reused", "acknowledged", "repeat"] = "new"
    earlier: FamilyCall | None = None


class Family:
    """The calls that a plan's relatives have made, oldest run first.

    No result is reused from the `unreadable` plans, which this plan's author may not read. `acknowledged` are the calls
    that its approver allowed it to repeat, once each.
    """

    def __init__(
        self,
        calls: Iterable[tuple[FamilyCall, Json]],
        unreadable: Collection[str] = (),
        acknowledged: Collection[CallRef] = (),
    ) -> None:
        self._unreadable, self._acknowledged = frozenset(unreadable), frozenset(acknowledged)
        self._index: CallIndex[FamilyCall] = CallIndex()
        self.calls: list[FamilyCall] = []
        self.by_node: dict[str, list[FamilyCall]] = defaultdict(list)
        self._run_order: dict[str, int] = {}
        for call, args in calls:
            lost = () if call.arguments_are_known else (ALL_ARGUMENTS,)
            self._index.add(call, callee_key(call.frame.step), without_file_locations(args), lost)
            self._run_order.setdefault(call.ref.plan, len(self._run_order))
            self.calls.append(call)
            self.by_node[call.frame.step.id].append(call)

    def with_same_arguments(self, tool: str, args: Json) -> list[FamilyCall]:
        return self._index.exactly(tool, without_file_locations(args))

    def is_reusable(self, call: FamilyCall) -> bool:
        return call.outcome == "completed" and call.arguments_are_known and call.ref.plan not in self._unreadable

    def compare(
        self, step: Step, calls: Sequence[Json], reused: Collection[CallRef] = (), repeated: Collection[CallRef] = ()
    ) -> list[Precedent]:
        """The precedent of each of one frame's `calls`, which are given as their arguments.

        `reused` and `repeated` are the family's calls that this run has already reused or repeated. A run may do
        that only once with each.
        """
        precedents, callee, allowed = [Precedent()] * len(calls), callee_key(step), self._acknowledged
        calls = [without_file_locations(args) for args in calls]
        now_reused: set[CallRef] = set()

        def rank(call: FamilyCall) -> tuple[int, ...]:
            """Prefers calls by a node with the same id, and then, for reads, the latest run, whose data is freshest."""
            return call.frame.step.id != step.id, 0 if step.has_effect else -self._run_order[call.ref.plan]

        def mark(
            kind: Literal["reused", "acknowledged", "repeat"],
            usable: Callable[[FamilyCall], bool],
            shared: bool = False,
        ) -> None:
            """Gives `kind` to each unmatched call that equals a `usable` one. If `shared`, many may match one."""
            new = [position for position, precedent in enumerate(precedents) if not precedent.earlier]
            matches = self._index.match(callee, [calls[position] for position in new], usable, shared=shared, rank=rank)
            for position, earlier in zip(new, matches, strict=True):
                if earlier:
                    precedents[position] = Precedent(kind, earlier)

        def would_repeat(call: FamilyCall) -> bool:
            return call.outcome != "did_not_happen" and call.ref not in reused and call.ref not in now_reused

        if step.reuse:
            mark("reused", lambda call: self.is_reusable(call) and call.ref not in reused and _meets_poll(call, step))
            now_reused.update(precedent.earlier.ref for precedent in precedents if precedent.earlier)
        if not step.has_effect:
            return precedents
        if step.reuse and not step.items and not now_reused:
            # The author expected to reuse a result, but no arguments match. If this node has completed a write with
            # other arguments, this call may well repeat it.
            others = set(self.by_node.get(step.id, ())).difference(self.with_same_arguments(callee, calls[0]))
            done = (call for call in others if call.outcome == "completed" and would_repeat(call))
            if earlier := min(done, key=lambda call: (call.ref.plan, call.ref.frame), default=None):
                return [Precedent("repeat", earlier)]
        mark("repeat", lambda call: would_repeat(call) and call.ref not in allowed)
        mark("acknowledged", lambda call: would_repeat(call) and call.ref in allowed and call.ref not in repeated)
        mark("repeat", would_repeat, shared=True)  # Any further match is a repeat: an acknowledgement serves once.
        return precedents


def _meets_poll(call: FamilyCall, step: Step) -> bool:
    """Whether the step does not poll, or polls until the same condition that this call's result met."""
    # A result that came after its frame had given up was never checked against the condition.
    earlier = call.frame.status == "ok" and call.frame.step.poll
    return not step.poll or bool(earlier and earlier.until == step.poll.until)
