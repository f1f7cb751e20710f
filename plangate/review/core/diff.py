"""What differs between two texts of a plan, by node and field."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from plangate.common.jsontext import Json, same
from plangate.plans.core.frozen import Frozen

Kind: TypeAlias = Literal["new", "changed", "removed"]


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    path: tuple[str, ...]
    """The keys that lead to it. The first names a node, a tool or a field of the plan."""
    before: Json = None
    after: Json = None


@dataclass(frozen=True, slots=True)
class Diff:
    plan: list[Change]
    nodes: list[Change]
    edges: list[Change]
    facts: list[Change]
    """Of the tools and models that both use. An operator changes these, with no edit to the plan."""

    def __len__(self) -> int:
        return len(self.plan) + len(self.nodes) + len(self.edges) + len(self.facts)

    @property
    def node_states(self) -> dict[str, Kind]:
        """A node also counts as changed when the edges into it did, since those decide when it runs."""
        rerouted: dict[str, Kind] = {(change.after or change.before)["to"]: "changed" for change in self.edges}
        return rerouted | {change.path[0]: "changed" if change.path[1:] else change.kind for change in self.nodes}


def diff(before: Frozen, after: Frozen) -> Diff:
    def outline(frozen: Frozen) -> Json:
        document = frozen.document
        return {"title": document.title, "goal": document.goal, "limits": msgspec.to_builtins(document.limits)}

    def shared(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Change]:
        for name in sorted(old.keys() & new.keys()):
            yield from _changes((name,), msgspec.to_builtins(old[name]), msgspec.to_builtins(new[name]))

    def tools(frozen: Frozen) -> dict[str, Json]:
        return {
            name: msgspec.to_builtins(tool) | {"description": frozen.summaries.get(name, "")}
            for name, tool in frozen.tools.items()
        }

    return Diff(
        plan=list(_changes((), outline(before), outline(after))),
        nodes=list(_changes((), before.document.nodes, after.document.nodes)),
        edges=list(_edge_changes(before, after)),
        facts=[*shared(tools(before), tools(after)), *shared(before.models, after.models)],
    )


def _changes(path: tuple[str, ...], before: Json, after: Json) -> Iterator[Change]:
    if same(before, after):
        return
    if path and not (_has_fields(before) and _has_fields(after)):
        yield Change("changed", path, before, after)
        return
    for key in sorted(before.keys() | after.keys()):
        if key not in before:
            yield Change("new", (*path, key), after=after[key])
        elif key not in after:
            yield Change("removed", (*path, key), before=before[key])
        else:
            yield from _changes((*path, key), before[key], after[key])


def _has_fields(value: Json) -> bool:
    """An expression is an object too, but it reads as one value."""
    return isinstance(value, dict) and "$expr" not in value


def _edge_changes(before: Frozen, after: Frozen) -> Iterator[Change]:
    old, new = set(before.document.edges), set(after.document.edges)
    for edge in before.document.edges:
        if edge not in new:
            yield Change("removed", (edge.id,), before=msgspec.to_builtins(edge))
    for edge in after.document.edges:
        if edge not in old:
            yield Change("new", (edge.id,), after=msgspec.to_builtins(edge))
