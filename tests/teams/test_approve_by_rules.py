"""Whose votes a plan needs: at the gate, again at the start, and for the calls that a run holds."""

import pytest

from plangate.accounts import services
from plangate.audit.evidence.report import report
from plangate.plans import access, lifecycle
from plangate.plans.content import content_of
from plangate.plans.core.records import MetRule
from plangate.plans.selectors import approval_of
from plangate.review import confirmations, gate, held
from plangate.review.description import issues_of
from plangate.runs import control
from plangate.runs.signals import calls_held
from tests.evidence.packs import exported, forged, verified, why_not
from tests.support.api import Api, ok
from tests.support.documents import call, expr, plan
from tests.support.plans import drafted, frozen, refused
from tests.support.programs import wait_for
from tests.support.runs import Started
from tests.teams.company import LARGE_REFUNDS, LOCK, LOCKS, OFFBOARDING, PAYROLL, RULES, STOPS, refunds


def vote(voter, waiting):
    return gate.approve(voter, waiting.pk, waiting.digest)


def missing(waiting):
    waiting.refresh_from_db()
    return str(gate.tally(waiting).missing)


def test_each_team_gives_its_vote_and_the_approval_says_which_rule_it_met(cast):
    waiting = frozen(cast, OFFBOARDING)
    assert missing(waiting) == "1 approval from finance and 1 approval from it"

    vote(cast.fin, waiting), vote(cast.second_fin, waiting)
    assert ok(Api(cast.agent).get(f"/plans/{waiting.pk}"))["votes"]["missing"] == [{"groups": ["it"], "approvals": 1}]

    assert approval_of(vote(cast.ops, waiting)).rules == [
        MetRule(["payroll.*"], 1, [cast.fin.actor, cast.second_fin.actor], ["finance"], ["hr"]),
        MetRule(["it.lock"], 1, [cast.ops.actor], ["it"]),
    ]


def test_one_vote_counts_toward_several_rules_but_once_toward_each(cast, configure):
    assert vote(cast.both, frozen(cast, OFFBOARDING)).state == "executable"

    configure(f"{PAYROLL}approvals = 2\n{LOCKS}")
    waiting = frozen(cast, OFFBOARDING)
    vote(cast.both, waiting), vote(cast.both, waiting)
    assert missing(waiting) == "1 approval from finance"


def test_the_rest_of_the_policy_still_holds(cast, configure):
    configure(f"[policy]\napprovals_by_effect.destructive = 2\n{PAYROLL}")
    waiting = frozen(cast, STOPS)
    assert missing(waiting) == "2 approvals and 1 approval from finance"
    assert [vote(voter, waiting).state for voter in (cast.fin, cast.second_fin)] == ["reviewable", "executable"]


def test_no_role_stands_in_for_a_group(cast):
    services.set_roles(cast.admin, cast.auditor, ["auditor", "approver"])
    waiting = frozen(cast, STOPS)
    with refused("forbidden") as raised:
        vote(cast.auditor, waiting)
    assert "needs 1 approval from finance" in raised.value.message


def asked_for(most):
    schema = {"type": "integer", "minimum": 0} | ({"maximum": most} if most else {})
    pay = call("shop.refund", {"cents": expr("start.cents")}, guards={"cents": schema})
    return plan("start>pay", fields={"cents": schema}, pay=pay)


def with_credit(cents):
    return plan("start>a>b", a=call("shop.refund", {"cents": 100}), b=call("shop.credit", {"cents": cents}))


@pytest.mark.parametrize(
    ("document", "needs_finance"),
    [
        (refunds(1000), False),
        (refunds(1000.01), True),
        (refunds(600, 600), True),
        (refunds(600, -600), True),
        (refunds(999.7, 0.1, 0.2), False),
        (asked_for(100_000), False),
        (asked_for(100_001), True),
        (asked_for(None), True),
        (with_credit(99_900), False),
        (with_credit(99_901), True),
        (plan("start>a", a=call("shop.credit", {"cents": 500_000})), False),
        (refunds(20) | {"routine": {"days": 1, "runs_per_day": 51}}, True),
        (refunds(20) | {"routine": {"days": 1, "runs_per_day": 51, "amount_per_day": {"USD": 1000}}}, False),
    ],
)
def test_above_counts_the_plans_total(cast, document, needs_finance):
    assert missing(frozen(cast, document)) == ("1 approval from finance" if needs_finance else "1 approval")


