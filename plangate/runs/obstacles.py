"""What must be in place, outside the log, for a run to go on from its frontier."""

from plangate.catalog.registry import catalog
from plangate.runs.artifacts.shelf import require_resolvers
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import Obstacle


def obstacle_ahead(state: RunState) -> Obstacle | None:
    """Found before anything is invoked, so that a run does not get further half-way than it already is."""
    program = state.program
    facts = program.facts_from(frame.step.id for frame in state.open_frames()) if state.steps else program.frozen.facts
    if change := catalog().changed(facts):
        return Obstacle("tool_changed", change)
    try:
        require_resolvers(state.handles_in_reach())
    except Obstacle as obstacle:
        return obstacle
    return None
