from decimal import Decimal
from functools import partial

import pytest
from django.apps import apps

from plangate.common.errors import Refusal
from plangate.plans import lifecycle
from plangate.plans.content import content_of
from plangate.plans.models import Plan
from plangate.plans.totals import add_up_stored
from plangate.review import clones, gate
from plangate.review.awaiting import awaiting
from plangate.routines import budget
from plangate.routines.budget import Usage, usage_of
from plangate.routines.instances import use_routine
from plangate.runs import control
from plangate.runs.models import Run
from tests.routines.support import CENTS, PAY, later, live, member, napping, routine, use
from tests.support.api import Api, error, ok
from tests.support.documents import branch, call, expr
from tests.support.plans import frozen, refused
from tests.support.races import together


def rows():
    return {model._meta.db_table: model._base_manager.count() for model in apps.get_models()}


def test_an_instance_is_a_plan_of_its_own(runner, cast):
    plan = live(cast, routine())
    first, second = use(runner, plan).ends(), use(runner, plan).ends()
    assert first.got("pay") == second.got("pay") == [100]
    assert first.invocations[0]["key"] != second.invocations[0]["key"]
    found = ok(Api(cast.agent).get(f"/plans/{first.id}"))
    assert (found["routine"], found["provenance"]) == ({"id": plan.pk, "digest": plan.digest}, None)
    assert "routine" not in found["document"]
    assert [decision["type"] for decision in found["decisions"]] == ["froze", "authorized"]
    assert Plan.objects.get(pk=first.id).family == first.id


def test_the_same_id_and_input_find_the_first_instance_whatever_has_happened_since(cast):
    plan, api = live(cast, routine(runs_per_day=1, callers=["support"])), Api(cast.agent)
    again = partial(api.post, f"/plans/{plan.pk}/instances", id="ticket-1")
    ok(again(input={"cents": 5}), 201)
    assert ok(again(input={"cents": 5}))["id"] == "ticket-1"
    error(again(input={"cents": 6}), "plan_exists")
    other = Api(member(cast, "helper", "support"))
    error(other.post(f"/plans/{plan.pk}/instances", id="ticket-1", input={"cents": 5}), "plan_exists")
    error(api.post(f"/plans/{plan.pk}/instances", id=plan.pk, input={"cents": 5}), "plan_exists")
    error(api.post(f"/plans/{plan.pk}/instances", id="Not An Id"), "invalid_request", 422)
    lifecycle.unfreeze(cast.agent, plan.pk)
    ok(again(input={"cents": 5}))
    assert Run.objects.count() == 1


def test_callers_use_and_read_it_but_not_its_plan_or_each_others_instances(cast, configure):
    plan = live(cast, routine(callers=["support"]))
    caller, outsider = Api(member(cast, "helper", "support")), Api(member(cast, "outsider", "sales"))
    instances = f"/plans/{plan.pk}/instances"
    ok(Api(cast.agent).post(instances, input={"cents": 250}), 201)
    own = ok(caller.post(instances, input={"cents": 5}), 201)
    assert own["author"] == "helper"
    assert [each["id"] for each in ok(caller.get(instances))["items"]] == [own["id"]]
    [listed] = ok(caller.get("/routines", usable=True))["items"]
    assert (listed["fields"], listed["used"]) == ({"cents": CENTS}, {"runs": 2, "amounts": {"USD": "2.55"}})
    assert "test.pay" in ok(caller.get(f"/routines/{plan.pk}"))["prose"]
    error(caller.get(f"/plans/{plan.pk}"), "not_found", 404)
    error(Api(cast.author_approver).post(instances, input={"cents": 5}), "forbidden", 403)

    def is_shut_out(api):
        error(api.post(instances, input={"cents": 5}), "not_found", 404)
        error(api.get(f"/routines/{plan.pk}"), "not_found", 404)
        return ok(api.get("/routines"))["items"] == []

    assert is_shut_out(outsider)
    configure('[[policy.rules]]\ntools = ["test.pay"]\nauthors = ["billing"]')
    assert is_shut_out(caller)


def test_what_its_approver_fixed_holds_for_every_instance(runner, cast):
    plan = live(cast, routine(), run_input={"cents": 7})
    with refused("invalid_input"):
        use(runner, plan, 8)
    assert use_routine(cast.agent, plan.pk, {})[1]
    assert usage_of(plan).amounts == {"USD": Decimal("0.07")}


def test_a_refusal_leaves_nothing_behind_and_sums_are_exact(cast):
    plan = live(cast, routine(amount_per_day={"USD": 0.3}))
    for cents in (10, 20):  # more than 0.3 in floats
        use_routine(cast.agent, plan.pk, {"cents": cents})
    before = rows()
    with refused("routine_exhausted") as refusal:
        use_routine(cast.agent, plan.pk, {"cents": 1}, "late")
    assert "allows $0.30 a day. It has used $0.30, and this instance would be charged $0.01" in refusal.value.message
    with refused("invalid_input"):
        use_routine(cast.agent, plan.pk, {"cents": 5001}, "late")
    assert rows() == before


LOOKED_UP = call("test.pay", {"cents": expr("a.value")}, guards={"cents": CENTS})
EACH = PAY | {"for_each": {"items": expr("a.value"), "max_items": 3}}


