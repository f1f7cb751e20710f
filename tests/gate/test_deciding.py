import pytest

from plangate.common.errors import Refusal
from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.review import clones, gate
from tests.support.documents import plan, send
from tests.support.plans import approved, drafted, frozen, refused, tool_upgraded
from tests.support.races import just_before, together

SIMPLE = plan("start>a", a=send("hello"))
DECISIONS = [gate.approve, gate.reject]


def refrozen(cast, plan_id, value):
    lifecycle.unfreeze(cast.agent, plan_id)
    editing.replace_document(cast.agent, plan_id, plan("start>a", a=send(value)))
    return lifecycle.freeze(cast.agent, plan_id)


def test_approving_is_the_transition_and_is_recorded(cast):
    waiting = frozen(cast, SIMPLE)
    stored = gate.approve(cast.approver, waiting.pk, waiting.digest, "Fine.")
    approval = decisions(stored)[-1]
    assert (stored.state, stored.state_since) == ("executable", approval.at)
    assert (approval.digest, approval.voters, approval.comment) == (waiting.digest, [cast.approver.actor], "Fine.")
    assert not approval.self_approval


def test_rejecting_returns_the_plan_and_needs_a_comment(cast):
    waiting = frozen(cast, SIMPLE)
    with refused("invalid_request"):
        gate.reject(cast.approver, waiting.pk, waiting.digest, " ")
    stored = gate.reject(cast.approver, waiting.pk, waiting.digest, "Too\x00much.")
    assert (stored.state, decisions(stored)[-1].comment) == ("editable", "Too\x00much.")


@pytest.mark.parametrize("decide", DECISIONS)
@pytest.mark.parametrize("reached", [drafted, approved])
def test_only_a_waiting_plan_is_decided(cast, decide, reached):
    stored = reached(cast, SIMPLE)
    with refused("not_reviewable"):
        decide(cast.second_approver, stored.pk, stored.digest, "A comment.")


@pytest.mark.parametrize("decide", DECISIONS)
@pytest.mark.parametrize("who", ["agent", "admin", "auditor"])
def test_only_a_person_with_the_approver_role_decides(cast, decide, who):
    waiting = frozen(cast, SIMPLE)
    cast.agent.roles.append("approver")
    with refused("forbidden"):
        decide(getattr(cast, who), waiting.pk, waiting.digest, "A comment.")


@pytest.mark.parametrize("decide", DECISIONS)
def test_a_stale_tab_decides_nothing(cast, decide):
    seen = frozen(cast, SIMPLE)
    refrozen(cast, seen.pk, "other")
    with refused("digest_mismatch"):
        decide(cast.approver, seen.pk, seen.digest, "A comment.")
    assert Plan.objects.get().state == "reviewable"


@pytest.mark.parametrize("decide", DECISIONS)
def test_content_swapped_in_the_middle_of_a_decision_is_not_decided(cast, decide, monkeypatch):
    seen = frozen(cast, SIMPLE)
    just_before(monkeypatch, gate, "locked", lambda: refrozen(cast, seen.pk, "other"))
    with refused("digest_mismatch"):
        decide(cast.approver, seen.pk, seen.digest, "A comment.")


def test_of_two_decisions_at_once_one_stands_and_the_other_person_is_told_which(cast):
    for _ in range(5):
        waiting = frozen(cast, SIMPLE)
        approval, rejection = together(
            lambda waiting=waiting: gate.approve(cast.approver, waiting.pk, waiting.digest),
            lambda waiting=waiting: gate.reject(cast.second_approver, waiting.pk, waiting.digest, "No."),
        )
        winner, loser = (approval, rejection) if isinstance(rejection, Refusal) else (rejection, approval)
        _, decision = decisions(Plan.objects.get(pk=winner.pk))
        assert loser.code == "not_reviewable"
        assert f"{decision.by.name} {decision.type} it" in loser.message


def test_a_double_click_records_one_decision(cast):
    waiting = frozen(cast, SIMPLE)
    together(*[lambda: gate.approve(cast.approver, waiting.pk, waiting.digest)] * 2)
    assert [record.type for record in decisions(Plan.objects.get())] == ["froze", "approved"]


def test_a_changed_tool_cannot_be_approved(cast):
    waiting = frozen(cast, SIMPLE)
    with tool_upgraded("test.send"), refused("tool_changed"):
        gate.approve(cast.approver, waiting.pk, waiting.digest)


def wrote_it(cast):
    return drafted(cast, SIMPLE, by=cast.author_approver)


def owns_its_agent(cast):
    return drafted(cast, SIMPLE, by=cast.owned_agent)


def only_edited_it(cast):
    cast.author_approver.roles.append("admin")
    return editing.replace_document(cast.author_approver, drafted(cast, SIMPLE).pk, SIMPLE | {"goal": "Edited."})


def cloned_it(cast):
    cast.author_approver.roles.append("admin")
    return clones.clone(cast.author_approver, drafted(cast, SIMPLE).pk)[0]


def owns_the_agent_of_its_grandparent(cast):
    return clones.clone(cast.admin, clones.clone(cast.admin, owns_its_agent(cast).pk)[0].pk)[0]


@pytest.mark.parametrize(
    "part", [wrote_it, owns_its_agent, only_edited_it, cloned_it, owns_the_agent_of_its_grandparent]
)
def test_nobody_approves_a_plan_that_they_had_a_part_in(cast, part):
    waiting = lifecycle.freeze(cast.admin, part(cast).pk)
    assert gate.why_not_approve(cast.author_approver, waiting).code == "self_approval"
    with refused("self_approval"):
        gate.approve(cast.author_approver, waiting.pk, waiting.digest)
    assert gate.why_not_approve(cast.approver, waiting) is None


def test_working_alone_is_a_setting_and_is_recorded(cast, configure):
    configure("[policy]\nallow_self_approval = true")
    waiting = frozen(cast, SIMPLE, by=cast.owned_agent)
    assert decisions(gate.approve(cast.author_approver, waiting.pk, waiting.digest))[-1].self_approval
