"""A clone finishes its family's work, and never does any of it twice unless a person has said so."""

import pytest

from plangate.plans import editing, lifecycle
from plangate.review import clones, gate
from plangate.review.core.repeats import CallCounts
from plangate.review.effects import effects_of
from plangate.runs import control
from tests.support.documents import branch, expr, look, plan, send
from tests.support.runs import Started
from tests.support.tools import open_gate

pytestmark = pytest.mark.usefixtures("every_history_verifies")


def each(items, **fields):
    """Pays each item in order. The item 0 fails."""
    script = [expr("'fail' if item == 0 else 'ok'")]
    for_each, guards = {"items": items, "max_items": 9, "max_parallel": 1}, {"value": True, "script": True}
    return send(expr("item"), script, for_each=for_each, guards=guards, **fields)


def cloned(runner, parent, document=None, keep=False):
    agent = runner.cast.agent
    clone, _ = clones.clone(agent, parent.id)
    if document:
        editing.replace_document(agent, clone.pk, document)
    if keep:
        clones.keep_results(agent, clone.pk)
    return lifecycle.freeze(agent, clone.pk)


def started(runner, clone, **run_input):
    gate.approve(runner.cast.approver, clone.pk, clone.digest, acknowledge_repeats=True)
    control.start(runner.cast.agent, clone.pk, run_input)
    return Started(runner, clone.pk)


def held(run):
    parked = run.waits("repeat").events("node_parked")[-1]
    return [parked["calls"][position]["value"] for position in parked["why"]["repeat"]]


def test_a_kept_list_makes_only_the_calls_that_are_left(runner):
    parent = runner.run(plan("start>rows>pay", rows=look([1, 2, 0, 4]), pay=each(expr("rows.value"))), "node_failed")
    clone = cloned(runner, parent, keep=True)
    repeats = clones.repeats_of(clone)
    assert repeats.counts == CallCounts(reused=2, new=1, repeated=1)
    assert [call.outcome for call in repeats.listed.values()] == ["failed"]
    again = started(runner, clone).ends("node_failed")
    assert again.got("pay") == [0]
    sources = [event["reused_from"] for event in again.events("node_settled", node="pay") if "reused_from" in event]
    assert sources == [{"plan": parent.id, "frame": call.frame.id} for call in parent.history.calls[1:3]]


def test_results_are_reused_under_any_id_in_any_order_and_once_each(runner):
    parent = runner.run(plan("start>pay", pay=each([1, 2])))
    clone = cloned(runner, parent, plan("start>renamed", renamed=each([2, 3, 1.0, 2], reuse=True)))
    assert clones.repeats_of(clone).repeating == []
    again = started(runner, clone).ends()
    assert (again.got("renamed"), [row["value"] for row in again.value("renamed")]) == ([3, 2], [2, 3, 1, 2])


def test_a_reused_result_is_not_a_second_call_for_the_next_clone(runner):
    parent = runner.run(plan("start>pay", pay=each([1])))
    second = started(runner, cloned(runner, parent, keep=True)).ends()
    third = started(runner, cloned(runner, second, plan("start>pay", pay=each([1, 1], reuse=True)))).ends()
    assert (second.called, third.called) == ([], ["pay"])


def test_a_list_goes_on_reusing_after_another_worker_takes_it(runner):
    def pay(items, **fields):
        gates = expr("'midway' if item == 3 else None")
        return send(expr("item"), gate=gates, for_each={"items": items, "max_items": 9, "max_parallel": 1}, **fields)

    guards = {"guards": {"value": True, "gate": True}}
    parent = runner.run(plan("start>pay", pay=pay([1, 2], **guards)))
    again = started(runner, cloned(runner, parent, plan("start>pay", pay=pay([1, 3, 1, 2], reuse=True, **guards))))
    again.reaches("pay").abort()
    open_gate("midway")
    assert again.ends("turn_abort").resume().ends().got("pay") == [3, 1]


def test_a_repeat_that_the_approver_could_not_be_shown_waits_for_a_person(runner):
    parent = runner.run(plan("start>pay", pay=each([1, 2, 0])), "node_failed")
    clone = cloned(runner, parent, plan("start>rows>rest", rows=look([2, 5]), rest=each(expr("rows.value"))))
    assert clones.repeats_of(clone).counts == CallCounts(uncounted_nodes={"rest": None})
    again = started(runner, clone)
    assert (held(again), again.called) == ([2], ["rows"])
    assert again.votes().ends().got("rest") == [2, 5]


def test_an_acknowledgement_covers_each_earlier_call_once(runner):
    parent = runner.run(plan("start>pay", pay=send(1)))
    again = started(runner, cloned(runner, parent, plan("start>pay>more", pay=send(1), more=send(1))))
    assert (held(again), again.called) == ([1], ["pay"])
    assert again.events("node_entered", node="pay")[0]["repeats"] == {"plan": parent.id, "frame": 2}
    again.votes("decline").ends("node_failed")


