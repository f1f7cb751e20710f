"""Lists whose items fail: what is tried, what is counted, and what the node's value says."""

import pytest

from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.lists import arguments_of_item, element_of, items_of
from tests.support.documents import expr, look, plan, send
from tests.support.tools import open_gate

pytestmark = pytest.mark.usefixtures("every_history_verifies")


def each(endings, on_indeterminate=None, **options):
    """A list whose item N ends as the Nth word says."""
    items = [[n, ending] for n, ending in enumerate(endings.split())]
    node = send(expr("item[0]"), [expr("item[1]")], for_each={"items": items, "max_items": 9, **options})
    return node | ({"on_indeterminate": on_indeterminate} if on_indeterminate else {})


def counts(run):
    return run.row.failed_items, run.row.unattempted_items


def test_with_continue_every_item_is_tried_and_the_node_succeeds(runner):
    run = runner.run(plan("start>pay>after", pay=each("fail ok fail", on_error="continue")))
    error = {"code": "tool_failed", "message": "RuntimeError: scripted fail"}
    assert run.value("pay") == {
        "done": [{"index": 1, "item": [1, "ok"], "value": {"value": 1}}],
        "failed": [
            {"index": 0, "item": [0, "fail"], "error": error},
            {"index": 2, "item": [2, "fail"], "error": error},
        ],
    }
    assert (counts(run), run.called[-1]) == ((2, 0), "after")


def test_an_empty_list_with_continue_has_the_same_shape(runner):
    assert runner.run(plan("start>pay", pay=each("", on_error="continue"))).value("pay") == {"done": [], "failed": []}


@pytest.mark.parametrize(("policy", "done", "failed"), [("fail", [], ["outcome_unknown"]), ("skip", [None], [])])
def test_an_item_in_doubt_follows_on_indeterminate(runner, policy, done, failed):
    value = runner.run(plan("start>pay", pay=each("unknown", policy, on_error="continue"))).value("pay")
    assert ([it["value"] for it in value["done"]], [it["error"]["code"] for it in value["failed"]]) == (done, failed)


def test_an_item_in_doubt_halts_a_list_that_continues(runner):
    run = runner.run(
        plan("start>pay", pay=each("unknown ok ok", on_error="continue", max_parallel=1)), "indeterminate_call"
    )
    assert counts(run) == (0, 2)
    assert counts(run.answer("failed").resume().ends()) == (1, 0)


def test_a_list_that_stops_says_what_it_left(runner):
    run = runner.run(plan("start>pay:error>after", pay=each("ok fail ok ok", max_parallel=1)))
    assert (run.got("pay"), counts(run)) == ([0, 1], (1, 2))
    history = run.history
    own, evaluator = history.frames[2], Evaluator(history, None)
    items = items_of(history, own)
    assert [item.frame and item.frame.status for item in items] == ["ok", "failed", None, None]
    assert [arguments_of_item(evaluator, own, item)["value"] for item in items] == [0, 1, 2, 3]
    assert element_of(evaluator, own, 3) == [3, "ok"]


def test_a_list_has_at_most_its_own_max_parallel_in_flight(runner):
    pay = send(expr("item"), gate="pair-of-items", for_each={"items": [*range(5)], "max_items": 5, "max_parallel": 2})
    run = runner.start(plan("start>pay", pay=pay)).reaches("pay")
    assert len(run.history.in_flight) == 2
    open_gate("pair-of-items")
    run.ends()


@pytest.mark.parametrize("length", [3, 300])
@pytest.mark.parametrize("on_error", ["stop", "continue"])
def test_one_item_that_misses_its_guard_fails_the_node_before_any_call(runner, on_error, length):
    for_each = {"items": expr("rows.value"), "max_items": 300, "on_error": on_error}
    pay = send(expr("item"), guards={"value": {"type": "integer", "maximum": 5}}, for_each=for_each)
    run = runner.run(plan("start>rows>pay", rows=look([1] * (length - 1) + [6]), pay=pay), "node_failed")
    assert (run.called, counts(run), run.value("pay")["error"]["code"]) == (["rows"], (0, length), "guard_failed")
    assert f"the item at index {length - 1}, 6." in run.history.stop.message
