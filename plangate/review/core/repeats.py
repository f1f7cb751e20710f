"""Finds what a plan would do again of what its family has done. A family is an original plan and all its clones.

The approver is shown this list, and acknowledges it. The run compares each call again by its real arguments, and asks
a person about any repeat that was not listed. To *keep* a node is to set its `reuse`, so that it takes the recorded
result of an earlier call in place of making the call again.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from plangate.common.jsontext import JsonObject, encode
from plangate.common.wording import counted, quoted
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.issues import Issue
from plangate.plans.core.nodes import Call, Reason, class_of
from plangate.plans.core.preview import Preview, ShownCall
from plangate.runs.core.events import CallRef
from plangate.runs.core.family_calls import Family, FamilyCall
from plangate.runs.core.history import CallOutcome
from plangate.runs.core.matching import signature

_MAX_NAMED = 3
_OUTCOME_WORDS: dict[CallOutcome, str] = {
    "completed": "completed",
    "failed": "failed, but may still have had its effect",
    "unknown": "may have happened",
    "running": "is still in flight",
    "did_not_happen": "did not happen, by an admin's answer",
}


class PastCalls(NamedTuple):
    """The calls of one node, in one plan, that ended in one way."""

    plan: str
    node: str
    outcome: CallOutcome
    times: int

    @property
    def how_it_ended(self) -> str:
        return _OUTCOME_WORDS[self.outcome] + (f" ({self.times:,} calls)" if self.times > 1 else "")


class VisibleCalls(NamedTuple):
    """Some of the family's calls, as one reader may be told of them."""

    readable: list[PastCalls]
    unreadable: int
    """How many were made in plans that the reader may not read."""


def visible_calls(calls: Iterable[FamilyCall], unreadable: Container[str]) -> VisibleCalls:
    counts = Counter((call.ref.plan, call.frame.step.id, call.outcome) for call in calls)
    readable = [PastCalls(*key, times) for key, times in counts.items() if key[0] not in unreadable]
    return VisibleCalls(readable, counts.total() - sum(each.times for each in readable))


@dataclass(frozen=True, slots=True)
class ComparedNode:
    """A node that calls a tool or a model, with the family's calls that are like its own."""

    node: str
    earlier: list[FamilyCall]
    may_repeat: list[FamilyCall]
    """Those of them whose effect it may have again."""
    has_reuse: bool
    can_keep: bool
    """Whether it lacks `reuse`, and has an earlier result that it could take."""
    is_poll: bool


@dataclass(slots=True)
class CallCounts:
    """A plan's calls that have an effect, by how they compare with the family's."""

    reused: int = 0
    new: int = 0
    repeated: int = 0
    done_since: int = 0
    """How many of the reused ones the preview shows as calls, because the family completed them after it was made."""
    uncounted_nodes: dict[str, None] = field(default_factory=dict)
    """The nodes whose calls can't be counted, because their arguments are known only during the run."""


@dataclass(frozen=True, slots=True)
class Repeats:
    """A plan compared with all that its family has done."""

    family: Family
    nodes: list[ComparedNode]
    listed: dict[CallRef, FamilyCall]
    """The family's calls whose effect the plan may have again. An acknowledgement covers each of them once."""
    counts: CallCounts | None
    """None for a draft with blocking issues."""
    reused_reads: tuple[str, ...] = ()
    """The nodes that take a recorded answer, in place of reading or of asking a model."""

    @property
    def repeating(self) -> list[ComparedNode]:
        """The nodes that may repeat an effect, which an approver must acknowledge."""
        return [node for node in self.nodes if node.may_repeat]

    @property
    def calls_made(self) -> int:
        """How many calls to tools the family has made, counting each retry."""
        return sum(len(call.frame.calls) for call in self.family.calls if call.frame.step.tool)

    @property
    def acknowledged(self) -> dict[str, list[int]]:
        """`listed`, as an approval records it: by plan, the ids of the frames (executions of steps) of those calls."""
        frames = defaultdict(list)
        for ref in self.listed:
            frames[ref.plan].append(ref.frame)
        return dict(frames)

    @property
    def fingerprint(self) -> str:
        """A hash of what is listed, which also changes when the family has another effect. Empty if nothing is."""
        nodes = sorted(each.node for each in self.repeating)
        attempts = sum(len(call.frame.calls) for call in self.family.calls if call.frame.step.has_effect)
        return hashlib.sha256(encode([nodes, attempts, self.acknowledged])).hexdigest() if nodes else ""

    def issues(self, unreadable: Container[str]) -> list[Issue]:
        """A `repeats_effect` for each repeating node. The calls of `unreadable` plans are only counted."""
        shared = {id(node.may_repeat): node.may_repeat for node in self.repeating}
        visible = {key: visible_calls(calls, unreadable) for key, calls in shared.items()}
        return [_repeat_issue(node, visible[id(node.may_repeat)]) for node in self.repeating]


