import pytest

from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of
from plangate.review import gate
from plangate.review.description import issues_of, prose
from plangate.routines.instances import use_routine
from plangate.runs import control
from tests.routines.support import CENTS, PAY, live, member, routine
from tests.support.documents import call, expr, look, send
from tests.support.plans import drafted, frozen, refused


def issues(cast, document):
    draft = drafted(cast, document)
    return [(issue.severity, issue.code, issue.node) for issue in issues_of(cast.admin, draft, content_of(draft))]


def test_it_needs_an_acknowledgement_and_never_runs_itself(cast):
    plan = frozen(cast, routine())
    with refused("routine_unacknowledged"):
        gate.approve(cast.approver, plan.pk, plan.digest)
    with refused("is_routine"):
        gate.approve(cast.approver, plan.pk, plan.digest, "", False, {"cents": 1}, start=True, acknowledge_routine=True)
    assert gate.approve(cast.approver, plan.pk, plan.digest, acknowledge_routine=True).state == "executable"
    with refused("is_routine"):
        control.start(cast.agent, plan.pk, {"cents": 1})


@pytest.mark.parametrize(("setting", "days"), [("", 31), ("routine_days = 6", 7), ("routine_days = 0", 1)])
def test_the_policy_caps_its_days(cast, configure, setting, days):
    configure("[policy]\nroutine_days = 31")
    waiting = frozen(cast, routine(days=days))
    configure(f"[policy]\n{setting}")
    with refused("blocking_issues") as refusal:
        frozen(cast, routine(days=days))
    assert [issue["code"] for issue in refusal.value.details["issues"]] == ["routine_not_allowed"]
    assert [issue.code for issue in issues_of(cast.admin, waiting, content_of(waiting))] == ["routine_not_allowed"]
    with refused("routine_not_allowed"):
        gate.approve(cast.approver, waiting.pk, waiting.digest, acknowledge_routine=True)


OPEN = {"cents": expr("a.value")}


@pytest.mark.parametrize(
    ("step", "is_bounded"),
    [
        (call("test.pay", OPEN, guards={"cents": CENTS}), True),
        (look(), True),
        (call("test.pay", OPEN, guards={"cents": {"type": "integer", "maximum": 5}}), False),
        (call("test.pay", OPEN, confirm=True), False),
        (send("no amount"), False),
    ],
)
def test_a_budget_must_cover_every_call_that_has_an_effect(cast, step, is_bounded):
    document = routine("start>a>b>pay", {"b": step}, amount_per_day={"USD": 50})
    assert issues(cast, document) == ([] if is_bounded else [("blocking", "unbounded_amount", "b")])
    assert issues(cast, routine("start>a>b>pay", {"b": step})) == []


def test_a_wrong_unit_or_group_is_pointed_out(cast):
    member(cast, "helper", "support")
    assert issues(cast, routine(amount_per_day={"usd": 50}, callers=["support", "suport"])) == [
        ("advisory", "unknown_group", None),
        ("blocking", "unbounded_amount", "pay"),
        ("advisory", "unknown_unit", None),
    ]
    assert issues(cast, routine(amount_per_day={"USD": 50}, callers=["support"])) == []


@pytest.mark.parametrize(
    ("terms", "worst"),
    [
        ({}, "it runs 50 times, for up to $2,500.00."),
        ({"amount_per_day": {"USD": 120.5}}, "it runs 50 times, for up to $120.50."),
        ({"runs_per_day": 1, "amount_per_day": {"USD": 120}}, "it runs once, for up to $50.00."),
    ],
)
def test_its_prose_leads_with_the_worst_day(cast, terms, worst):
    first, second, *_ = prose(cast.agent, frozen(cast, routine(**terms)).pk).splitlines()
    assert first.startswith("This is a routine. One approval lets it be used for 7 days")
    assert second.startswith(f"On its worst day {worst}")


def test_an_amount_with_no_bound_is_said_to_have_none(cast):
    document = routine("start>a>pay", {"pay": PAY | {"args": OPEN, "guards": {"cents": True}}})
    assert "50 times, for any amount of USD." in prose(cast.agent, frozen(cast, document).pk)


@pytest.mark.parametrize(("terms", "state"), [({}, "reviewable"), ({"amount_per_day": {"USD": 100}}, "executable")])
def test_a_rules_threshold_counts_the_worst_day(cast, configure, terms, state):
    configure('[[policy.rules]]\ntools = ["test.pay"]\nabove = 100\napprovals = 2')
    assert live(cast, routine(**terms)).state == state


def test_a_draft_that_loses_the_key_is_an_ordinary_plan(cast):
    plan = lifecycle.unfreeze(cast.agent, live(cast, routine()).pk)
    editing.apply_ops(cast.agent, plan.pk, [{"op": "set_plan", "field": "routine", "value": None}])
    gate.approve(cast.approver, plan.pk, lifecycle.freeze(cast.agent, plan.pk).digest)
    control.start(cast.agent, plan.pk, {"cents": 1})
    with refused("not_a_routine"):
        use_routine(cast.agent, plan.pk, {"cents": 1})
