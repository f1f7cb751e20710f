"""An erasure, and whatever else happens to the family at that moment."""

import secrets
import threading

import pytest

from plangate.audit.erasure import cleanup, families, holds
from plangate.audit.models import PendingRemoval
from plangate.common.errors import Refusal
from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, description, gate
from plangate.runs import control
from plangate.runs.models import Batch, Run
from plangate.runs.store.sql import SqlStore
from tests.erasure.traces import ADDRESS, erase, files_holding, tables_holding
from tests.support.api import Api, error
from tests.support.documents import call, plan, send
from tests.support.plans import approved, drafted, frozen, refused
from tests.support.programs import wait_for
from tests.support.races import just_before, together

PERSONAL = plan("start>a", a=send(ADDRESS))
RETITLE = [{"op": "set_plan", "field": "title", "value": ADDRESS}]
# How to make the plan, what to do to it, and the last thing that this does before its transaction.
CHANGES = {
    "edit": (drafted, lambda cast, it: editing.apply_ops(cast.agent, it.pk, RETITLE), (editing, "locked")),
    "freeze": (drafted, lambda cast, it: lifecycle.freeze(cast.agent, it.pk), (lifecycle, "locked")),
    "approve": (
        frozen,
        lambda cast, it: gate.approve(cast.approver, it.pk, it.digest, ADDRESS),
        (gate, "ensure_valid_comment"),
    ),
    "clone": (frozen, lambda cast, it: clones.clone(cast.agent, it.pk), (editing, "locked")),
    "start": (approved, lambda cast, it: control.start(cast.agent, it.pk, {}), (control, "input_to_start")),
    "hold": (drafted, lambda cast, it: holds.hold_family(cast.admin, it.pk, ADDRESS), (holds, "locked")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_an_erasure_overtakes_stores_nothing(cast, monkeypatch, name):
    make, change, last_step = CHANGES[name]
    stored = make(cast, PERSONAL)
    just_before(monkeypatch, *last_step, lambda: erase(cast, stored.pk))
    with pytest.raises(Refusal):
        change(cast, stored)
    assert (tables_holding(ADDRESS), Plan.objects.count(), Run.objects.count()) == ([], 1, 0)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_overtakes_an_erasure_is_erased_too_or_stops_it(cast, monkeypatch, name):
    make, change, _ = CHANGES[name]
    stored = make(cast, PERSONAL)
    just_before(monkeypatch, families, "erase_unless_changed", lambda: change(cast, stored))
    if obstacle := {"start": "run_unfinished", "hold": "on_hold"}.get(name):
        with refused(obstacle):
            erase(cast, stored.pk)
        assert not Plan.objects.get().is_erased
    else:
        erase(cast, stored.pk)
        assert (tables_holding(ADDRESS), Plan.objects.filter(tombstone=None).count()) == ([], 0)


def test_on_connections_of_their_own_a_family_ends_up_whole_or_gone(cast):
    for _ in range(5):
        address = secrets.token_hex(8)
        original = approved(cast, plan("start>a", a=send(address)))
        clone, _ = clones.clone(cast.agent, original.pk)
        outcomes = together(
            lambda: erase(cast, original.pk),  # noqa: B023
            lambda: erase(cast, clone.pk),  # noqa: B023
            lambda: clones.clone(cast.agent, clone.pk),  # noqa: B023
            lambda: editing.apply_ops(cast.agent, clone.pk, [RETITLE[0] | {"value": address}]),  # noqa: B023
            lambda: control.start(cast.agent, original.pk, {}),  # noqa: B023
        )
        erasures = [outcome for outcome in outcomes[:2] if not isinstance(outcome, Refusal)]
        assert len(erasures) == isinstance(outcomes[-1], Refusal)
        assert set(Plan.objects.filter(family=original.pk).values_list("is_erased", flat=True)) == {bool(erasures)}
        assert bool(tables_holding(address)) != bool(erasures)


def test_a_request_whose_plan_is_erased_under_it_answers_erased(cast, monkeypatch):
    stored = frozen(cast, PERSONAL)
    just_before(monkeypatch, description, "content_of", lambda: erase(cast, stored.pk))
    error(Api(cast.agent).get(f"/plans/{stored.pk}/prose"), "erased", 410)


def test_a_result_that_comes_after_the_erasure_is_dropped_with_its_file(runner, cast, at_fault_point):
    address, may_call = secrets.token_hex(8), threading.Event()
    at_fault_point("before_call", may_call.wait)
    run = runner.run(plan("start>a", a=call("test.make_file", {"text": address}, timeout=0.05)), "indeterminate_call")
    erase(cast, run.abort(final=True).id)
    may_call.set()
    wait_for(PendingRemoval.objects.exists, "the late result")
    assert (tables_holding(address), len(files_holding(address))) == ([], 1)
    cleanup.finish(PendingRemoval.objects.all())
    assert files_holding(address) == []


def test_a_worker_that_had_stalled_does_not_go_on_with_an_erased_run(runner, cast, at_fault_point, monkeypatch):
    monkeypatch.setattr(SqlStore, "newest", lambda *_: {})  # the stalled worker watches nothing either
    has_stalled, may_go_on = threading.Event(), threading.Event()
    settles = lambda events: any(getattr(event, "node", "") == "b" for event in events)  # noqa: E731
    at_fault_point("before_commit", lambda: has_stalled.set() or may_go_on.wait(), when=settles)
    run = runner.start(plan("start>a>b", a=send(ADDRESS), b=send(ADDRESS)))
    assert has_stalled.wait(30)
    control.stop_after_restore()  # as a takeover does, it ends the call in flight from outside
    run.abort(cast.admin, final=True).ends("cancelled")
    erase(cast, run.id)
    may_go_on.set()
    wait_for(PendingRemoval.objects.exists, "the worker's giving up")
    assert (run.called, set(Batch.objects.values_list("text", flat=True))) == (["a"], {""})
