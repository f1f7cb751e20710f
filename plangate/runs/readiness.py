"""Checks that a run has what it needs to go on: the tools that were approved, and a backend for each stored file."""

from collections.abc import Iterator

from plangate.catalog.registry import catalog
from plangate.runs.artifacts.storage import require_resolver
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked


def why_blocked(state: RunState) -> RunBlocked | None:
    """What the rest of the run lacks, or None. Asking before any call keeps a run from stopping half-way."""
    program = state.program
    facts = program.facts_from(_nodes_to_enter(state)) if state.steps else program.frozen.facts
    if change := catalog().changed(facts):
        return RunBlocked("tool_changed", change)
    try:
        for tag in sorted({handle.tag for handle in state.handles_in_reach()}):
            require_resolver(tag)
    except RunBlocked as blocker:
        return blocker
    return None


def _nodes_to_enter(state: RunState) -> Iterator[str]:
    """The nodes that come next. One that is under way and will finish without another call gives its successors."""
    for frame in state.open_frames():
        if frame.id in state.loops or (frame.answer and frame.answer.verdict != "did_not_happen"):
            yield from (edge.target for edge in state.program.graph.outgoing[frame.step.id])
        else:
            yield frame.step.id
