from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from plangate.accounts import services
from plangate.plans import lifecycle
from plangate.plans.models import Plan
from plangate.review import gate
from plangate.runs import control
from tests.support.documents import plan, send
from tests.support.plans import approved, frozen, refused
from tests.support.runs import Started

SENDS = plan("start>a", a=send())


def assert_expires(cast, ready, why):
    with refused("approval_expired") as raised:
        control.start(cast.admin, ready.pk, {})
    assert why in raised.value.message
    assert Plan.objects.filter(state="editable", has_run=False).exists()
    assert lifecycle.freeze(cast.admin, ready.pk).state == "reviewable"


@pytest.mark.parametrize("voter", ["approver", "second_approver"])
@pytest.mark.parametrize("change", [services.deactivate, lambda by, who: services.set_roles(by, who, ["auditor"])])
def test_a_voter_who_can_no_longer_vote_voids_the_approval(cast, configure, voter, change):
    configure("[policy]\napprovals = 2")
    ready = approved(cast, SENDS)
    gate.approve(cast.second_approver, ready.pk, ready.digest)

    change(cast.admin, getattr(cast, voter))

    assert_expires(cast, ready, f" {voter} can no longer approve")


@pytest.mark.parametrize(
    "rule", ["approvals = 2", "approvals_by_effect.write = 2", 'approvals_by_tool."test.send" = 2']
)
def test_a_policy_that_now_asks_for_more_voids_the_approval(cast, configure, rule):
    ready = approved(cast, SENDS)
    configure(f"[policy]\n{rule}")
    assert_expires(cast, ready, "the policy now asks for 2 approvals, and it had 1")


@pytest.mark.parametrize("voters", [["author_approver"], ["author_approver", "approver"]])
def test_a_self_approval_that_is_no_longer_allowed_is_void(cast, configure, voters):
    configure(f"[policy]\napprovals = {len(voters)}\nallow_self_approval = true")
    ready = frozen(cast, SENDS, cast.owned_agent)
    for voter in voters:
        gate.approve(getattr(cast, voter), ready.pk, ready.digest)
    configure("")
    assert_expires(cast, ready, "author_approver wrote part of the plan")


@pytest.mark.parametrize("resumer", ["approver", "admin"])
def test_past_the_lifetime_only_an_approver_or_an_admin_resumes(cast, request, resumer):
    ready = approved(cast, SENDS)
    control.start(cast.agent, ready.pk, {})
    control.abort(cast.agent, ready.pk)

    with time_machine.travel(timezone.now() + timedelta(days=365)):
        with refused("forbidden") as raised:
            control.resume(cast.agent, ready.pk)
        control.resume(getattr(cast, resumer), ready.pk)

    assert "older than the policy allows" in raised.value.message
    assert Started(request.getfixturevalue("runner"), ready.pk).ends().called == ["a"]
