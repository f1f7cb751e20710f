from datetime import timedelta

import pytest
import time_machine
from django.db import transaction
from django.utils import timezone

from plangate.plans import content, editing, lifecycle
from plangate.plans.content import content_of, findings
from plangate.plans.models import FrozenText, Plan
from plangate.plans.selectors import decisions
from plangate.review import gate
from tests.support.documents import call, plan, send
from tests.support.plans import approved, drafted, frozen, refused, tool_upgraded
from tests.support.races import just_before, together

SIMPLE = plan("start>a", a=send("hello"))
BREAK_IT = [{"op": "put_node", "node": "a", "definition": call("test.missing")}]


def start(plan_id):
    stored = Plan.objects.get(pk=plan_id)
    lifecycle.ensure_startable(stored)
    with transaction.atomic():
        lifecycle.claim(stored)
    return stored


def days_later(days):
    return time_machine.travel(timezone.now() + timedelta(days=days))


def test_freezing_stores_the_text_that_the_draft_showed(cast):
    draft = drafted(cast, SIMPLE)
    shown = content_of(draft)
    stored = lifecycle.freeze(cast.agent, draft.pk, shown.digest)
    assert (stored.state, stored.digest) == ("reviewable", shown.digest)
    assert FrozenText.objects.get().text == shown.frozen.text()
    assert list(shown.frozen.tools) == ["test.send"]


def test_a_freeze_that_names_an_older_digest_is_refused(cast):
    draft = drafted(cast, SIMPLE)
    seen = content_of(draft).digest
    editing.replace_document(cast.agent, draft.pk, SIMPLE | {"title": "Other"})
    with refused("digest_mismatch"):
        lifecycle.freeze(cast.agent, draft.pk, seen)


def test_a_freeze_returns_every_blocking_issue(cast):
    document = plan("start>a", a=call("test.missing"))
    document["edges"].append({"from": "a", "to": "typo"})
    with refused("blocking_issues") as refusal:
        frozen(cast, document)
    found = {(issue["code"], issue["severity"]) for issue in refusal.value.details["issues"]}
    assert found == {("unknown_tool", "blocking"), ("dangling_edge", "blocking")}
    assert not FrozenText.objects.exists()


def test_an_edit_that_lands_while_the_checks_run_fails_the_freeze(cast, monkeypatch):
    draft = drafted(cast, SIMPLE)
    just_before(monkeypatch, lifecycle, "findings", lambda: editing.apply_ops(cast.agent, draft.pk, BREAK_IT))
    with refused("digest_mismatch"):
        lifecycle.freeze(cast.agent, draft.pk)
    assert Plan.objects.get().state == "editable"


def test_an_edit_that_the_freeze_overtakes_is_refused(cast, monkeypatch):
    draft = drafted(cast, SIMPLE)
    just_before(monkeypatch, editing, "locked", lambda: lifecycle.freeze(cast.agent, draft.pk))
    with refused("not_editable"):
        editing.apply_ops(cast.agent, draft.pk, BREAK_IT)


def test_unchanged_content_is_checked_once(cast, monkeypatch):
    checked, check = [], content.check
    monkeypatch.setattr(content, "check", lambda *given: checked.append(1) or check(*given))
    draft = drafted(cast, SIMPLE)
    findings(content_of(draft))
    findings(content_of(lifecycle.freeze(cast.agent, draft.pk)))
    assert len(checked) == 1


@pytest.mark.parametrize("reached", [frozen, approved])
def test_no_digest_is_up_for_review_twice(cast, reached):
    before = reached(cast, SIMPLE)
    assert lifecycle.unfreeze(cast.approver, before.pk).state == "editable"
    with refused("not_frozen"):
        lifecycle.unfreeze(cast.agent, before.pk)
    assert lifecycle.freeze(cast.agent, before.pk).digest != before.digest


@pytest.mark.parametrize("reached", [drafted, frozen])
def test_only_an_approved_plan_starts(cast, reached):
    with refused("not_executable"):
        start(reached(cast, SIMPLE).pk)


def test_a_plan_with_a_run_neither_starts_nor_unfreezes(cast):
    stored = start(approved(cast, SIMPLE).pk)
    with refused("run_exists"):
        start(stored.pk)
    with refused("run_exists"):
        lifecycle.unfreeze(cast.agent, stored.pk)


def test_of_many_starts_and_an_unfreeze_at_once_one_wins(cast):
    plan_id = approved(cast, SIMPLE).pk
    outcomes = together(lambda: lifecycle.unfreeze(cast.agent, plan_id), *[lambda: start(plan_id)] * 4)
    [winner] = [outcome for outcome in outcomes if isinstance(outcome, Plan)]
    assert Plan.objects.values_list("state", "has_run").get() == (winner.state, winner.state == "executable")


def test_a_start_cannot_claim_an_approval_that_it_did_not_check(cast):
    checked = approved(cast, SIMPLE)
    lifecycle.unfreeze(cast.agent, checked.pk)
    gate.approve(cast.approver, checked.pk, lifecycle.freeze(cast.agent, checked.pk).digest)
    with refused("not_executable"):
        lifecycle.claim(checked)


def test_a_start_reads_the_approval_and_its_voters_and_then_claims(cast, django_assert_num_queries):
    stored = approved(cast, SIMPLE)
    with django_assert_num_queries(3):
        lifecycle.ensure_startable(stored)
        lifecycle.claim(stored)


def test_a_changed_tool_refuses_the_start_and_the_plan_can_still_run(cast):
    stored = approved(cast, SIMPLE)
    with tool_upgraded("test.send"), refused("tool_changed"):
        start(stored.pk)
    assert start(stored.pk).has_run


@pytest.mark.parametrize("swept", [False, True])
def test_an_expired_approval_returns_the_plan_which_can_still_run(cast, swept):
    stored = approved(cast, SIMPLE)
    with days_later(8):
        if swept:
            assert lifecycle.expire_approvals() == 1
        with refused("approval_expired"):
            start(stored.pk)
        stored.refresh_from_db()
        assert (stored.state, decisions(stored)[-1].type) == ("editable", "expired")
        gate.approve(cast.approver, stored.pk, lifecycle.freeze(cast.agent, stored.pk).digest)
        assert start(stored.pk).has_run


def test_the_sweep_leaves_alone_what_is_fresh_waiting_or_started(cast, monkeypatch):
    frozen(cast, SIMPLE)
    start(approved(cast, SIMPLE).pk)
    just_in_time = approved(cast, SIMPLE)
    with days_later(8):
        approved(cast, SIMPLE)
        just_before(monkeypatch, lifecycle, "locked", lambda: lifecycle.claim(just_in_time))
        assert lifecycle.expire_approvals() == 0
    assert not Plan.objects.filter(state="editable").exists()
