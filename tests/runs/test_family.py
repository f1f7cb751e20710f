"""One piece of work can't go on twice among a plan and its clones."""

import pytest

from plangate.plans import editing, lifecycle
from plangate.review import clones, gate
from plangate.review.clones import repeats_of
from plangate.runs import control
from tests.support.documents import expr, plan, send, transform
from tests.support.plans import refused
from tests.support.runs import Started
from tests.support.tools import open_gate


def approved_clone(runner, parent):
    cast = runner.cast
    clone = lifecycle.freeze(cast.admin, clones.clone(cast.admin, parent.id, None)[0].pk)
    gate.approve(cast.approver, clone.pk, clone.digest, "", True)
    return Started(runner, clone.pk)


def test_starting_a_clone_cancels_the_parent(runner, cast):
    parent = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call")
    clone = approved_clone(runner, parent)
    control.start(cast.admin, clone.id, {})
    clone.ends("indeterminate_call")
    assert parent.ends("cancelled").answer("did_not_happen").resume().ends("cancelled").called == ["a"]
    assert parent.invocations[0]["key"] != clone.invocations[0]["key"]


def test_a_clone_waits_for_a_running_parent_and_for_a_new_approval_after_its_next_call(runner, cast):
    parent = runner.start(plan("start>a>b", a=send(gate="parent"), b=send())).reaches("a")
    clone = approved_clone(runner, parent)
    with refused("family_changed") as raised:
        control.start(cast.admin, clone.id, {})
    assert "is running" in raised.value.message
    open_gate("parent")
    parent.ends()
    with refused("family_changed") as raised:
        control.start(cast.admin, clone.id, {})
    assert "since this plan was approved" in raised.value.message
    assert lifecycle.unfreeze(cast.admin, clone.id).state == "editable"


@pytest.mark.parametrize(
    "renamed",
    [send(expr("item"), for_each={"items": [3, 2], "max_items": 2}), send(expr("two")), send(expr("'x' * 2000000"))],
    ids=["in a list", "from a constant", "large"],
)
def test_a_repeat_is_found_however_its_constant_arguments_are_written(runner, cast, renamed):
    parent = runner.run(plan("start>a>b", a=send(2), b=send(expr("2000000 * 'x'"))))
    clone, _ = clones.clone(cast.admin, parent.id)
    clone = editing.replace_document(cast.admin, clone.pk, plan("start>two>other", two=transform(2), other=renamed))
    assert [call.node for call in repeats_of(clone).repeating] == ["other"]