def compare(plan: Frozen, family: Family, preview: Preview | None) -> Repeats:
    """Compares the calls in the plan's `preview` (dry run) with the family's. A draft with blocking issues has none."""
    comparison = _Comparison(plan, family, preview)
    definitions = plan.document.nodes.items()
    nodes = [comparison.of_node(node, each) for node, each in definitions if class_of(each) in (Call, Reason)]
    counts = comparison.counts if preview else None
    return Repeats(family, nodes, comparison.listed, counts, tuple(comparison.reused_reads))


class _Comparison:
    """Compares one node at a time, and gathers `listed` and `counts`. Its caches go by the `id` of a list of calls."""

    def __init__(self, plan: Frozen, family: Family, preview: Preview | None) -> None:
        self._tools, self._family, self._knows_calls = plan.tools, family, preview is not None
        self.listed: dict[CallRef, FamilyCall] = {}
        self.counts = CallCounts()
        self._planned: dict[str, list[ShownCall]] = defaultdict(list)
        for planned in preview.calls if preview else ():
            self._planned[planned.node].append(planned)
        self.reused_reads: dict[str, None] = {}
        self._results_left: dict[int, int] = {}
        for reused in preview.reused if preview else ():
            if class_of(plan.document.nodes[reused.node]) is Call and self._has_effect(reused.tool):
                self.counts.reused += reused.times
                self._take_results(family.same_as(reused.tool, reused.args), reused.times)
            else:
                self.reused_reads[reused.node] = None
        self._tools_called = {call.frame.step.tool.name for call in family.calls if call.frame.step.tool}
        self._by_definition: dict[str, list[FamilyCall]] = defaultdict(list)
        for calls in family.by_node.values():
            texts = {step: _definition_key(step.node.model_dump()) for step in {call.frame.step for call in calls}}
            for call in calls:
                self._by_definition[texts[call.frame.step]].append(call)
        self._repeats_cache: dict[tuple[int, bool], list[FamilyCall]] = {}
        self._has_reusable: dict[int, bool] = {}

    def _has_effect(self, tool: object) -> bool:
        """False only for a known read-only tool. A draft may name one that is not there."""
        return not (isinstance(tool, str) and tool in self._tools and self._tools[tool].effect == "read")

    def of_node(self, node: str, definition: JsonObject) -> ComparedNode:
        """Finds earlier calls in two ways: `similar` by the node's id or text, and `same` by each call's arguments."""
        has_reuse, planned = definition.get("reuse") is True, self._planned[node]
        similar = self._family.by_node.get(node) or self._by_definition.get(_definition_key(definition), [])
        same = [None if _has_unknowns(call) else self._family.same_as(call.tool, call.args) for call in planned]
        may_repeat: list[FamilyCall] = []
        if class_of(definition) is Call and self._has_effect(definition.get("tool")):
            repeated = [None if calls is None else self._list_repeats(calls, has_reuse) for calls in same]
            for call, alike, earlier in zip(planned, same, repeated, strict=True):
                self._count(call, self._take_results(alike, call.times) if has_reuse else 0, earlier)
            # Only a fully known list is judged by its arguments alone. A single call may be a repeat with other ones.
            arguments_decide = self._knows_calls and None not in same and (definition.get("for_each") or not planned)
            may_repeat = ([] if arguments_decide else self._list_repeats(similar, has_reuse)) or _joined(repeated)
        can_keep = not has_reuse and any(self._can_reuse(calls) for calls in ([similar] if similar else same) if calls)
        is_poll = bool(definition.get("poll"))
        return ComparedNode(node, similar or _joined(same), may_repeat, has_reuse, can_keep, is_poll)

    def _can_reuse(self, calls: list[FamilyCall]) -> bool:
        if id(calls) not in self._has_reusable:
            self._has_reusable[id(calls)] = any(map(self._family.is_reusable, calls))
        return self._has_reusable[id(calls)]

    def _list_repeats(self, calls: list[FamilyCall], has_reuse: bool) -> list[FamilyCall]:
        """Returns the calls that may have had their effect and are not reused, and adds them to `listed`."""
        # Many nodes can share one of these lists, so each is gone through once.
        if calls and (key := (id(calls), has_reuse)) not in self._repeats_cache:
            self._repeats_cache[key] = [
                call
                for call in calls
                if call.outcome != "did_not_happen" and not (has_reuse and self._family.is_reusable(call))
            ]
            self.listed.update((call.ref, call) for call in self._repeats_cache[key])
        return self._repeats_cache.get((id(calls), has_reuse), [])

    def _take_results(self, calls: list[FamilyCall] | None, most: int) -> int:
        """Uses up to `most` of these calls' recorded results, each of which serves once. Returns how many."""
        if not calls:
            return 0
        if id(calls) not in self._results_left:
            self._results_left[id(calls)] = sum(map(self._family.is_reusable, calls))
        taken = min(most, self._results_left[id(calls)])
        self._results_left[id(calls)] -= taken
        return taken

    def _count(self, call: ShownCall, reused: int, earlier: list[FamilyCall] | None) -> None:
        """Adds a planned call to `counts`. `earlier` are the calls that it repeats, or None if that is not known."""
        self.counts.reused += reused
        self.counts.done_since += reused
        if earlier:
            self.counts.repeated += call.times - reused
        elif call.list_later or (earlier is None and call.tool in self._tools_called):
            self.counts.uncounted_nodes[call.node] = None
        elif not call.on_failure:
            self.counts.new += call.times - reused


