"""What differs between two versions of a plan: by node and field, and inside a long list or text by item or word.

A `Frozen` is one version: the plan's document, with the definitions of the tools and models that it uses.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from itertools import islice, takewhile
from operator import eq
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from plangate.common.jsontext import Json, encode, encode_sorted, same
from plangate.plans.core.frozen import Frozen

ChangeKind: TypeAlias = Literal["new", "changed", "removed"]

_SHORT_BYTES = 80
"""Lists with JSON up to this size are easier to read whole."""
_MAX_DETAILS = 20  # the longest that `Change.details` gets
_WORD = re.compile(r"\w+ ?|\W ?")
_MATCHING_WORK_PER_PART = 30  # how many comparisons `_Matcher` may spend on each word or item


@dataclass(frozen=True, slots=True)
class Change:
    """One value that is new, changed or removed."""

    kind: ChangeKind
    path: tuple[str, ...]
    """The keys that lead to the value. The first names a node, an edge, a tool, a model or a field of the plan."""
    before: Json = None
    after: Json = None

    @property
    def details(self) -> list["Change"]:
        """The first items and fields that differ, with paths relative to this value. Empty if it is compared whole."""
        found = list(islice(_changes((), self.before, self.after, in_detail=True), _MAX_DETAILS))
        return found if all(change.path for change in found) else []

    @property
    def may_have_more(self) -> bool:
        """Whether `details` may have been cut short."""
        return len(self.details) == _MAX_DETAILS


class Span(NamedTuple):
    """A stretch of the old text, and what stands in its place in the new text. They are equal if it is unchanged."""

    before: str
    after: str


def compare_words(before: str, after: str) -> list[Span]:
    """Splits two texts into the stretches that they share and those that differ, losing no character."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    return [Span("".join(old[i:j]), "".join(new[k:m])) for _, i, j, k, m in _Matcher(old, new).get_opcodes()]


@dataclass(frozen=True, slots=True)
class Diff:
    """All the changes between two versions of a plan."""

    plan: list[Change]
    """Changes in the plan's own fields, such as its title."""
    nodes: list[Change]
    edges: list[Change]
    facts: list[Change]
    """Changes in the tools and models that both versions use. The operator made these, not the plan's author."""

    def __len__(self) -> int:
        return len(self.plan) + len(self.nodes) + len(self.edges) + len(self.facts)

    @property
    def node_states(self) -> dict[str, ChangeKind]:
        """How each node changed. A change in the edges into a node counts, since those decide when it runs."""
        rerouted: dict[str, ChangeKind] = {(change.after or change.before)["to"]: "changed" for change in self.edges}
        return rerouted | {change.path[0]: "changed" if change.path[1:] else change.kind for change in self.nodes}


def diff(before: Frozen, after: Frozen) -> Diff:
    def plan_fields(frozen: Frozen) -> Json:
        return msgspec.to_builtins(msgspec.structs.replace(frozen.document, nodes={}, edges=[]))

    def changes_in_common(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Change]:
        for name in sorted(old.keys() & new.keys()):
            yield from _changes((name,), msgspec.to_builtins(old[name]), msgspec.to_builtins(new[name]))

    def tools(frozen: Frozen) -> dict[str, Json]:
        described = {name: {"description": frozen.summaries.get(name, "")} for name in frozen.tools}
        return {name: msgspec.to_builtins(tool) | described[name] for name, tool in frozen.tools.items()}

    return Diff(
        plan=list(_field_changes((), plan_fields(before), plan_fields(after))),
        nodes=list(_field_changes((), before.document.nodes, after.document.nodes)),
        edges=list(_edge_changes(before, after)),
        facts=[*changes_in_common(tools(before), tools(after)), *changes_in_common(before.models, after.models)],
    )


def _changes(path: tuple[str, ...], before: Json, after: Json, *, in_detail: bool = False) -> Iterator[Change]:
    if same(before, after):
        return
    if _has_fields(before) and _has_fields(after):
        yield from _field_changes(path, before, after, in_detail=in_detail)
    elif in_detail and _are_long_lists(before, after):
        yield from _item_changes(path, before, after)
    else:
        yield Change("changed", path, before, after)


def _field_changes(path: tuple[str, ...], before: Json, after: Json, *, in_detail: bool = False) -> Iterator[Change]:
    for key in sorted(before.keys() | after.keys()):
        if key not in before:
            yield Change("new", (*path, key), after=after[key])
        elif key not in after:
            yield Change("removed", (*path, key), before=before[key])
        else:
            yield from _changes((*path, key), before[key], after[key], in_detail=in_detail)


def _are_long_lists(*values: Json) -> bool:
    return all(isinstance(each, list) for each in values) and any(len(encode(each)) > _SHORT_BYTES for each in values)


def _item_changes(path: tuple[str, ...], old: list[Json], new: list[Json]) -> Iterator[Change]:
    """The items that differ, numbered from 1 as in the new list, or as in the old one if they were removed."""
    matcher = _Matcher([*map(encode_sorted, old)], [*map(encode_sorted, new)])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for offset in range(0 if tag == "equal" else max(old_end - old_start, new_end - new_start)):
            i, j = old_start + offset, new_start + offset
            if j >= new_end:
                yield Change("removed", (*path, f"old item {i + 1:,}"), before=old[i])
            elif i >= old_end:
                yield Change("new", (*path, f"item {j + 1:,}"), after=new[j])
            else:
                yield from _changes((*path, f"item {j + 1:,}"), old[i], new[j], in_detail=True)


class _Matcher(SequenceMatcher[str | bytes]):
    """difflib's matcher in linear time. Its own search can take cubic time, on lists that a plan's author chooses."""

    def __init__(self, old: Sequence[str | bytes], new: Sequence[str | bytes]) -> None:
        super().__init__(None, old, new, autojunk=False)
        self._old, self._new, self._occurrences = old, new, Counter(new)
        self._work_left = _MATCHING_WORK_PER_PART * (len(old) + len(new))

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        """Matches a common prefix or suffix at once, and searches only if there is none.

        Once `_work_left` is spent it reports no match, so what remains is compared position by position.
        """
        if self._work_left < 0:
            return Match(alo, blo, 0)
        old, new = self._old[alo:ahi], self._new[blo:bhi]
        self._work_left -= len(old) + len(new)
        if size := _common_prefix_length(old, new):
            return Match(alo, blo, size)
        if size := _common_prefix_length(old[::-1], new[::-1]):
            return Match(alo + len(old) - size, blo + len(new) - size, size)
        self._work_left -= sum(self._occurrences[part] for part in old)
        return super().find_longest_match(alo, ahi, blo, bhi) if self._work_left >= 0 else Match(alo, blo, 0)


def _common_prefix_length(old: Sequence[object], new: Sequence[object]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _has_fields(value: Json) -> bool:
    """Whether it is an object to compare key by key. An expression, `{"$expr": …}`, reads as one value."""
    return isinstance(value, dict) and "$expr" not in value


def _edge_changes(before: Frozen, after: Frozen) -> Iterator[Change]:
    old, new = set(before.document.edges), set(after.document.edges)
    for edge in before.document.edges:
        if edge not in new:
            yield Change("removed", (edge.id,), before=msgspec.to_builtins(edge))
    for edge in after.document.edges:
        if edge not in old:
            yield Change("new", (edge.id,), after=msgspec.to_builtins(edge))
