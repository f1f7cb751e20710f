"""Checks how a run would move: joins that can't work, calls that repeat, and the limits on steps."""

from collections.abc import Iterator

from plangate.common.limits import MOST_FRAMES
from plangate.common.wording import listed, quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.analysis.execution_counts import MAX_COUNT, count_steps
from plangate.plans.core.analysis.starvation import starving_joins
from plangate.plans.core.issues import Issue, advisory, blocking
from plangate.plans.core.nodes import Call


def _count(number: int) -> str:
    return f"up to {number:,}" if number < MAX_COUNT else "countless"


def impossible_joins(plan: Analysis) -> Iterator[Issue]:
    for join, exclusive in plan.execution_counts.impossible.items():
        if join in plan.behind_routing_errors:
            continue
        fork = plan.routes.graph.common_fork(*exclusive[:2])
        decides = len(exclusive) == 2 and all(len(targets) == 1 for targets in plan.routes.targets[fork].values())
        message = (
            f"The join {quoted(join)} waits for {listed(exclusive)}, which never all arrive: they need different "
            f"handles of {quoted(fork) if decides else 'one node'}."
        )
        if len(exclusive) == len(plan.routes.arrivals[join]) == 2:
            fix = (
                f"Alternatives need no join: make {quoted(join)} an ordinary node, such as "
                "`{kind: transform, value: null}`, which runs for whichever arrives."
            )
        else:
            fix = (
                "Merge the alternatives at an ordinary node first: add `{kind: transform, value: null}`, lead "
                f"{listed(exclusive)} to it instead of to {quoted(join)}, and add one edge from it to {quoted(join)}."
            )
        yield blocking("impossible_join", message, fix, join)


def ambiguous_joins(plan: Analysis) -> Iterator[Issue]:
    for join, (source, merge) in plan.execution_counts.ambiguous.items():
        if join not in plan.behind_routing_errors:
            message = (
                f"{quoted(source)} can arrive twice at the join {quoted(join)}, because {quoted(merge)} runs once for "
                "each route that reaches it."
            )
            yield blocking("ambiguous_join", message, _join_before(plan, merge), join)


def _join_before(plan: Analysis, merge: str) -> str:
    return (
        f"Put a `join` in front of {quoted(merge)}, and lead those of {listed(plan.routes.arrivals[merge])} that run "
        "side by side into that join instead."
    )


def repeated_calls(plan: Analysis) -> Iterator[Issue]:
    for node, merge in plan.execution_counts.repeated_by.items():
        if plan.parsed.kinds.get(node) is Call and node not in plan.behind_routing_errors:
            message = (
                f"The call {quoted(node)} can run {_count(plan.max_runs(node))} times: routes meet at "
                f"{quoted(merge)}, which runs once for each."
            )
            yield advisory("runs_more_than_once", message, f"If it should run once: {_join_before(plan, merge)}", node)


def joins_that_may_starve(plan: Analysis) -> Iterator[Issue]:
    for join, arrives, absent in starving_joins(plan.routes):
        if join not in plan.behind_routing_errors and join not in plan.execution_counts.impossible:
            message = (
                f"{quoted(arrives)} can arrive at the join {quoted(join)} while {quoted(absent)} never does. The run "
                "would then halt there."
            )
            fix = (
                f"If it should go on, make every handle on the way to {quoted(absent)} end at one ordinary node, "
                f"such as `{{kind: transform, value: null}}`, and lead that node to {quoted(join)} instead."
            )
            yield advisory("join_may_starve", message, fix, join)


def too_many_steps(plan: Analysis) -> Iterator[Issue]:
    steps, allowed = count_steps(plan.routes), plan.document.limits.max_steps
    if steps > allowed and not plan.behind_routing_errors:
        message = f"A run can take {_count(steps)} steps, and halts after `max_steps`, which is {allowed:,}."
        fix = "Raise `limits.max_steps`, or put a `join` where parallel routes meet so that what follows runs once."
        yield advisory("budget_may_run_out", message, fix).at("limits", "max_steps")


def too_many_frames(plan: Analysis) -> Iterator[Issue]:
    """Checks how many frames (steps that wait to run) a run can queue. Each step queues one for each edge."""
    steps_left, frames = plan.document.limits.max_steps, 1
    for node, edges in sorted(plan.graph.outgoing.items(), key=lambda each: -len(each[1])):
        steps = min(plan.max_runs(node), steps_left)
        steps_left, frames = steps_left - steps, frames + steps * len(edges)
    if frames > MOST_FRAMES:
        message = f"A run can queue {_count(frames)} frames, and the limit is {MOST_FRAMES:,}."
        fix = "Put a `join` where parallel routes meet so that what follows runs once, or lower `limits.max_steps`."
        yield blocking("too_many_frames", message, fix)
