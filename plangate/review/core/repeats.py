"""Finds the calls of a plan that may repeat a call made by its *family*: an original plan and all its clones.

The approver is shown this list, and acknowledges it. The run compares each call again by its real arguments, and asks
a person about any repeat that was not listed. To *keep* a node is to set its `reuse`, so that it takes the recorded
result of an earlier call in place of making the call again. A *frame* is one execution of a node (or *step*).
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from plangate.common.jsontext import JsonObject, encode
from plangate.common.wording import counted, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.issues import Issue
from plangate.plans.core.nodes import Call, Reason, class_of
from plangate.plans.core.preview import Preview, ShownCall
from plangate.runs.core.events import CallRef
from plangate.runs.core.family_calls import Family, FamilyCall
from plangate.runs.core.history import CallOutcome
from plangate.runs.core.matching import signature
from plangate.runs.core.preview.kept_results import KeptResults, Taker

_MAX_OUTCOMES_NAMED = 3  # how many `PastCalls` an issue's message spells out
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
    call_count: int

    @property
    def how_it_ended(self) -> str:
        return _OUTCOME_WORDS[self.outcome] + (f" ({self.call_count:,} calls)" if self.call_count > 1 else "")


class VisibleCalls(NamedTuple):
    """Some of the family's calls as one user sees them: described if the user may read their plan, or else counted."""

    readable: list[PastCalls]
    unreadable: int
    """How many calls were made in plans that the user may not read."""


def visible_calls(calls: Iterable[FamilyCall], unreadable: Container[str]) -> VisibleCalls:
    counts = Counter((call.ref.plan, call.frame.step.id, call.outcome) for call in calls)
    readable = [PastCalls(*key, count) for key, count in counts.items() if key[0] not in unreadable]
    return VisibleCalls(readable, counts.total() - sum(each.call_count for each in readable))


@dataclass(frozen=True, slots=True)
class ComparedNode:
    """A node that calls a tool or a model, with the family's calls that are like its own."""

    node: str
    earlier: list[FamilyCall]
    may_repeat: list[FamilyCall]
    """The family's calls whose effect this node may have again."""
    has_reuse: bool
    can_keep: bool
    """Whether the node lacks `reuse`, and there is an earlier result that it could take."""
    is_poll: bool  # whether the node repeats its call until a condition holds


@dataclass(slots=True)
class CallCounts:
    """A plan's calls that have an effect, by how they compare with the family's."""

    reused: int = 0
    new: int = 0
    repeated: int = 0
    done_since: int = 0
    """How many of `reused` the preview still lists as calls to make, as the family completed them after the preview."""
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
        """`listed`, as an approval records it: by plan, the ids of the frames that made those calls."""
        frames = defaultdict(list)
        for ref in self.listed:
            frames[ref.plan].append(ref.frame)
        return dict(frames)

    @property
    def fingerprint(self) -> str:
        """A hash of the repeats, which also changes when the family attempts another write. Empty with no repeats."""
        nodes = sorted(each.node for each in self.repeating)
        attempts = sum(len(call.frame.calls) for call in self.family.calls if call.frame.step.has_effect)
        return hashlib.sha256(encode([nodes, attempts, self.acknowledged])).hexdigest() if nodes else ""

    def issues(self, unreadable: Container[str]) -> list[Issue]:
        """A `repeats_effect` issue for each repeating node. The calls of `unreadable` plans are only counted."""
        shared = {id(node.may_repeat): node.may_repeat for node in self.repeating}
        visible = {key: visible_calls(calls, unreadable) for key, calls in shared.items()}
        return [_repeat_issue(node, visible[id(node.may_repeat)]) for node in self.repeating]


def compare(plan: Frozen, family: Family, preview: Preview | None) -> Repeats:
    """Compares the calls in the plan's `preview` (dry run) with the family's. A draft with errors has no preview."""
    comparison = _Comparison(plan, family, preview)
    definitions = plan.document.nodes.items()
    nodes = [comparison.compare_node(node, each) for node, each in definitions if class_of(each) in (Call, Reason)]
    counts = comparison.counts if preview else None
    return Repeats(family, nodes, comparison.listed, counts, tuple(comparison.reused_reads))


