"""Compares a call with those that the plan's relatives have made, to reuse a result or to catch a repeated write.

A *family* is an original plan and all its clones. A frame is one execution of a node.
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
from plangate.runs.core.matching import CallIndex, by_content, callee_key
from plangate.runs.core.program import Step


@dataclass(frozen=True, slots=True, eq=False)
class FamilyCall:
    """A frame of a relative's run in which a tool or a model was really invoked."""

    ref: CallRef
    frame: FrameRecord
    outcome: CallOutcome
    has_arguments: bool
    """False if they were in an artifact that is lost. It then counts as the same as any call of its tool."""


def calls_of(history: History, artifact_store: ArtifactStore) -> Iterator[tuple[FamilyCall, Json]]:
    """Each call that the run made, with its arguments."""
    for frame in history.frames.values():
        if frame.was_invoked:
            ref, args = CallRef(history.program.frozen.plan, frame.id), frame.sent_arguments(artifact_store)
            yield FamilyCall(ref, frame, frame.outcome, args is not None), args


class Precedent(NamedTuple):
    """How a call relates to an `earlier` one of the family. A repeat is `acknowledged` if the approver allowed it."""

    kind: Literal["new", "reused", "acknowledged", "repeat"] = "new"
    earlier: FamilyCall | None = None


class Family:
    """The calls of a plan's relatives, oldest run first. Plans `unreadable` to its author lend it no results."""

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
            lost = () if call.has_arguments else (ALL_ARGUMENTS,)
            self._index.add(call, callee_key(call.frame.step), by_content(args), lost)
            self._run_order.setdefault(call.ref.plan, len(self._run_order))
            self.calls.append(call)
            self.by_node[call.frame.step.id].append(call)

    def same_as(self, tool: str, args: Json) -> list[FamilyCall]:
        return self._index.exactly(tool, by_content(args))

    def is_reusable(self, call: FamilyCall) -> bool:
        return call.outcome == "completed" and call.has_arguments and call.ref.plan not in self._unreadable

    def compare(
        self, step: Step, calls: Sequence[Json], reused: Collection[CallRef] = (), repeated: Collection[CallRef] = ()
    ) -> list[Precedent]:
        """The precedent of each of one frame's calls. `reused` and `repeated` are those already used up."""
        precedents, callee, allowed = [Precedent()] * len(calls), callee_key(step), self._acknowledged
        calls = [by_content(args) for args in calls]
        now_reused: set[CallRef] = set()

        def rank(call: FamilyCall) -> tuple[int, ...]:
            """The node's own calls come first, and for reads the latest run's, whose data is the freshest."""
            return call.frame.step.id != step.id, 0 if step.has_effect else -self._run_order[call.ref.plan]

        def mark(
            kind: Literal["reused", "acknowledged", "repeat"],
            usable: Callable[[FamilyCall], bool],
            shared: bool = False,
        ) -> None:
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
            # Its author expects it to be done already, so other arguments may well be the same work.
            others = set(self.by_node.get(step.id, ())).difference(self.same_as(callee, calls[0]))
            done = (call for call in others if call.outcome == "completed" and would_repeat(call))
            if earlier := min(done, key=lambda call: (call.ref.plan, call.ref.frame), default=None):
                return [Precedent("repeat", earlier)]
        mark("repeat", lambda call: would_repeat(call) and call.ref not in allowed)
        mark("acknowledged", lambda call: would_repeat(call) and call.ref in allowed and call.ref not in repeated)
        mark("repeat", would_repeat, shared=True)  # An acknowledgement serves once.
        return precedents


def _meets_poll(call: FamilyCall, step: Step) -> bool:
    """Whether the step waits for no condition, or for the one that this call's result met."""
    earlier = call.frame.status == "ok" and call.frame.step.poll  # A late result was never checked.
    return not step.poll or bool(earlier and earlier.until == step.poll.until)
