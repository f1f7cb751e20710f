"""A plan that is erased during a request, or is damaged, does not keep the others from being handled."""

import pytest

from plangate.accounts import services
from plangate.calls import placing
from plangate.calls.placing import CallRequest, place
from plangate.common import caches
from plangate.plans import lifecycle
from plangate.plans.models import FrozenText, Plan
from plangate.routines import selectors
from plangate.routines.ending import end_outdated_routines
from plangate.routines.instances import use_routine
from plangate.runs import control
from tests.erasure.traces import erase
from tests.routines.support import later, live, routine
from tests.support.database import logs_unprotected
from tests.support.documents import plan
from tests.support.plans import approved, frozen, refused
from tests.support.races import just_before

pytestmark = pytest.mark.one_database


@pytest.fixture
def beside_a_damaged_one(cast):
    damaged, sound = live(cast, routine()), live(cast, routine())
    with logs_unprotected():
        FrozenText.objects.filter(plan=damaged).update(text="{}")
    caches.clear_content_caches()
    return sound


def test_a_damaged_routine_stops_neither_the_start_nor_the_end_of_others(cast, beside_a_damaged_one):
    end_outdated_routines()
    services.deactivate(cast.admin, cast.approver)
    assert Plan.objects.get(pk=beside_a_damaged_one.pk).state == "editable"


def test_a_damaged_routine_keeps_no_other_from_being_listed_and_used(cast, beside_a_damaged_one):
    assert [each.plan for each in selectors.find_routines(cast.agent)] == [beside_a_damaged_one]
    assert place(CallRequest(cast.agent, "test.pay", {"cents": 5})).plan.routine == beside_a_damaged_one


def test_a_call_goes_to_a_person_if_its_routine_is_erased_meanwhile(cast, monkeypatch):
    payments = live(cast, routine())
    just_before(monkeypatch, placing, "last_approved", lambda: erase(cast, payments.pk))
    assert place(CallRequest(cast.agent, "test.pay", {"cents": 5})).plan.is_single_call


@pytest.mark.parametrize(("caller", "code"), [("agent", "erased"), ("owned_agent", "not_found")])
def test_a_use_is_refused_if_its_routine_is_erased_meanwhile(cast, monkeypatch, caller, code):
    payments = live(cast, routine())
    just_before(monkeypatch, selectors, "last_approved", lambda: erase(cast, payments.pk))
    with refused(code):
        use_routine(getattr(cast, caller), payments.pk, {"cents": 5})


def test_a_start_is_refused_if_its_plan_is_erased_meanwhile(cast, monkeypatch):
    ready = approved(cast, plan("start>a"))
    just_before(monkeypatch, lifecycle, "approval_of", lambda: erase(cast, ready.pk))
    with refused("erased"):
        control.start(cast.agent, ready.pk, {})


def test_withdrawing_passes_over_a_plan_that_is_erased_meanwhile(cast, monkeypatch):
    plans = [frozen(cast, plan("start>a")) for _ in range(3)]
    just_before(monkeypatch, lifecycle, "locked", lambda: erase(cast, plans[1].pk))
    assert lifecycle.withdraw_waiting(cast.admin, "agent") == 2


def test_expiry_passes_over_a_plan_that_is_erased_meanwhile(cast, monkeypatch):
    plans = [approved(cast, plan("start>a")) for _ in range(3)]
    just_before(monkeypatch, lifecycle, "locked", lambda: erase(cast, plans[1].pk))
    with later(days=8):
        assert lifecycle.expire_approvals() == 2
