"""A preview's known amounts count toward `above`, and the bounds before it restrict nothing for good."""

from unittest import mock

import pytest

from plangate.plans import access
from plangate.plans.models import Plan
from plangate.plans.previews import request_preview
from plangate.review import confirmations, gate, held
from plangate.review.awaiting import awaiting
from plangate.runs.selectors import history_as_of, run_of
from tests.notices.listener import delivered, hook  # noqa: F401
from tests.previews.plans import previewed, ready, started
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen, refused
from tests.teams import company_tools
from tests.teams.company import LARGE_REFUNDS

ABOVE_500 = '[[policy.rules]]\ntools = ["shop.refund"]\napprovers = ["finance"]\nabove = 500'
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
    configure(ABOVE_500)
    company_tools.prices[1] = 100
    document = plan("start>price>pay>more", **IN_FULL["nodes"], more=call("shop.refund", {"cents": 49_900}))
    waiting = previewed(runner.cast, document)
    company_tools.prices[1] = 49_900
    run = started(runner, waiting).waits("changed")
    with refused("forbidden"):
        run.votes(by=runner.cast.approver)
    run.votes(by=runner.cast.fin).ends()


@pytest.mark.parametrize(("cents", "approver_suffices"), [(10_000, True), (10_001, False)])
def test_a_step_that_has_run_once_counts_for_its_second_call_too(runner, configure, cents, approver_suffices):
    configure(ABOVE_500)
    company_tools.prices[1] = 100
    document = plan("start>price>pay>more price>more", **IN_FULL["nodes"], more=call("shop.refund", {"cents": 20_000}))
    waiting = previewed(runner.cast, document)
    company_tools.prices[1] = cents
    started(runner, waiting).waits("changed")
    assert bool([*confirmations.awaiting(runner.cast.approver)]) == approver_suffices


@pytest.mark.parametrize(("cents", "approver_suffices"), [(20_000, True), (20_001, False)])
def test_the_rest_of_a_list_that_is_under_way_counts_too(runner, configure, cents, approver_suffices):
    configure(ABOVE_500)
    company_tools.prices[1] = 100
    items = {"items": [10_000] * 3, "max_items": 3, "max_parallel": 1}
    rest = call("shop.refund", {"cents": expr("item")}, for_each=items)
    waiting = previewed(runner.cast, plan("start>price>pay price>rest", **IN_FULL["nodes"], rest=rest))
    company_tools.prices[1] = cents
    run = run_of(Plan.objects.get(pk=started(runner, waiting).waits("changed").id))

    histories = (history_as_of(run, batch=batch) for batch in range(1, run.batches.count() + 1))
    early = next(history for history in histories if history.held and history.loops)
    votes = confirmations.votes_on(run.plan, early, *early.held.values())
    assert votes.awaits(runner.cast.approver) == approver_suffices


def test_the_total_of_a_run_is_worked_out_once_for_all_the_calls_that_it_holds(runner, configure):
    configure(ABOVE_500)
    company_tools.prices[1] = 100
    refunds = {f"pay{number}": IN_FULL["nodes"]["pay"] for number in range(5)}
    paths = " ".join(f"price>{name}" for name in refunds)
    waiting = previewed(runner.cast, plan(f"start>price {paths}", price=IN_FULL["nodes"]["price"], **refunds))
    company_tools.prices[1] = 200
    started(runner, waiting).until(lambda history: len(history.held) == 5)

    with mock.patch.object(held, "preview_totals", wraps=held.preview_totals) as totals:
        ((_, frames),) = confirmations.awaiting(runner.cast.approver)
    assert (len(frames), totals.call_count) == (5, 1)


def test_a_rule_that_only_the_held_call_brings_in_gets_its_notice(runner, hook, configure):  # noqa: F811
    configure(f'{LARGE_REFUNDS}notices = ["{hook.url}/finance"]')
    company_tools.prices[1] = 2_000
    waiting = previewed(runner.cast, IN_FULL)
    company_tools.prices[1] = 200_000
    started(runner, waiting).waits("changed")
    assert [title for _, title, _ in delivered(hook)] == [f"The run of plan {waiting.pk} waits for a confirmation"]