class _Comparison:
    """Compares one node at a time, and gathers the fields of `Repeats`. Caches are keyed by `id(list_of_calls)`."""

    def __init__(self, plan: Frozen, family: Family, preview: Preview | None) -> None:
        self._tools, self._family, self._has_preview = plan.tools, family, preview is not None
        self.listed: dict[CallRef, FamilyCall] = {}
        self.counts = CallCounts()
        self._planned: dict[str, list[ShownCall]] = defaultdict(list)
        for planned in preview.calls if preview else ():
            self._planned[planned.node].append(planned)
        self.reused_reads: dict[str, None] = {}
        self._kept = KeptResults(partial(Analysis.of, plan))
        self._free_results: dict[tuple[int, Taker], Iterator[CallRef]] = {}
        for reused in preview.reused if preview else ():
            if class_of(plan.document.nodes[reused.node]) is Call and self._has_effect(reused.tool):
                self.counts.reused += reused.times
                self._take_results(family.with_same_arguments(reused.tool, reused.args), reused)
            else:
                self.reused_reads[reused.node] = None
        self._tools_called = {call.frame.step.tool.name for call in family.calls if call.frame.step.tool}
        self._by_definition: dict[str, list[FamilyCall]] = defaultdict(list)
        for calls in family.by_node.values():
            texts = {step: _definition_key(step.node.model_dump()) for step in {call.frame.step for call in calls}}
            for call in calls:
                self._by_definition[texts[call.frame.step]].append(call)
        self._repeats_cache: dict[tuple[int, bool], list[FamilyCall]] = {}
        self._any_reusable_cache: dict[int, bool] = {}

    def _has_effect(self, tool: object) -> bool:
        """False only for a known read-only tool. A draft may name a tool that does not exist."""
        return not (isinstance(tool, str) and tool in self._tools and self._tools[tool].effect == "read")

    def compare_node(self, node: str, definition: JsonObject) -> ComparedNode:
        """Finds earlier calls in two ways: `similar` by the node's id or text, and `same` by each call's arguments."""
        has_reuse, planned = definition.get("reuse") is True, self._planned[node]
        similar = self._family.by_node.get(node) or self._by_definition.get(_definition_key(definition), [])
        same = [
            None if _has_unknowns(call) else self._family.with_same_arguments(call.tool, call.args) for call in planned
        ]
        may_repeat: list[FamilyCall] = []
        if class_of(definition) is Call and self._has_effect(definition.get("tool")):
            repeated = [None if calls is None else self._list_repeats(calls, has_reuse) for calls in same]
            for call, alike, earlier in zip(planned, same, repeated, strict=True):
                self._count(call, self._take_results(alike, call) if has_reuse else 0, earlier)
            # A fully known `for_each` list is judged by its arguments alone. A single call may redo the earlier work
            # of its node even though its arguments have changed.
            arguments_decide = self._has_preview and None not in same and (definition.get("for_each") or not planned)
            may_repeat = ([] if arguments_decide else self._list_repeats(similar, has_reuse)) or _concatenated(repeated)
        can_keep = not has_reuse and any(
            self._any_reusable(calls) for calls in ([similar] if similar else same) if calls
        )
        is_poll = bool(definition.get("poll"))
        return ComparedNode(node, similar or _concatenated(same), may_repeat, has_reuse, can_keep, is_poll)

    def _any_reusable(self, calls: list[FamilyCall]) -> bool:
        if id(calls) not in self._any_reusable_cache:
            self._any_reusable_cache[id(calls)] = any(map(self._family.is_reusable, calls))
        return self._any_reusable_cache[id(calls)]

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

    def _take_results(self, calls: list[FamilyCall] | None, planned: ShownCall) -> int:
        """Takes the recorded results of `calls` that are left for the planned call, and returns how many."""
        if not calls:
            return 0
        taker = Taker(planned.node, planned.routes)
        free = (call.ref for call in calls if self._family.is_reusable(call) and self._kept.is_free(call.ref, taker))
        # The equal items of one list share an iterator, so that they go through `calls` only once.
        taken = list(islice(self._free_results.setdefault((id(calls), taker), free), planned.times))
        for result in taken:
            self._kept.take(result, taker)
        return len(taken)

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


def _concatenated(lists: list[list[FamilyCall] | None]) -> list[FamilyCall]:
    """The calls of all these lists. A lone list is returned uncopied, since caches are keyed by its `id`."""
    distinct = list({id(calls): calls for calls in lists if calls}.values())
    return distinct[0] if len(distinct) == 1 else [call for calls in distinct for call in calls]


def _definition_key(definition: JsonObject) -> str:
    """A key that is equal for two nodes with the same text, whatever their ids."""
    loop = definition.get("for_each")
    items = loop.get("items") if isinstance(loop, dict) else None
    return signature(str(definition.get("tool")), [definition.get("prompt"), definition.get("args", {}), items])


def _outcome_phrases(node: ComparedNode, earlier: VisibleCalls) -> Iterator[str]:
    for past in earlier.readable[-_MAX_OUTCOMES_NAMED:]:
        yield f"in `{past.plan}`{'' if past.node == node.node else f', as `{past.node}`,'} it {past.how_it_ended}"
    if (more := len(earlier.readable) - _MAX_OUTCOMES_NAMED) > 0:
        yield f"and there are {more:,} more"
    if earlier.unreadable:
        yield f"{counted(earlier.unreadable, 'call')} in plans that you may not read"


def _repeat_issue(node: ComparedNode, earlier: VisibleCalls) -> Issue:
    message = (
        f"{quoted(node.node)} may repeat what the plan's family has done: {'; '.join(_outcome_phrases(node, earlier))}."
    )
    keep = "If what is done must not happen again, keep the node's results, which sets `reuse: true`. "
    fix = f"{keep if node.can_keep else ''}The approver acknowledges each repeat that remains."
    return Issue("repeats_effect", "advisory", message, fix, node=node.node)