def test_a_vote_stops_counting_when_its_voter_leaves_the_group(cast):
    waiting = frozen(cast, OFFBOARDING)
    vote(cast.fin, waiting)
    services.set_groups(cast.admin, cast.fin, [])
    assert vote(cast.ops, waiting).state == "reviewable"
    assert missing(waiting) == "1 approval from finance"


@pytest.mark.parametrize(
    ("who", "rules", "why"),
    [
        ("ops", RULES, "it lacks 1 approval from it"),
        ("second_fin", RULES, "second_fin can no longer approve"),
        ("agent", RULES, "agent may no longer use `payroll.stop`"),
        ("approver", f"{PAYROLL}{LOCKS}approvals = 2", "it lacks 1 approval from it"),
    ],
)
def test_an_approval_is_counted_again_at_the_start(cast, configure, who, rules, why):
    waiting = frozen(cast, OFFBOARDING)
    for voter in (cast.fin, cast.second_fin, cast.ops):
        vote(voter, waiting)

    services.set_groups(cast.admin, getattr(cast, who), [])
    configure(rules)

    with refused("approval_expired") as raised:
        control.start(cast.agent, waiting.pk, {})
    waiting.refresh_from_db()
    assert (why in raised.value.message, waiting.state) == (True, "editable"), raised.value.message


def test_a_threshold_that_came_after_the_approval_counts_at_the_start(cast, configure):
    configure("")
    large, small = (vote(cast.approver, frozen(cast, refunds(dollars))) for dollars in (1200, 12))
    configure(LARGE_REFUNDS)
    with refused("approval_expired"):
        control.start(cast.agent, large.pk, {})
    assert lifecycle.ensure_startable(small)


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (PAYROLL, None),
        (PAYROLL.replace("finance", "Finance"), "Nobody can approve this plan, which needs 1 approval from Finance."),
        (f"{PAYROLL}approvals = 4", "would still lack 1 approval from finance"),
        (f"[policy]\napprovals = 4\n{PAYROLL}", "would still lack 1 approval."),  # the others can't read it
        ("[policy]\napprovals = 7", None),
        ("[policy]\napprovals = 8", "would still lack 1 approval."),
    ],
)
def test_a_plan_that_nobody_could_approve_says_so_at_its_freeze(cast, configure, rules, said):
    configure(rules)
    answer = ok(Api(cast.agent).post(f"/plans/{drafted(cast, STOPS).pk}/freeze"))
    found = [(issue["code"], said in issue["message"]) for issue in answer["issues"]]
    assert (answer["state"], found) == ("reviewable", [("no_approver", True)] if said else [])


def test_an_author_is_not_counted_among_those_who_could_approve(cast, configure):
    configure(LOCKS.replace('["it"]', '["solo"]'))
    services.set_groups(cast.admin, cast.author_approver, ["solo"])
    waiting = frozen(cast, plan("start>lock", lock=LOCK), cast.owned_agent)
    assert [issue.code for issue in issues_of(cast.admin, waiting, content_of(waiting))] == ["no_approver"]

    services.set_groups(cast.admin, cast.approver, ["solo"])
    assert issues_of(cast.admin, waiting, content_of(waiting)) == []


def started(runner, document, *voters):
    waiting = frozen(runner.cast, document)
    for voter in voters:
        vote(voter, waiting)
    control.start(runner.cast.agent, waiting.pk, {})
    return Started(runner, waiting.pk)


def test_a_pack_shows_which_rules_were_met(runner):
    cast, document = runner.cast, plan("start>lock>pay", lock=LOCK, pay=call("shop.refund", {"cents": 120_050}))
    run = started(runner, document, cast.fin, cast.ops).ends()
    content = exported(cast, run.id)

    proved = verified(content)
    assert proved.log.approval.totals == {"USD": "1200.5"}
    assert [line for line in report(proved) if "Rule" in line] == [
        "  Rule       `it.lock`: 1 approval from it, met by ops",
        "  Rule       `shop.refund` above 1000: 1 approval from finance, met by fin",
    ]
    for change in ({"approvals": 2}, {"voters": [{"id": cast.both.pk, "name": "both"}]}):
        forgery = forged(content, lambda records, _, change=change: records[-1]["rules"][0].update(change))
        assert "do not meet one of its rules" in why_not(forgery)


