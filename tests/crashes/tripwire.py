"""A tools module, and a wrapper that stops its worker at fault points. They are noted in `PLAN.points`.

A file `PLAN.stop` that holds a number makes that plan's thread stand still for ever at its point of that number, so
that one SIGKILL finds many runs, each at a point of its own. `TEST_DIE_AT` kills the worker at a point by name, or
with a value such as `after_call pay 3`, when that node reaches it for the third time.
"""

import os
import signal
import threading
from collections import Counter, defaultdict
from itertools import count

from plangate import Artifact, CallContext, tool
from plangate.cli import main
from plangate.runs import faults
from plangate.runs.core.events import NodeEntered, NodeSettled
from tests.support.tools import ledger_folder

reached, visits = Counter(), defaultdict(lambda: count(1))


def in_flight(point, subject):
    """The node whose call a death here leaves unknown, if any."""
    if point.endswith("_call"):
        return subject.step.id
    if point == "before_commit":
        return subject[0].node if isinstance(subject[0], NodeSettled) else None
    return next((event.node for event in subject if isinstance(event, NodeEntered) and event.args), None)


def listener(point, plan_id, subject):
    if point == os.environ.get("TEST_DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    if point.endswith("_take"):
        return
    place = f"{point} {in_flight(point, subject) or '-'}"
    if f"{place} {next(visits[place])}" == os.environ.get("TEST_DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    reached[plan_id] += 1
    with (ledger_folder() / f"{plan_id}.points").open("a") as points:
        points.write(f"{place}\n")
    stop = ledger_folder() / f"{plan_id}.stop"
    if stop.exists() and int(stop.read_text()) == reached[plan_id]:
        threading.Event().wait()


@tool(name="test.draft_file", effect="write", replay_safe=True)
def draft_file(text: str) -> Artifact:
    """Gives text as an artifact."""
    return Artifact.from_text(text)


@tool(name="test.count", effect="read")
def count_attempts(ctx: CallContext) -> int:
    """Gives the number of its attempt."""
    return ctx.attempt


if __name__ == "__main__":
    faults.listeners.append(listener)
    main()
