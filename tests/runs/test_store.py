import uuid
from contextlib import nullcontext

import pytest
from django import db

from plangate.plans.models import Plan
from plangate.runs.models import Batch, Run
from plangate.runs.store.contract import Conflict
from plangate.runs.store.sql import SqlStore
from tests.runs import conformance


@pytest.fixture
def bench_for(cast):
    def new_plan():
        return Plan.objects.create(id=uuid.uuid4().hex, author=cast.agent).pk

    return lambda store_type: conformance.Bench(store_type, new_plan, cast.agent.pk)


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_the_store_conforms(bench_for, check):
    check(bench_for(SqlStore))


class CommitsEachStatement(SqlStore):
    def _atomic(self):
        return nullcontext()


class AllowsASecondClaim(SqlStore):
    def claim(self, plan_id, *rest):
        try:
            return super().claim(plan_id, *rest)
        except Conflict:
            return Run.objects.get(plan=plan_id).pk


class RenewsForAnyone(SqlStore):
    def renew(self, holders, seconds):
        super().renew({run_id: self.lease(run_id).holder for run_id in holders}, seconds)


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (CommitsEachStatement, conformance.a_batch_and_its_summary_are_atomic),
        (CommitsEachStatement, conformance.a_claim_and_its_first_batch_are_atomic),
        (CommitsEachStatement, conformance.a_live_lease_can_not_be_taken),
        (CommitsEachStatement, conformance.nobody_appends_during_another_s_turn),
        (CommitsEachStatement, conformance.a_group_is_atomic),
        (AllowsASecondClaim, conformance.a_plan_is_claimed_once_ever),
        (AllowsASecondClaim, conformance.of_claims_at_once_one_wins),
        (RenewsForAnyone, conformance.a_takeover_fences_the_last_holder),
    ],
)
def test_a_broken_store_does_not(bench_for, broken, check):
    with pytest.raises(AssertionError):
        check(bench_for(broken))


@pytest.mark.parametrize("change", [lambda rows: rows.update(text="{}"), lambda rows: rows.delete()])
def test_the_database_itself_refuses_to_change_a_batch(bench_for, change):
    bench_for(SqlStore).claim()
    with pytest.raises(db.IntegrityError, match="append-only"):
        change(Batch.objects.all())
