"""Checks that a run has what it needs to go on: the tools that were approved, and a backend for each stored file."""

from collections.abc import Iterator

from plangate.catalog.registry import catalog
from plangate.runs.artifacts.storage import require_resolver
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked


def why_blocked(state: RunState) -> RunBlocked | None:
    """Why the rest of the run can't be executed, or None. Checking before any call avoids a stop half-way."""
    program = state.program
    facts = program.facts_from(_nodes_to_enter(state)) if state.steps else program.frozen.facts
    if change := catalog().changed(facts):  # compares the installed tools with their approved descriptions
        return RunBlocked("tool_changed", change)
    try:
        for tag in sorted({handle.tag for handle in state.reachable_artifacts()}):
            require_resolver(tag)  # the storage backend of a file that the run may still read
    except RunBlocked as blocker:
        return blocker
    return None


def _nodes_to_enter(state: RunState) -> Iterator[str]:
    """The ids of the nodes that the run executes next."""
    for frame in state.open_frames():  # each unfinished execution of a node
        # These make no call themselves: a `for_each` list that has begun, and a call that a person has settled.
        if frame.id in state.loops or (frame.answer and frame.answer.verdict != "did_not_happen"):
            yield from (edge.target for edge in state.program.graph.outgoing[frame.step.id])
        else:
            yield frame.step.id
