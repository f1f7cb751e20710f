"""A preview's known amounts count toward `above`, and the bounds before it restrict nothing for good."""

from plangate.plans import access
from plangate.plans.previews import request_preview
from plangate.review import gate
from plangate.review.awaiting import awaiting
from tests.notices.listener import delivered, hook  # noqa: F401
from tests.previews.plans import previewed, ready, started
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen, refused
from tests.teams import company_tools
from tests.teams.company import LARGE_REFUNDS

IN_FULL = plan(
    "start>price>pay", price=call("shop.price", {"order": 1}), pay=call("shop.refund", {"cents": expr("price")})
)


def waits_for(*people):
    return [bool(awaiting(person, access.visible(person))) for person in people]


def test_until_its_preview_is_ready_a_plan_with_no_bound_is_hidden_and_in_no_inbox(cast):
    frozen(cast, IN_FULL)
    assert (access.visible(cast.approver).count(), access.visible(cast.fin).count()) == (0, 1)
    assert waits_for(cast.approver, cast.fin) == [False, False]


def test_a_preview_that_changes_the_total_changes_the_votes_needed(runner):
    cast, company_tools.prices[1] = runner.cast, 2_000
    waiting = previewed(cast, IN_FULL)
    assert (str(gate.tally(waiting).missing), waits_for(cast.approver, cast.fin)) == ("1 approval", [True, True])

    company_tools.prices[1] = 200_000
    waiting = ready(request_preview(cast.approver, waiting.pk))

    assert str(gate.tally(waiting).missing) == "1 approval from finance"
    assert waits_for(cast.approver, cast.fin) == [False, True]
    with refused("not_found"):
        gate.approve(cast.approver, waiting.pk, waiting.digest, preview=waiting.preview_id)


def test_asking_for_a_new_preview_does_not_hide_the_plan_meanwhile(runner):
    cast, company_tools.prices[1] = runner.cast, 2_000
    waiting = previewed(cast, IN_FULL)
    runner.worker.stop(grace_seconds=0.2)
    request_preview(cast.approver, waiting.pk)
    assert access.readable(cast.approver, waiting.pk).preview_state == "pending"


def test_a_call_that_has_grown_since_the_preview_needs_the_votes_for_its_new_amount(runner, configure):
    configure(f"{LARGE_REFUNDS}confirm = true")
    company_tools.prices[1] = 2_000
    started(runner, previewed(runner.cast, IN_FULL)).ends()

    waiting = previewed(runner.cast, IN_FULL)
    company_tools.prices[1] = 200_000
    run = started(runner, waiting).waits("changed")
    with refused("forbidden"):
        run.votes(by=runner.cast.approver)
    run.votes(by=runner.cast.fin).ends()


def test_a_call_that_has_grown_is_weighed_with_the_shown_calls_that_are_still_to_come(runner, configure):
    configure('[[policy.rules]]\ntools = ["shop.refund"]\napprovers = ["finance"]\nabove = 500')
    company_tools.prices[1] = 100
    document = plan("start>price>pay>more", **IN_FULL["nodes"], more=call("shop.refund", {"cents": 49_900}))
    waiting = previewed(runner.cast, document)
    company_tools.prices[1] = 49_900
    run = started(runner, waiting).waits("changed")
    with refused("forbidden"):
        run.votes(by=runner.cast.approver)
    run.votes(by=runner.cast.fin).ends()


def test_a_rule_that_only_the_held_call_brings_in_gets_its_notice(runner, hook, configure):  # noqa: F811
    configure(f'{LARGE_REFUNDS}notices = ["{hook.url}/finance"]')
    company_tools.prices[1] = 2_000
    waiting = previewed(runner.cast, IN_FULL)
    company_tools.prices[1] = 200_000
    started(runner, waiting).waits("changed")
    assert [title for _, title, _ in delivered(hook)] == [f"The run of plan {waiting.pk} waits for a confirmation"]