def held_for(account):
    return [run.plan_id for run, _ in confirmations.awaiting(account)]


def test_a_rule_has_each_call_confirmed_by_its_own_approvers(runner, configure):
    configure(f"{PAYROLL}confirm = true\napprovals = 2\n{LOCKS}")
    cast = runner.cast
    run = started(runner, OFFBOARDING, cast.fin, cast.both).waits("confirm")
    assert [held_for(each) for each in (cast.fin, cast.ops, cast.approver, cast.admin)] == [[run.id], [], [], []]
    with refused("forbidden"):
        run.votes(by=cast.ops)

    run.votes(by=cast.fin)
    assert (held_for(cast.fin), held_for(cast.both), run.events("node_settled", node="stop")) == ([], [run.id], [])
    run.votes(by=cast.both).ends()
    assert [event["node"] for event in run.events("node_parked")] == ["stop"]


def test_a_rule_confirms_only_above_its_total(runner, configure):
    configure('[[policy.rules]]\ntools = ["shop.refund"]\nconfirm = true\nabove = 1000')
    started(runner, refunds(1000), runner.cast.approver).ends()
    run = started(runner, refunds(1, 1000), runner.cast.approver).waits("confirm")
    assert run.events("node_parked")[0]["node"] == "r0"


def test_a_confirmation_is_counted_at_the_total_so_far_with_the_calls_held(runner):
    cast, document = runner.cast, refunds(600, 600, confirm=True)
    document["nodes"]["lock"] = LOCK
    document["edges"].append({"from": "r1", "to": "lock"})
    run = started(runner, document, cast.both).waits("confirm")

    run.votes(by=cast.ops).until(lambda _: len(run.events("node_parked")) == 2)
    with refused("forbidden") as raised:
        run.votes(by=cast.ops)
    assert "needs 1 approval from finance" in raised.value.message
    run.votes(by=cast.fin).ends()


def test_a_group_that_must_confirm_is_let_into_a_restricted_family(runner, configure):
    configure(LOCKS)
    cast, document = runner.cast, plan("start>lock>pay", lock=LOCK | {"confirm": True})
    document["nodes"]["pay"] = call("shop.refund", {"cents": 200_000}, confirm=True)
    run = started(runner, document, cast.ops).waits("confirm")
    assert not access.visible(cast.fin)

    configure(RULES)
    run.votes(by=cast.ops)

    wait_for(lambda: held_for(cast.fin), "the call to reach finance")
    run.votes(by=cast.fin).ends()


@pytest.fixture
def sweeps_at_once(monkeypatch):
    monkeypatch.setattr(held, "_SWEEP_SECONDS", 0)


@pytest.mark.usefixtures("sweeps_at_once")
def test_the_group_is_let_in_although_the_worker_died_just_after_it_held_the_call(runner, configure, monkeypatch):
    configure(LOCKS)
    cast, document = runner.cast, plan("start>lock>pay", lock=LOCK | {"confirm": True})
    document["nodes"]["pay"] = call("shop.refund", {"cents": 200_000}, confirm=True)
    run = started(runner, document, cast.ops).waits("confirm")
    configure(RULES)
    monkeypatch.setattr(calls_held, "send_robust", lambda *_, **__: None)  # nothing that follows the commit happens

    run.votes(by=cast.ops)

    wait_for(lambda: held_for(cast.fin), "the call to reach finance", 5)
    run.votes(by=cast.fin).ends()


@pytest.mark.usefixtures("sweeps_at_once")
def test_a_group_is_let_in_only_once_other_calls_take_the_total_of_a_held_one_past_its_rule(runner, configure):
    configure(LOCKS)
    cast, document = runner.cast, plan("start>lock>other start>pay", lock=LOCK | {"confirm": True})
    document["nodes"]["pay"] = call("shop.refund", {"cents": 60_000}, confirm=True)
    document["nodes"]["other"] = call("shop.refund", {"cents": 60_000})
    run = started(runner, document, cast.ops).until(lambda history: len(history.held) == 2)
    configure(RULES)
    held.admit_approvers_to_all()
    assert not access.visible(cast.fin)

    confirmations.answer(cast.ops, run.id, run.events("node_parked", node="lock")[0]["frame"], "confirm")

    wait_for(lambda: held_for(cast.fin), "the call to reach finance", 5)
    run.votes(by=cast.fin).ends()