@pytest.mark.parametrize(
    ("paths", "nodes", "charged"),
    [
        ("start>a>pay", {}, "1.25"),
        ("start>a>pay", {"pay": LOOKED_UP}, "50"),
        ("start>a>pay", {"pay": EACH}, "3.75"),
        ("start>big:match>pay", {"big": branch("start.cents > 1000")}, "0"),
        ("start>a>big:match>pay", {"big": branch("a.value")}, "1.25"),
    ],
)
def test_an_instance_is_charged_its_amount_where_the_input_decides_it_and_else_its_bound(cast, paths, nodes, charged):
    plan = live(cast, routine(paths, nodes, amount_per_day={"USD": 500}))
    use_routine(cast.agent, plan.pk, {"cents": 125})
    assert usage_of(plan).of("USD") == Decimal(charged)


def test_it_counts_until_a_day_after_its_end_also_across_approvals(runner, cast):
    plan = live(cast, routine(runs_per_day=1))
    use(runner, plan).ends()
    lifecycle.unfreeze(cast.agent, plan.pk)
    gate.approve(cast.approver, plan.pk, lifecycle.freeze(cast.agent, plan.pk).digest, acknowledge_routine=True)
    with later(hours=23.9), refused("routine_exhausted") as refusal:
        use(runner, plan)
    assert "an instance stops counting at" in refusal.value.fix
    with later(hours=24.1):
        use(runner, plan).ends()


def test_one_that_could_be_resumed_counts_until_a_day_after_it_is_cancelled(runner, cast):
    plan = live(cast, napping(runs_per_day=1))
    paused = use(runner, plan).waits("time").abort().ends("turn_abort")
    with later(days=3):
        assert usage_of(plan).runs == 1
        paused.abort(final=True).ends("cancelled")
    with later(days=3, hours=23), refused("routine_exhausted"):
        use(runner, plan)
    with later(days=4, hours=1):
        assert usage_of(plan).runs == 0


def test_each_charge_comes_off_the_budget_exactly_once(runner, cast):
    plan = live(cast, routine(amount_per_day={"USD": 1}))
    use(runner, plan, 10).ends()
    with later(hours=12):
        use(runner, plan, 70).ends()
    with later(hours=25):
        assert (usage_of(plan).runs, usage_of(plan).amounts) == (1, {"USD": Decimal("0.7")})
        with refused("routine_exhausted"):
            use(runner, plan, 31)
        use(runner, plan, 30).ends()
        assert (usage_of(plan).runs, usage_of(plan).amounts) == (2, {"USD": 1})
    with later(hours=37):
        assert (usage_of(plan).runs, usage_of(plan).amounts) == (1, {"USD": Decimal("0.3")})
    with later(hours=50):
        assert usage_of(plan) == Usage(0, {}, None)


def test_a_use_reads_no_charge_that_still_counts(runner, cast, monkeypatch):
    plan = live(cast, routine())
    for cents in range(1, 21):
        use(runner, plan, cents).ends()
    added_up = []
    monkeypatch.setattr(budget, "add_up_stored", lambda columns: added_up.extend(columns) or add_up_stored(columns))
    use(runner, plan)
    assert added_up == [('{"USD":"2.1"}', 1)]


@pytest.mark.parametrize(("terms", "admitted"), [({"amount_per_day": {"USD": 70.5}}, 7), ({"runs_per_day": 9}, 9)])
def test_fifty_callers_racing_for_one_budget_never_exceed_it(cast, terms, admitted):
    plan = live(cast, routine(callers=["support"], **terms))
    callers = [member(cast, f"helper-{n}", "support") for n in range(50)]
    results = together(*(partial(use_routine, caller, plan.pk, {"cents": 1000}) for caller in callers))
    assert [each.code for each in results if isinstance(each, Refusal)] == ["routine_exhausted"] * (50 - admitted)
    assert Run.objects.count() == Plan.objects.count() - 1 == admitted
    assert usage_of(plan).of("USD") == 10 * admitted


def test_one_id_sent_many_times_at_once_starts_once(cast):
    plan = live(cast, routine(runs_per_day=1))
    results = together(*[partial(use_routine, cast.agent, plan.pk, {"cents": 1}, "once")] * 6)
    assert sorted(is_new for _, is_new in results) == [False] * 5 + [True]


def test_its_routines_authors_neither_confirm_its_calls_nor_approve_its_clone(runner, cast):
    plan = live(cast, routine(nodes={"pay": PAY | {"confirm": True}}, callers=["support"]), by=cast.owned_agent)
    helper = member(cast, "helper", "support")
    run = use(runner, plan, by=helper).waits("confirm")
    with refused("self_approval"):
        run.votes(by=cast.author_approver)
    run.votes().ends()
    clone, _ = clones.clone(helper, run.id)
    assert not any([clone.routine_id, clone.is_routine, content_of(clone).frozen.routine])
    clone = lifecycle.freeze(helper, clone.pk)
    assert list(awaiting(cast.author_approver, Plan.objects.all())) == []
    with refused("self_approval"):
        gate.approve(cast.author_approver, clone.pk, clone.digest, acknowledge_repeats=True)
    with refused("not_executable"):
        control.start(helper, clone.pk, {"cents": 1})


def test_an_unapproved_routine_can_not_be_used(cast):
    with refused("not_executable"):
        use_routine(cast.agent, frozen(cast, routine()).pk, {"cents": 1})