def _has_unknowns(call: ShownCall) -> bool:
    return bool(call.later or call.list_later)


def _joined(lists: list[list[FamilyCall] | None]) -> list[FamilyCall]:
    """The calls of all these lists. A lone list is not copied, so that the nodes which share it still do."""
    distinct = list({id(calls): calls for calls in lists if calls}.values())
    return distinct[0] if len(distinct) == 1 else [call for calls in distinct for call in calls]


def _definition_key(definition: JsonObject) -> str:
    """A key that is equal for two nodes with the same text, whatever their ids."""
    loop = definition.get("for_each")
    items = loop.get("items") if isinstance(loop, dict) else None
    return signature(str(definition.get("tool")), [definition.get("prompt"), definition.get("args", {}), items])


def _outcomes(node: ComparedNode, earlier: VisibleCalls) -> Iterator[str]:
    for past in earlier.readable[-_MAX_NAMED:]:
        yield f"in `{past.plan}`{'' if past.node == node.node else f', as `{past.node}`,'} it {past.how_it_ended}"
    if (more := len(earlier.readable) - _MAX_NAMED) > 0:
        yield f"and there are {more:,} more"
    if earlier.unreadable:
        yield f"{counted(earlier.unreadable, 'call')} in plans that you may not read"


def _repeat_issue(node: ComparedNode, earlier: VisibleCalls) -> Issue:
    message = f"{quoted(node.node)} may repeat what the plan's family has done: {'; '.join(_outcomes(node, earlier))}."
    keep = "If what is done must not happen again, keep the node's results, which sets `reuse: true`. "
    fix = f"{keep if node.can_keep else ''}The approver acknowledges each repeat that remains."
    return Issue("repeats_effect", "advisory", message, fix, node=node.node)
