"""Plans for the shop of `tools.py`, and the steps from a freeze to a run."""

from plangate.review import gate
from plangate.runs import control
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen
from tests.support.programs import wait_for
from tests.support.runs import Started

ONE = plan(
    "start>order>pay",
    order=call("s.look", {"key": "order"}),
    pay=call("s.refund", {"order": expr("order.id"), "cents": expr("order.cents")}),
)
MANY = plan(
    "start>rows>pay",
    rows=call("s.look", {"key": "rows"}),
    pay=call(
        "s.refund",
        {"order": expr("item[0]"), "cents": expr("item[1]")},
        for_each={"items": expr("rows"), "max_items": 9, "max_parallel": 1},
    ),
)
LETTER = plan(
    "start>letter>pay",
    letter={"kind": "reason", "prompt": "Write.", "output": {"type": "string"}},
    pay=call("s.refund", {"order": expr("letter"), "cents": 1}),
)


def ready(waiting):
    wait_for(lambda: waiting.refresh_from_db() or waiting.preview_state == "ready", "the preview")
    return waiting


def previewed(cast, document):
    return ready(frozen(cast, document))


def started(runner, waiting):
    gate.approve(runner.cast.approver, waiting.pk, waiting.digest, preview=waiting.preview_id)
    control.start(runner.cast.agent, waiting.pk, {})
    return Started(runner, waiting.pk)
