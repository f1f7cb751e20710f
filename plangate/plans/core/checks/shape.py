"""Checks the graph's shape: one entry, no cycle, no unreachable node, and only handles that exist."""

from collections.abc import Iterator

from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import Edge
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.nodes import CASE, Select


def missing_or_extra_entries(plan: Analysis) -> Iterator[Issue]:
    found = plan.graph.entries
    if not found:
        fix = "Add a node such as `start: {kind: entry}`, and an edge from it to each first step."
        yield blocking("no_entry", "The plan has no node of the kind `entry`.", fix).at("nodes")
    for extra in found[1:]:
        message = f"{quoted(extra)} is an entry, and so is {quoted(found[0])}."
        fix = f"Keep one: move the fields and edges of {quoted(extra)} to {quoted(found[0])}, and remove it."
        yield blocking("multiple_entries", message, fix, extra)


def edges_into_the_entry(plan: Analysis) -> Iterator[Issue]:
    for entry in plan.graph.entries:
        for edge in plan.graph.incoming[entry]:
            message = f"An edge leads from {quoted(edge.source)} into the entry {quoted(entry)}."
            fix = f"Remove the edge {quoted(edge.id)}, or turn it around. A run passes its entry once."
            yield blocking("edge_into_entry", message, fix, entry, edge.id)


def cycles(plan: Analysis) -> Iterator[Issue]:
    """Walks depth first. An edge back to the current path closes a cycle, and removing all such edges leaves none."""
    graph = plan.graph
    finished = {*graph.order}
    is_entry = {*graph.entries}
    for root in [*graph.entries, *graph.outgoing]:
        if root in finished and root not in is_entry:
            continue
        trail = {root: iter(graph.outgoing[root])}
        while trail:
            node = next(reversed(trail))
            edge = next(trail[node], None)
            if edge is None:
                finished.add(trail.popitem()[0])
            elif edge.target in is_entry or edge.target in finished:
                continue
            elif edge.target in trail:
                yield _cycle(list(trail), edge)
            else:
                trail[edge.target] = iter(graph.outgoing[edge.target])


def _cycle(trail: list[str], closing: Edge) -> Issue:
    ring = trail[trail.index(closing.target) :]
    shown = [*map(quoted, ring[:8]), *["…"] * (len(ring) > 8), quoted(closing.target)]
    fix = (
        f"Remove the edge {quoted(closing.id)}. A plan can't loop: use `for_each` to call a tool for each item of a "
        "list, and `retries` to try a call again."
    )
    return blocking("cycle", f"These nodes form a cycle: {' → '.join(shown)}.", fix, closing.source, closing.id)


def unreachable_nodes(plan: Analysis) -> Iterator[Issue]:
    """Reports only the first node of each unreachable part, since one edge to it fixes the rest."""
    graph = plan.graph
    if not graph.entries:
        return
    seen = graph.reached_from(graph.entries)
    for node in [*graph.order, *graph.outgoing]:
        if node not in seen:
            lost = graph.reached_from([node], seen)
            seen |= lost
            behind = f", nor to what lies behind it: {listed(sorted(lost - {node}))}" if len(lost) > 1 else ""
            fix = f"Add an edge to {quoted(node)} from the node that should run before it, or remove it."
            yield blocking("unreachable_node", f"No route leads from the entry to {quoted(node)}{behind}.", fix, node)


def duplicate_edges(plan: Analysis) -> Iterator[Issue]:
    first: dict[tuple[str, str, str], str] = {}
    for edge in plan.document.edges:
        if (twin := first.setdefault((edge.source, edge.target, edge.handle), edge.id)) != edge.id:
            message = (
                f"The edges {quoted(twin)} and {quoted(edge.id)} both lead from {quoted(edge.source)} to "
                f"{quoted(edge.target)} on {quoted(edge.handle)}."
            )
            yield blocking("duplicate_edge", message, f"Remove the edge {quoted(edge.id)}.", edge=edge.id)


def invalid_handles(plan: Analysis) -> Iterator[Issue]:
    for edge in plan.wrong_handles:
        kind = plan.parsed.kinds[edge.source]
        valid = [f"{CASE}<label>"] * kind.has_cases + [*kind.handles]
        message = (
            f"The edge to {quoted(edge.target)} leaves the {kind.kind_name()} {quoted(edge.source)} on "
            f"{quoted(edge.handle)}, which is not one of its handles."
        )
        fix = f"{nearest(edge.handle, kind.handles)}Set the edge's `handle` to one of: {listed(valid)}."
        yield blocking("invalid_handle", message, fix, edge.source, edge.id).at("handle")


def selects_without_default(plan: Analysis) -> Iterator[Issue]:
    with_default = {edge.source for edge in plan.document.edges if edge.handle == "default"}
    for node, kind in plan.parsed.kinds.items():
        if kind is Select and node not in with_default:
            message = f"The select {quoted(node)} has no edge to follow when no case matches."
            fix = f"Add an edge from {quoted(node)} with `handle: default`. To do nothing, lead it to a `transform`."
            yield blocking("select_needs_default", message, fix, node)
