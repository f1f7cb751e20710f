from unittest import mock

import pytest

from plangate.accounts import services
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans import lifecycle
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.review import gate
from plangate.routines import ending, instances
from plangate.routines.instances import use_routine
from plangate.runs import control
from plangate.runs.models import Run
from tests.routines.support import later, live, member, napping, routine, use
from tests.support.documents import send
from tests.support.plans import refused, tool_upgraded
from tests.support.races import just_before, together
from tests.support.tools import open_gate


def changed_tool(cast, plan, configure):
    ending.end_outdated_routines()  # as at the process's start
    with tool_upgraded("test.pay"), refused("tool_changed"):
        use_routine(cast.agent, plan.pk, {"cents": 1})


def stricter(setting):
    def end(cast, plan, configure):
        configure(f"[policy]\n{setting}")
        assert lifecycle.expire_approvals() == 1

    return end


ENDINGS = {
    "approver stopped it": lambda cast, plan, _: lifecycle.unfreeze(cast.approver, plan.pk),
    "approver can no longer approve": lambda cast, *_: services.deactivate(cast.admin, cast.approver),
    "can no longer approve": lambda cast, *_: services.set_roles(cast.admin, cast.approver, ["auditor"]),
    "asks for 2 approvals": stricter("approvals = 2"),
    "allows a routine 3 days": stricter("routine_days = 3"),
    "`test.pay` has changed": changed_tool,
    "restored from a backup": lambda *_: (control.stop_after_restore(), lifecycle.withdraw_approvals()),
}


@pytest.mark.parametrize("why", ENDINGS)
def test_its_end_cancels_what_is_unfinished(runner, cast, configure, why):
    plan = live(cast, napping())
    waiting, paused = use(runner, plan).waits("time"), use(runner, plan).waits("time").abort().ends("turn_abort")
    ENDINGS[why](cast, plan, configure)
    assert Plan.objects.get(pk=plan.pk).state == "editable"
    for run in (waiting, paused):
        assert why in run.ends("cancelled").history.stop.message
        assert (run.called, run.row.needs_person) == ([], False)
    with pytest.raises(Refusal) as refusal:
        use(runner, plan)
    assert refusal.value.code in ("not_executable", "approval_expired")


@pytest.mark.one_database
def test_a_caller_is_told_that_it_has_ended_and_nothing_of_its_later_history(cast):
    plan, caller = live(cast, routine(callers=["support"])), member(cast, "helper", "support")

    def told(account):
        with pytest.raises(Refusal) as refusal:
            use_routine(account, plan.pk, {"cents": 1})
        assert refusal.value.code == "not_executable"
        return refusal.value

    lifecycle.unfreeze(cast.agent, plan.pk)
    first = told(caller)
    again = lifecycle.freeze(cast.agent, plan.pk)
    gate.reject(cast.second_approver, plan.pk, again.digest, "No.")
    assert told(caller).message == first.message == f"The routine `{plan.pk}` has ended."
    assert "second_approver rejected it" in told(cast.agent).message


def test_a_call_in_flight_finishes_and_no_other_is_made(runner, cast):
    plan = live(cast, routine("start>slow>pay", {"slow": send(gate="routine")}))
    run = use(runner, plan).reaches("slow")
    lifecycle.unfreeze(cast.agent, plan.pk)
    open_gate("routine")
    assert run.ends("cancelled").called == ["slow"]


def test_its_days_take_the_place_of_the_approvals_lifetime(runner, cast, configure):
    configure("[policy]\napproval_lifetime_seconds = 60")
    plan = live(cast, routine(days=10))
    with later(days=9.9):
        assert lifecycle.expire_approvals() == 0
        use(runner, plan).ends()
    with later(days=10.1), refused("approval_expired"):
        use(runner, plan)
    assert decisions(Plan.objects.get(pk=plan.pk))[-1].type == "expired"


def test_an_instance_that_wakes_after_the_last_day_makes_no_call(runner, cast):
    run = use(runner, live(cast, napping(days=1))).waits("time")
    with later(days=1.1):
        assert run.ends("cancelled").called == []


def test_a_tool_that_is_only_missing_does_not_end_it(cast):
    plan = live(cast, routine())
    with mock.patch.dict(catalog().python.listing.tools), refused("tool_changed"):
        del catalog().python.listing.tools["test.pay"]
        use_routine(cast.agent, plan.pk, {"cents": 1})
    assert use_routine(cast.agent, plan.pk, {"cents": 1})[1]


def test_a_web_process_that_started_with_another_version_does_not_end_a_later_routine(cast):
    with tool_upgraded("test.pay"):
        ending.end_outdated_routines()
    plan = live(cast, routine())  # through another web process
    with tool_upgraded("test.pay"), refused("tool_changed"):
        use_routine(cast.agent, plan.pk, {"cents": 1})
    assert use_routine(cast.agent, plan.pk, {"cents": 1})[1]
    with tool_upgraded("test.pay"):
        ending.end_outdated_routines()
    assert Plan.objects.get(pk=plan.pk).state == "editable"


def test_an_instance_that_was_checked_just_before_the_end_is_refused(cast, monkeypatch):
    plan = live(cast, routine())
    just_before(monkeypatch, instances, "locked", lambda: lifecycle.unfreeze(cast.approver, plan.pk))
    with refused("not_executable"):
        use_routine(cast.agent, plan.pk, {"cents": 1})
    assert Plan.objects.count() == 1


def test_no_instance_outlives_an_end_that_races_with_it(cast):
    plan = live(cast, routine())
    use_routine(cast.agent, plan.pk, {"cents": 1})
    uses = [lambda: use_routine(cast.agent, plan.pk, {"cents": 1})] * 5
    together(*uses, lambda: lifecycle.unfreeze(cast.approver, plan.pk), *uses)
    assert set(Run.objects.values_list("stop_kind", flat=True)) == {"cancelled"}
