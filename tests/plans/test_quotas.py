"""What one author can pile up, and how the others get past it."""

from functools import partial

import pytest

from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan, State
from plangate.review import clones, gate
from plangate.runs import control
from tests.support.api import Api, error, ok
from tests.support.documents import plan, send
from tests.support.plans import approved, drafted, frozen, refused
from tests.support.races import just_before, together

SMALL = plan("start>a")


def sized(kilobytes):
    return plan("start>a", a=send("é" * 500 * kilobytes))


def bytes_of(stored):
    return sum(len(row.text.encode()) for rows in (stored.records, stored.frozen_texts) for row in rows.all())


@pytest.mark.parametrize("way_out", ["unfreeze", "approve", "withdraw"])
def test_a_freeze_past_the_waiting_plans_is_refused_until_one_leaves(cast, configure, way_out):
    configure("[limits]\nwaiting_plans = 2")
    first, _, third = frozen(cast, SMALL), frozen(cast, SMALL), drafted(cast, SMALL)
    refusal = error(Api(cast.agent).post(f"/plans/{third.pk}/freeze"), "quota_exceeded", 429)
    assert refusal["limit"] == "waiting_plans"
    assert not third.frozen_texts.exists()
    frozen(cast, SMALL, cast.author)

    {
        "unfreeze": partial(lifecycle.unfreeze, cast.agent, first.pk),
        "approve": partial(gate.approve, cast.approver, first.pk, first.digest),
        "withdraw": partial(lifecycle.withdraw_waiting, cast.admin, "agent"),
    }[way_out]()
    assert lifecycle.freeze(cast.agent, third.pk).state == State.REVIEWABLE


def test_freezes_at_the_same_moment_fill_the_quota_exactly(cast, configure):
    configure("[limits]\nwaiting_plans = 3")
    together(*(partial(lifecycle.freeze, cast.agent, drafted(cast, SMALL).pk) for _ in range(8)))
    assert Plan.objects.filter(state=State.REVIEWABLE).count() == 3


def test_submissions_at_the_same_moment_fill_the_megabytes_exactly(cast, configure):
    configure("[limits]\nunapproved_megabytes = 1")
    together(*[partial(drafted, cast, sized(300))] * 8)
    assert Plan.objects.count() == 3


def test_refreezing_in_a_loop_ends_at_the_megabytes(cast, configure):
    configure("[limits]\nunapproved_megabytes = 1")
    looped = drafted(cast, sized(300))
    for _ in range(2):
        lifecycle.freeze(cast.agent, looped.pk)
        lifecycle.unfreeze(cast.agent, looped.pk)
    for grow in (
        partial(lifecycle.freeze, cast.agent, looped.pk),
        partial(clones.clone, cast.agent, looped.pk),
        partial(editing.replace_document, cast.agent, looped.pk, sized(200)),
    ):
        with refused("quota_exceeded") as raised:
            grow()
        assert raised.value.details == {"limit": "unapproved_megabytes"}
    assert Plan.objects.get().stored_bytes == bytes_of(looped) < 1_000_000


def test_a_plan_stops_counting_when_it_runs(cast, configure):
    configure("[limits]\nunapproved_megabytes = 1")
    ready = approved(cast, sized(400), plan_id="ready")
    with refused("quota_exceeded"):
        drafted(cast, sized(400))
    assert editing.create(cast.agent, sized(400), "ready") == (ready, False)
    control.start(cast.agent, "ready", {})
    drafted(cast, sized(400))


def test_an_admin_withdraws_one_authors_waiting_plans_and_no_others(cast, monkeypatch):
    overtaking, *_ = (frozen(cast, SMALL, plan_id=name) for name in "abc")
    frozen(cast, SMALL, cast.author, "d")
    just_before(monkeypatch, lifecycle, "locked", partial(gate.approve, cast.approver, "a", overtaking.digest))

    assert ok(Api(cast.admin).post("/withdrawals", author="agent")) == {"withdrawn": 2}
    states = dict(Plan.objects.values_list("pk", "state"))
    assert states == {"a": "executable", "b": "editable", "c": "editable", "d": "reviewable"}
    assert Plan.objects.get(pk="b").records.latest("position").by == cast.admin
    error(Api(cast.admin).post("/withdrawals", author="nobody"), "not_found", 404)
