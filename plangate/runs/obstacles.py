"""What must be in place, outside the log, for a run to go on from its frontier."""

from collections.abc import Iterator

from plangate.catalog.registry import catalog
from plangate.runs.artifacts.storage import require_resolvers
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked


def obstacle_ahead(state: RunState) -> RunBlocked | None:
    """Found before anything is invoked, so that a run does not get further half-way than it already is."""
    program = state.program
    facts = program.facts_from(_nodes_to_enter(state)) if state.steps else program.frozen.facts
    if change := catalog().changed(facts):
        return RunBlocked("tool_changed", change)
    try:
        require_resolvers(state.handles_in_reach())
    except RunBlocked as obstacle:
        return obstacle
    return None


def _nodes_to_enter(state: RunState) -> Iterator[str]:
    for frame in state.open_frames():
        if frame.id in state.loops or (frame.answer and frame.answer.verdict != "did_not_happen"):
            yield from (edge.target for edge in state.program.graph.outgoing[frame.step.id])
        else:
            yield frame.step.id
