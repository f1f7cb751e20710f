"""Answers for a call that may have happened: replacing one, and a late result that contradicts one."""

import pytest
from django.db import connections

from plangate import TryLater
from plangate.accounts.models import Account
from plangate.runs import control
from tests.support.documents import plan, send
from tests.support.plans import refused, tool_upgraded

PAY = "start>pay:error>voucher"

pytestmark = pytest.mark.usefixtures("every_history_verifies")


@pytest.fixture
def halted(runner):
    return runner.run(plan(PAY, pay=send(script=["unknown"])), "indeterminate_call")


def test_an_answer_can_be_replaced_until_the_resume(halted):
    halted.answer("did_not_happen").answer("happened", value="found").resume().ends()
    assert (halted.called, halted.value("pay"), len(halted.events("call_resolved"))) == (["pay"], "found", 2)


def test_the_same_answer_again_changes_nothing(halted):
    halted.answer("happened", value={"a": 1, "b": 2}, replaces=0).answer("happened", value={"b": 2, "a": 1}, replaces=0)
    assert len(halted.events("call_resolved")) == 1


def test_only_an_answer_that_was_seen_is_replaced(halted):
    colleague = Account.objects.create(username="colleague", roles=["admin"])
    halted.answer("happened")
    for account, replaces in ((colleague, None), (colleague, 0), (colleague, 2), (halted.cast.admin, 0)):
        with refused("changed_meanwhile"):
            control.resolve(account, halted.id, 2, "did_not_happen", "Not there.", replaces=replaces)
    control.resolve(colleague, halted.id, 2, "failed", "It bounced.", replaces=1)
    assert halted.resume().ends().called == ["pay", "voucher"]


def test_a_resume_that_meets_a_changed_tool_says_so_once(halted):
    halted.answer("did_not_happen")
    with tool_upgraded("test.send"):
        stop = halted.resume().resume().ends("tool_changed").history.stop
    assert "`test.send` has changed" in stop.message
    assert [event["kind"] for event in halted.events("run_interrupted")] == ["indeterminate_call", "tool_changed"]
    assert halted.resume().ends().called == ["pay", "pay"]


@pytest.mark.parametrize("verdict", ["did_not_happen", "failed"])
def test_a_late_result_before_the_resume_withdraws_the_answer(slow, verdict):
    slow.run.answer(verdict)
    run = slow.returns().resume().ends("indeterminate_call")
    assert (run.history.calls[0].status, run.history.double_effects) == ("unknown", {})
    assert run.answer("happened", value="first").resume().ends().called == []


@pytest.mark.parametrize(("verdict", "flagged"), [("did_not_happen", [2]), ("failed", [2]), ("happened", [])])
def test_a_late_result_after_the_resume_flags_a_possible_double_effect(slow, verdict, flagged):
    slow.run.answer(verdict).resume().ends()
    assert list(slow.returns().history.double_effects) == flagged


def test_a_failure_does_not_settle_a_call_whose_first_attempt_has_since_returned(slow):
    def refused_as_a_duplicate():
        slow.returns()
        connections.close_all()
        raise RuntimeError("duplicate")

    slow.again = refused_as_a_duplicate
    assert slow.run.answer("did_not_happen").resume().ends("indeterminate_call").called == []


def test_nor_is_such_a_call_tried_again(slow):
    def busy():
        raise TryLater(retry_after=600)

    slow.again = busy
    slow.run.answer("did_not_happen").resume().until(lambda history: history.frames[2].status == "retrying")
    assert len(slow.returns().ends("indeterminate_call").history.calls) == 2
