"""When a family becomes restricted, and to whom. tests/permissions tries every route on one that is."""

import uuid

import pytest

from plangate.accounts import services
from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.notices import sending as notices
from plangate.plans import access, editing, lifecycle
from plangate.plans.applying_rules import apply_to_stored_plans
from plangate.review import clones, gate
from plangate.runs import control
from tests.notices.listener import SITE, deliver, delivered, hook  # noqa: F401
from tests.support.documents import call, plan, send
from tests.support.plans import approved, drafted, frozen, refused
from tests.support.programs import wait_for
from tests.teams.company import LARGE_REFUNDS, LOCK, OFFBOARDING, PAYROLL, RULES, STOP, STOPS, refunds

HARMLESS = plan("start>a")
WITH_FINANCE = {"fin", "second_fin", "both"}


def readers(stored):
    """The approvers who read it."""
    approvers = [each for each in Account.objects.all() if allows(each, Action.DECIDE)]
    found = [each for each in approvers if access.visible(each).filter(pk=stored.pk).exists()]
    assert found == list(access.readers_among(approvers, stored))
    return "all" if found == approvers else {each.username for each in found}


def test_one_revision_of_one_plan_restricts_its_whole_family_for_good(cast, configure):
    original = frozen(cast, HARMLESS)
    clone, _ = clones.clone(cast.agent, original.pk)
    assert readers(original) == "all"

    editing.replace_document(cast.agent, clone.pk, STOPS)
    editing.replace_document(cast.agent, clone.pk, HARMLESS)
    configure("")
    later, _ = clones.clone(cast.agent, original.pk)

    assert [readers(each) for each in (original, clone, later)] == [WITH_FINANCE] * 3
    with refused("not_found"):
        gate.approve(cast.approver, original.pk, original.digest)


def test_the_approvers_of_each_rule_read_it_and_other_members_do_not(cast):
    services.set_groups(cast.admin, cast.author, ["finance", "hr"])
    assert readers(frozen(cast, OFFBOARDING)) == WITH_FINANCE | {"ops"}
    assert not access.visible(cast.author)


def test_its_authors_still_read_it(cast):
    assert readers(frozen(cast, refunds(2000), cast.owned_agent)) == WITH_FINANCE | {"author_approver"}


def test_a_rule_without_approvers_restricts_nothing(cast, configure):
    configure('[[policy.rules]]\ntools = ["payroll.*"]\nauthors = ["hr"]\napprovals = 2')
    assert readers(frozen(cast, STOPS)) == "all"


def test_a_total_restricts_for_good_only_once_it_is_known(cast):
    half_written = drafted(cast, plan("start>a", a=call("shop.refund")))
    assert readers(half_written) == WITH_FINANCE
    editing.replace_document(cast.agent, half_written.pk, refunds(10))
    assert readers(half_written) == "all"

    editing.replace_document(cast.agent, half_written.pk, refunds(2000))
    editing.replace_document(cast.agent, half_written.pk, refunds(10))
    assert readers(half_written) == WITH_FINANCE


def test_a_new_rule_reaches_the_plans_that_came_before_it(cast, configure):
    configure("")
    hidden = [make(cast, document) for make in (drafted, frozen, approved) for document in (STOPS, refunds(2000))]
    shown = [make(cast, document) for make in (drafted, frozen, approved) for document in (HARMLESS, refunds(20))]

    configure(RULES)
    for _ in range(2):
        apply_to_stored_plans()
        assert [readers(each) for each in hidden + shown] == [WITH_FINANCE] * 6 + ["all"] * 6


@pytest.fixture
def told(hook, configure):  # noqa: F811
    """Sets up a general channel and one for finance, and gives a function that says what each has been told."""
    own = f'notices = ["{hook.url}/finance"]\n'
    locks = '[[policy.rules]]\ntools = ["it.lock"]\napprovers = ["it"]\n'
    configure(f'[notices]\nurls = ["{hook.url}/all"]\n{PAYROLL}{own}{LARGE_REFUNDS}{own}{locks}')
    notices.check_settings()
    return lambda: [(path, title, link.removeprefix(SITE)) for path, title, link in delivered(hook)]


def test_finance_is_told_of_its_plans_and_nobody_else_is(cast, told):
    large = plan("start>stop>pay", stop=STOP, pay=call("shop.refund", {"cents": 200_000}))
    gate.reject(cast.fin, "large", frozen(cast, large, plan_id="large").digest, "No.")
    frozen(cast, refunds(20), plan_id="small")
    frozen(cast, plan("start>lock", lock=LOCK), plan_id="lock-out-eve")

    assert told() == [
        ("/all", "Plan small waits for review", "/plans/small/"),
        ("/all", "A restricted plan waits for review", "/"),
        ("/finance", "Plan large waits for review", "/plans/large/"),
        ("/finance", "Plan large was rejected", "/plans/large/"),
    ]


def test_a_webhook_learns_of_a_restricted_plan_only_if_it_lists_its_group(cast, hook, configure):  # noqa: F811
    configure(RULES + hook.webhook("/all") + hook.webhook("/finance", 'groups = ["finance"]'))
    gate.approve(cast.fin, "large", frozen(cast, refunds(2000), plan_id="large").digest)
    frozen(cast, plan("start>lock", lock=LOCK), plan_id="lock-out-eve")
    deliver()

    unnamed = ("plan.waiting", {"plan": None, "url": f"{SITE}/"})
    large = {"plan": "large", "url": f"{SITE}/plans/large/"}
    assert [[(each["type"], each["data"]) for each in hook.events(path)] for path in ("/all", "/finance")] == [
        [unnamed],
        [("plan.waiting", large), ("plan.approved", large), unnamed],
    ]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (send(script=["unknown"]), "needs a person (indeterminate_call)"),
        (send(confirm=True), "waits for a confirmation"),
    ],
)
def test_the_general_channel_hears_of_a_restricted_run_without_its_name(runner, told, last, words):
    plan_id = f"p-{uuid.uuid4().hex}"  # The tools' ledger outlasts a test.
    drafted(runner.cast, plan("start>stop>last", stop=STOP, last=last), plan_id=plan_id)
    gate.approve(runner.cast.fin, plan_id, lifecycle.freeze(runner.cast.agent, plan_id).digest)
    control.start(runner.cast.agent, plan_id, {})

    wait_for(lambda: len(told()) == 4, "the notices")
    assert [told()[0], told()[-1]] == [
        ("/all", "A restricted plan needs a person", "/"),
        ("/finance", f"The run of plan {plan_id} {words}", f"/plans/{plan_id}/run/"),
    ]
