from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from plangate.plans import lifecycle
from plangate.plans.core.quorum import Quorum, Requirement
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.plans.startup_checks import check_approvals_by_tool
from plangate.review import gate
from tests.support.documents import erase, look, plan, send, store, transform
from tests.support.plans import frozen, refused
from tests.support.races import together


@pytest.fixture
def waiting(cast, configure):
    configure("[policy]\napprovals = 2")
    return frozen(cast, plan("start>a", a=send()))


def vote(account, waiting):
    return gate.approve(account, waiting.pk, waiting.digest)


def test_the_last_vote_needed_is_the_transition(cast, waiting):
    first = vote(cast.approver, waiting)
    one_more = Quorum((Requirement((), 1),))
    count = gate.tally(first)
    assert (first.state, count.needed, count.voters, count.missing) == (
        "reviewable",
        2,
        [cast.approver.actor],
        one_more,
    )
    last = vote(cast.second_approver, waiting)
    both = [cast.approver.actor, cast.second_approver.actor]
    count = gate.tally(last)
    assert (last.state, count.needed, count.voters, count.missing) == ("executable", 2, both, Quorum(()))


def test_a_repeated_vote_counts_once(cast, waiting):
    together(*[lambda: vote(cast.approver, waiting)] * 2)
    assert [record.type for record in decisions(vote(cast.approver, waiting))] == ["froze", "voted"]


def test_two_votes_at_once_pass_the_gate_once(cast, waiting):
    together(lambda: vote(cast.approver, waiting), lambda: vote(cast.second_approver, waiting))
    assert [record.type for record in decisions(Plan.objects.get())] == ["froze", "voted", "approved"]


def test_votes_belong_to_one_digest(cast, waiting):
    vote(cast.approver, waiting)
    lifecycle.unfreeze(cast.agent, waiting.pk)
    assert vote(cast.second_approver, lifecycle.freeze(cast.agent, waiting.pk)).state == "reviewable"


def test_one_rejection_outweighs_a_vote(cast, waiting):
    vote(cast.approver, waiting)
    assert gate.tally(gate.reject(cast.second_approver, waiting.pk, waiting.digest, "No.")) is None


def test_the_vote_of_someone_since_deactivated_does_not_count(cast, waiting):
    vote(cast.approver, waiting)
    cast.approver.is_active = False
    cast.approver.save()
    assert vote(cast.second_approver, waiting).state == "reviewable"


def test_a_vote_older_than_an_approval_may_be_is_cast_again(cast, waiting):
    vote(cast.approver, waiting)
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        assert vote(cast.second_approver, waiting).state == "reviewable"
        assert vote(cast.approver, waiting).state == "executable"


@pytest.mark.parametrize(
    ("a", "b", "needed"),
    [
        (transform(1), transform(2), 2),
        (look(), look(), 1),
        (look(), store(), 2),
        (erase(), look(), 3),
        (send(), erase(), 4),
    ],
)
def test_a_plan_needs_what_its_most_demanding_tool_does(cast, configure, a, b, needed):
    configure("""
        [policy]
        approvals = 2
        approvals_by_effect = {read = 1, destructive = 3}
        approvals_by_tool = {"test.send" = 4}
    """)
    assert gate.tally(frozen(cast, plan("start>a>b", a=a, b=b))).needed == needed


@pytest.mark.parametrize(
    "line",
    [
        "approvals = 0",
        'approvals_by_tool = {"test.sned" = 2}',
        "aprovals = 2",
        "approvals_by_effect = {delete = 2}",
        "approval_lifetime_seconds = inf",
    ],
)
def test_a_wrong_policy_is_an_error_and_not_a_looser_policy(configure, line):
    configure(f"[policy]\n{line}")
    with refused("invalid_setting"):
        check_approvals_by_tool()
