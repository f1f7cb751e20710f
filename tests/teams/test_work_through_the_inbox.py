"""The inbox has exactly the plans that an approver's vote would help, and each says whose votes it needs."""

import random
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from plangate.accounts import services
from plangate.plans import access, editing, lifecycle
from plangate.plans.applying_rules import apply_to_stored_plans
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.review.awaiting import awaiting
from tests.console.pages import press, words
from tests.console.test_inbox import listed
from tests.support.documents import plan
from tests.support.plans import approved, drafted, frozen
from tests.teams.company import LARGE_REFUNDS, OFFBOARDING, PAYROLL, RULES, STOPS, refunds


def test_a_plan_leaves_a_teams_inbox_with_that_teams_vote_and_returns_if_the_vote_lapses(cast, visitor):
    waiting = frozen(cast, OFFBOARDING, plan_id="leaver")
    gate.approve(cast.fin, "leaver", waiting.digest)
    colleague = visitor(cast.second_fin)

    assert [listed(visitor(each)) for each in (cast.fin, cast.second_fin, cast.ops, cast.both, cast.approver)] == [
        [], [], ["leaver"], ["leaver"], []
    ]  # fmt: skip
    page = words(colleague.get(waiting.console_path))
    assert "It still needs 1 approval from it." in page
    assert "Your groups have given their approvals." in page
    assert "Only its authors, approvers in finance or it, auditors and admins can read it." in page

    services.deactivate(cast.admin, cast.fin)
    assert listed(colleague) == ["leaver"]


@pytest.mark.parametrize("seed", range(3))
def test_the_inbox_agrees_with_the_gate_whatever_has_happened(cast, configure, seed):
    chance = random.Random(seed)
    people = [cast.fin, cast.second_fin, cast.ops, cast.both, cast.approver, cast.author_approver, cast.admin]
    services.set_roles(cast.admin, cast.admin, ["admin", "approver"])
    policies = [RULES, f"[policy]\napprovals = 2\n{RULES}", f"{RULES}approvals = 2\n", "[policy]\napprovals = 3"]
    policies.append(f"[policy]\napprovals = 2\nallow_self_approval = true\n{PAYROLL}approvals = 2")

    def freeze():
        frozen(cast, chance.choice([OFFBOARDING, STOPS, refunds(20), refunds(2000)]))

    def freeze_anothers():
        draft = drafted(cast, refunds(10), cast.owned_agent)
        editing.replace_document(cast.admin, draft.pk, refunds(chance.choice([10, 30])))
        lifecycle.freeze(cast.admin, chance.choice([draft, clones.clone(cast.admin, draft.pk)[0]]).pk)

    def vote():
        voter = chance.choice(people)
        for each in access.visible(voter).order_by("created_at"):
            if chance.random() < 0.6 and not gate.why_not_approve(voter, each):
                gate.approve(voter, each.pk, each.digest)

    def regroup():
        services.set_groups(cast.admin, chance.choice(people), chance.sample(["finance", "it"], chance.randrange(3)))

    def change_policy():
        configure(chance.choice(policies))

    with time_machine.travel(timezone.now()) as clock:
        steps = [freeze, freeze, freeze_anothers, vote, vote, vote, regroup, change_policy, apply_to_stored_plans]
        for step in [freeze, freeze, *chance.choices([*steps, lambda: clock.shift(timedelta(days=5))], k=22)]:
            step()
            for person in chance.sample(people, 2):
                plans = access.visible(person)
                assert set(awaiting(person, plans)) == {each for each in plans if gate.awaits(person, each)}


def test_the_inbox_reads_no_more_for_more_plans(cast, configure, visitor):
    def queries():
        with CaptureQueriesContext(connection) as made:
            listed(client)
        return len(made)

    def half_approve():
        waiting = frozen(cast, OFFBOARDING)
        gate.approve(cast.fin, waiting.pk, waiting.digest)

    client = visitor(cast.ops)
    half_approve()
    before = queries()
    for _ in range(3):
        half_approve()
    configure(f"{RULES}approvals = 2")
    apply_to_stored_plans()
    assert queries() == before


def test_an_approver_goes_from_one_waiting_plan_to_the_next(cast, visitor):
    one, _, _ = (frozen(cast, plan("start>a"), plan_id=name) for name in ("one", "two", "three"))
    frozen(cast, STOPS)
    approver = visitor(cast.approver)

    def after(name):
        assert f'href="/next/?after={name}"' in approver.get(f"/plans/{name}/").text
        return approver.get("/next/", {"after": name}).url

    assert [after(name) for name in ("one", "two", "three")] == ["/plans/two/", "/plans/three/", "/plans/one/"]
    assert "/next/?after=one" in approver.get(press(approver, one, "approve_and_run").url).text
    press(approver, Plan.objects.get(pk="three"), "approve")
    assert (after("three"), after("two")) == ("/plans/two/", "/")
    assert "No other plan is waiting for you." in words(approver.get("/"))
    assert "/next/" not in visitor(cast.auditor).get("/plans/two/").text


def test_the_page_shows_an_amount_that_was_split_over_a_day(cast, visitor):
    with time_machine.travel(timezone.now() - timedelta(hours=25)):
        approved(cast, refunds(500))
    approved(cast, refunds(400))
    frozen(cast, refunds(300), cast.owned_agent)
    lifecycle.unfreeze(cast.agent, frozen(cast, refunds(200)).pk)
    frozen(cast, refunds(5000))
    last = frozen(cast, refunds(700.5))

    assert (
        "In the last 24 hours, agent has asked for up to $1,100.50 in 2 plans, this one included. "
        "A single plan above $1,000.00 needs 1 approval from finance."
    ) in words(visitor(cast.approver).get(last.console_path))
    assert "up to $6,100.50 in 3 plans" in words(visitor(cast.fin).get(last.console_path))


def test_the_page_of_an_earlier_version_does_not_weigh_it_by_the_totals_of_the_newest(cast, visitor):
    approved(cast, refunds(400))
    seen = frozen(cast, refunds(700, 700))
    lifecycle.unfreeze(cast.agent, seen.pk)
    editing.replace_document(cast.agent, seen.pk, plan("start>a"))
    lifecycle.freeze(cast.agent, seen.pk)

    page = words(visitor(cast.fin).get(seen.console_path, {"as_of": seen.log_length}))

    assert "See it as it is now" in page
    assert ("1 approval from finance" in page, "up to $1,800.00 in 2 plans" in page) == (True, True)


def test_the_page_of_an_earlier_version_is_not_short_of_the_approvers_of_the_newest(cast, visitor, configure):
    configure(LARGE_REFUNDS.replace("finance", "board"))
    seen = frozen(cast, refunds(700))
    lifecycle.unfreeze(cast.agent, seen.pk)
    editing.replace_document(cast.agent, seen.pk, refunds(700, 700))
    lifecycle.freeze(cast.agent, seen.pk)
    auditor = visitor(cast.auditor)

    pages = [words(auditor.get(seen.console_path, query)) for query in ({"as_of": seen.log_length}, {})]

    assert ["which needs 1 approval from board" in page for page in pages] == [False, True]
