import pytest

from plangate.plans.models import Plan
from plangate.review import gate
from plangate.runs import control
from plangate.runs.models import Run
from tests.support.api import Api, error, ok
from tests.support.documents import JOIN, branch, call, expr, look, plan, select, send, transform
from tests.support.plans import approved, frozen, refused
from tests.support.races import just_before, together
from tests.support.runs import Started

LIMIT = {"type": "integer", "minimum": 1, "maximum": 5000}
FIELDS = {"cents": {"type": "integer", "default": 5000}, "mode": {"type": "string", "default": "pay"}}


def pay(amount="start.cents", **fields):
    return call("test.charge", {"cents": expr(amount)}, guards={"cents": LIMIT}, **fields)


def paying(paths="start>tell>pay", fields=FIELDS, **nodes):
    return plan(paths, fields=fields, **{"tell": send(), "pay": pay()} | nodes)


def approve(cast, waiting, run_input, **options):
    return gate.approve(cast.approver, waiting.pk, waiting.digest, run_input=run_input, **options)


@pytest.mark.parametrize("given", [{}, {"cents": 100}, {"mode": "other"}])
def test_what_the_approver_fills_in_holds_for_whoever_starts(cast, runner, given):
    ready = approve(cast, frozen(cast, paying()), {"cents": 100})

    control.start(cast.agent, ready.pk, given)

    run = Started(runner, ready.pk).ends()
    assert (run.got("pay"), run.value("start")) == ([100], {"cents": 100, "mode": given.get("mode", "pay")})


def test_a_starter_who_gives_another_value_is_told_the_fixed_one(cast):
    waiting, agent = frozen(cast, paying()), Api(cast.agent)
    ok(Api(cast.approver).post(f"/plans/{waiting.pk}/approve", digest=waiting.digest, input={"cents": 100}))

    refusal = error(agent.post(f"/plans/{waiting.pk}/run", input={"cents": 5000}), "invalid_input", 422)

    assert refusal["fields"] == {"cents": "its approver fixed it as 100"}
    assert ok(agent.get(f"/plans/{waiting.pk}/status"))["decisions"][-1]["input"] == {"cents": 100}
    assert not Run.objects.exists()


@pytest.mark.parametrize("start", [False, True])
@pytest.mark.parametrize("slip", [{"cents": "100"}, {"cents": 6000}, {"other": 1}])
def test_an_approval_with_a_slip_in_its_input_records_nothing(cast, slip, start):
    waiting = frozen(cast, paying())
    with refused("invalid_input"):
        approve(cast, waiting, slip, start=start)
    assert Plan.objects.get().state == "reviewable"


@pytest.mark.parametrize(("run_input", "start"), [({"cents": 100}, False), ({}, True)])
def test_only_the_last_vote_fixes_an_input_or_starts(cast, configure, run_input, start):
    configure("[policy]\napprovals = 2")
    waiting = frozen(cast, paying())
    with refused("more_votes_needed"):
        approve(cast, waiting, run_input, start=start)
    assert gate.tally(Plan.objects.get()).voters == []


def test_no_start_gets_between_an_approval_and_its_own(cast, runner, monkeypatch):
    waiting, rivals = frozen(cast, paying()), []
    create_run = control.create_run
    just_before(
        monkeypatch,
        control,
        "create_run",
        lambda: rivals.extend(together(lambda: control.start(cast.agent, waiting.pk, {"cents": 100}))),
    )

    approve(cast, waiting, {"cents": 100}, start=True)

    assert (control.create_run, rivals[0].code) == (create_run, "not_executable")
    assert Started(runner, waiting.pk).ends().row.started_by == cast.approver


def test_an_approval_is_undone_if_its_start_fails(cast, monkeypatch):
    waiting = frozen(cast, paying())
    just_before(monkeypatch, control, "cancel_related_runs", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        approve(cast, waiting, {}, start=True)
    assert (Plan.objects.get().state, Plan.objects.get().has_run) == ("reviewable", False)


TOO_MUCH = {"cents": 6000}
LIST = {"amounts": {"type": "array"}}
EACH = pay("item", for_each={"items": expr("start.amounts"), "max_items": 2})


@pytest.mark.parametrize(
    ("document", "given"),
    [
        (paying(), TOO_MUCH),
        (paying(pay=pay("start['cents']")), TOO_MUCH),
        (paying("start>tell>order>pay", order=transform({"c": expr("start.cents")}), pay=pay("order.c")), TOO_MUCH),
        (paying(fields={"order": {"type": "object"}}, pay=pay("start.order.cents")), {"order": TOO_MUCH}),
        (paying(fields={"cents": True}, pay=pay() | {"guards": {"cents": True}}), {"cents": "many"}),
        (paying(fields=LIST, pay=EACH), {"amounts": [5, 6000]}),
        (paying(fields=LIST, pay=EACH), {"amounts": [5, 5, 5]}),
        (paying("start>tell>due:match>pay", due=branch("tell.value == null")), TOO_MUCH),
        (paying("start>tell>how:default>pay", how=select("start.mode")), TOO_MUCH),
        (paying("start>tell>due:match>pay due:no_match>rest", due=branch("tell.value == 1"), rest=pay()), TOO_MUCH),
        (paying("start>tell>both>pay start>other>both", both=JOIN), TOO_MUCH),
    ],
)
def test_an_input_that_a_call_would_refuse_is_refused_before_the_claim(cast, document, given):
    ready = approved(cast, document)

    with refused("invalid_input") as raised:
        control.start(cast.agent, ready.pk, given)

    assert (list(raised.value.details["fields"]), "`pay`" in raised.value.message) == (list(given), True)
    assert not Plan.objects.get().has_run


@pytest.mark.parametrize(
    "document",
    [
        paying("start>small:match>pay small:no_match>tell", small=branch("start.cents <= 5000")),
        paying("start>asked:match>pay asked:no_match>tell", asked=branch("start.mode == 'refund'")),
        paying(
            "start>ask>fine:match>pay fine:no_match>tell", ask=look(expr("start.cents")), fine=branch("ask.value < 9")
        ),
        paying("start>pay:error>tell"),
        paying("start>tell:error>pay"),
        paying(
            "start>tier>basic:match>pay basic:no_match>tell",
            basic=branch("tier.value == 1"),
            tell=send(expr("start.cents")),
        ),
        paying("start>pay>tell", pay=pay(for_each={"items": [], "max_items": 2})),
    ],
)
def test_a_plan_that_has_its_own_answer_to_such_an_input_runs(runner, document):
    assert runner.run(document, cents=6000).called[-1] == "tell"


def test_an_approver_may_fix_a_value_that_only_one_of_the_routes_accepts(cast, runner):
    routes = "start>small:match>pay small:no_match>tell"
    document = paying(routes, small=branch("start.mode == 'pay'"))
    ready = approve(cast, frozen(cast, document), TOO_MUCH)

    with refused("invalid_input"):
        control.start(cast.agent, ready.pk, {})
    control.start(cast.agent, ready.pk, {"mode": "large"})

    assert Started(runner, ready.pk).ends().called == ["tell"]
