"""Merges one request's ops into a plan's log: decides which to store, and reports those that have no effect."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import msgspec

from plangate.common.jsontext import encode, same
from plangate.common.limits import MIB, Limit
from plangate.common.wording import quoted
from plangate.plans.core import ops as op_log
from plangate.plans.core.document import enforce_size
from plangate.plans.core.fold import Folded, fold
from plangate.plans.core.issues import Issue, advisory
from plangate.plans.core.ops import AddEdge, LoggedOp, Op, PutNode, RemoveEdge, RemoveNode, SetField, SetPlan

DOCUMENT = Limit("document", 64 * MIB, "bytes", "Let a tool fetch large data while the plan runs.")
"""Stops a plan from growing without end, op by op. It is more than one request can carry."""

_Target: TypeAlias = tuple[str, ...]
_read_ops = msgspec.json.Decoder(list[Op]).decode


class Merged(msgspec.Struct, frozen=True):
    ops: list[Op]
    """To be stored, with ids and clocks. Empty if the request brought nothing new."""
    folded: Folded
    ignored: list[Issue]


def merge(
    current: Folded, read_log: Callable[[], list[LoggedOp]], actor: int, ops: Sequence[Op], id_prefix: str
) -> Merged:
    """Merges the ops of the account `actor` into `current`, which is what the log's ops have built.

    The log itself is read only if an op may already be in it, or may sort before its end.
    """
    op_log.ensure_clocks_in_range(ops, current.clock)
    all_sort_last = all(op.clock is None or op.clock > current.clock for op in ops)
    log = [] if all_sort_last and all(op.id is None for op in ops) else read_log()
    fresh, ignored = _new_ops(log, ops)
    # An op with an id or a clock is always kept: a removal that arrives later may be ordered before it.
    if all(isinstance(op, AddEdge) and op.id is None and op.clock is None for op in fresh.values()):
        edges = {op.edge.complete() for op in fresh.values() if isinstance(op, AddEdge)}
        if edges.issubset(current.document.edges):
            return Merged([], current, ignored)

    # As the log will give them back, so that the fold shares nothing with the caller.
    stored = _read_ops(encode(op_log.with_ids_and_clocks(list(fresh.values()), current.clock, id_prefix)))
    added = op_log.logged(actor, stored)
    folded = fold(added, current) if all_sort_last else fold([*log, *added])
    enforce_size(len(folded.document.nodes), len(folded.document.edges) + len(folded.duplicate_edges))
    DOCUMENT.enforce(len(encode(folded.document)), "The plan")
    overridden = set(() if all_sort_last else _overridden(log, added))
    for index, entry in zip(fresh, added, strict=True):
        if reason := folded.ignored_ops.get(entry.id):
            fix = "Check the name against the plan as it stands. A node must be put before it is changed."
            ignored.append(_ignored(index, entry.op, reason, fix))
        elif entry.id in overridden:
            fix = "To override that op, send this one again without `id` and `clock`."
            ignored.append(_ignored(index, entry.op, "an op with a later clock wins", fix))
    return Merged(stored, folded, ignored)


def _new_ops(log: list[LoggedOp], ops: Sequence[Op]) -> tuple[dict[int, Op], list[Issue]]:
    """The ops whose ids are new, by index, and an issue for each id reused with other content."""
    seen = {entry.id: entry.op for entry in log}
    fresh, ignored = {}, []
    for index, op in enumerate(ops):
        if op.id is None or op.id not in seen:
            fresh[index] = op
            if op.id is not None:
                seen[op.id] = op
        elif not same(_without_id_and_clock(op), _without_id_and_clock(seen[op.id])):
            reason = f"its id {quoted(op.id)} belongs to an earlier op with other content"
            ignored.append(_ignored(index, op, reason, "Send it again with a new `id`, or with none."))
    return fresh, ignored


def _without_id_and_clock(op: Op) -> Op:
    return msgspec.structs.replace(op, id=None, clock=None)


def _ignored(index: int, op: Op, reason: str, fix: str) -> Issue:
    node = op.node if isinstance(op, PutNode | SetField | RemoveNode) else None
    edge = op.edge_id if isinstance(op, RemoveEdge) else op.edge.complete().id if isinstance(op, AddEdge) else None
    return advisory("op_ignored", f"`ops[{index}]` had no effect: {reason}.", fix, node, edge)


def _overridden(log: list[LoggedOp], added: list[LoggedOp]) -> Iterator[str]:
    """The ids of the added ops that an op already in the log undoes."""
    first, ids = min(added), {entry.id for entry in added}
    written: set[_Target] = set()
    for entry in sorted([*added, *(entry for entry in log if entry > first)], reverse=True):
        writes, undone_by = _writes_and_overrides(entry.op)
        if entry.id not in ids:
            written.update(writes)
        elif not written.isdisjoint(undone_by):
            yield entry.id


def _writes_and_overrides(op: Op) -> tuple[list[_Target], list[_Target]]:
    """What the op writes, and which later writes undo it."""
    match op:
        case PutNode():
            return [("node", op.node)], [("node", op.node)]
        case RemoveNode():
            return [("node", op.node), ("node removed", op.node)], [("node", op.node)]
        case SetField():
            return [("field", op.node, op.field)], [("field", op.node, op.field), ("node", op.node)]
        case AddEdge():
            edge = op.edge.complete()
            removals = [("edge removed", edge.id), ("node removed", edge.source), ("node removed", edge.target)]
            return [("edge added", edge.id)], [*removals]
        case RemoveEdge():
            return [("edge removed", op.edge_id)], [("edge added", op.edge_id)]
        case SetPlan():
            return [("plan", op.field)], [("plan", op.field)]