def test_a_list_whose_finished_items_were_removed_repeats_nothing(runner):
    parent = runner.run(plan("start>pay", pay=each([1, 2])))
    assert clones.repeats_of(cloned(runner, parent, plan("start>pay", pay=each([3, 4])))).repeating == []


def test_a_kept_call_with_other_arguments_waits_for_a_person(runner):
    document = plan("start>pay", fields={"customer": {}}, pay=send(expr("start.customer")))
    again = started(runner, cloned(runner, runner.run(document, customer=4), keep=True), customer=5)
    assert held(again) == [5]
    assert again.votes().ends().got("pay") == [5]


@pytest.mark.parametrize(("verdict", "waits"), [(None, True), ("did_not_happen", False)])
def test_a_call_in_doubt_counts_as_made_until_an_admin_says_otherwise(runner, verdict, waits):
    parent = runner.run(plan("start>pay", pay=send(1, ["unknown"])), "indeterminate_call")
    if verdict:
        parent.answer(verdict)
    document = plan("start>one>other", one=look(1), other=send(expr("one.value"), ["unknown"]))
    again = started(runner, cloned(runner, parent, document))
    if waits:
        again.waits("repeat").votes()
    assert bool(again.ends("indeterminate_call").events("node_parked")) == waits


def test_a_routine_shows_a_kept_call_as_one_that_it_makes(runner):
    parent = runner.run(plan("start>pay", pay=send(1)))
    document = plan("start>pay", pay=send(1, reuse=True)) | {"routine": {"days": 1, "runs_per_day": 5}}
    routine = cloned(runner, parent, document)
    counts = clones.repeats_of(routine).counts
    assert ([call.args for call in effects_of(routine).calls], counts.reused, counts.repeated) == ([{"value": 1}], 0, 1)


@pytest.mark.parametrize(
    ("paths", "reused", "new"),
    [
        ("start>which:match>a which:no_match>b", 2, 0),
        ("start>which:match>x>a which:no_match>b", 2, 0),
        ("start>x>a x:error>b", 2, 0),
        ("start>which:match>a which:match>b", 1, 1),
        ("start>x>which:match>a start>which:no_match>b", 1, 1),  # It decides twice.
    ],
)
def test_one_result_serves_each_of_two_branches_that_exclude_each_other(runner, paths, reused, new):
    parent = runner.run(plan("start>pay", pay=send(1)))
    nodes = {"a": send(1, reuse=True), "b": send(1, reuse=True)}
    nodes |= {"which": branch("start.left")} if "which" in paths else {}
    clone = cloned(runner, parent, plan(paths, fields={"left": {"type": "boolean"}}, **nodes))
    counts = clones.repeats_of(clone).counts
    assert (counts.reused, bool(counts.new), counts.done_since) == (reused, bool(new), 0)
    assert any(call.tool == "test.send" for call in effects_of(clone).calls) == bool(new)
    if not new:
        assert not {"a", "b"} & set(started(runner, clone, left=False).ends().called)


def test_a_kept_read_takes_the_latest_answer_of_its_own_node(runner):
    first = runner.run(plan("start>before>after"))
    second = started(runner, cloned(runner, first)).ends()
    clone = cloned(runner, second, plan("start>after", after=look(reuse=True)))
    assert clones.repeats_of(clone).reused_reads == ("after",)
    (settled,) = started(runner, clone).ends().events("node_settled", node="after")
    assert settled["reused_from"] == {"plan": second.id, "frame": 3}


def test_a_poll_reuses_no_answer_that_did_not_meet_its_condition(runner):
    parent = runner.run(plan("start>health", health=look("down")))
    poll = {"until": "result.value == 'up'", "every": 0.1, "max_seconds": 0.1}
    clone = cloned(runner, parent, plan("start>health>roll_out", health=look("down", reuse=True, poll=poll)))
    assert set(started(runner, clone).ends("node_failed").called) == {"health"}


def test_a_poll_reuses_no_answer_that_came_too_late_to_be_checked(runner):
    poll = {"until": "result.value == 'up'", "every": 0.1, "max_seconds": 0.1}
    document = plan("start>health>roll_out", health=look("down", gate="slow", timeout=0.3, poll=poll))
    document["nodes"]["health"]["on_indeterminate"] = "fail"
    parent = runner.run(document, "node_failed")
    open_gate("slow")
    parent.until(lambda _: parent.events("late_result"))
    document["nodes"]["health"] |= {"reuse": True, "timeout": 60}
    assert set(started(runner, cloned(runner, parent, document)).ends("node_failed").called) == {"health"}


def test_a_confirmed_list_makes_no_call_that_its_question_left_out_as_reused(runner):
    parent = runner.run(plan("start>pay", pay=each([1])))
    document = plan("start>a start>b", a=each([1, 2], reuse=True, confirm=True), b=each([1], reuse=True))
    again = started(runner, cloned(runner, parent, document)).waits("confirm").votes().ends("node_failed")
    assert (again.called, again.value("a")["error"]["code"], again.history.unattempted_items) == ([], "declined", 2)
