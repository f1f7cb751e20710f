"""What writing a plan costs, in ops folded and bytes held. Times belong to the benchmarks."""

import sys
import tracemalloc
from dataclasses import replace
from unittest import mock

import pytest
from django.db import connection, transaction

from plangate.plans import drafts, editing, lifecycle, selectors
from plangate.plans.content import content_of
from plangate.plans.core import fold, frozen
from plangate.plans.models import Plan
from tests.language.helpers import analyse
from tests.support.documents import plan, select, send
from tests.support.plans import drafted, refused
from tests.support.races import just_before


def retitle(title, **stamp):
    return [{"op": "set_plan", "field": "title", "value": title, **stamp}]


def document_of(plan_id):
    return content_of(Plan.objects.get(pk=plan_id)).document


@pytest.fixture
def applied():
    with mock.patch.object(fold._Draft, "apply", autospec=True, side_effect=fold._Draft.apply) as spy:
        yield spy


def test_each_op_is_folded_once_from_submitting_to_freezing(cast, applied):
    draft = drafted(cast, plan("start>a>b"))
    for stamp in ({}, {"id": "mine"}, {"id": "also mine", "clock": 100}):
        editing.apply_ops(cast.agent, draft.pk, retitle("Later", **stamp))
        document_of(draft.pk)
    lifecycle.freeze(cast.agent, draft.pk)
    assert applied.call_count == len(drafts.logged_ops(Plan.objects.get(pk=draft.pk))) == 6 + 3


def test_an_edit_by_another_process_is_seen(cast):
    draft = drafted(cast, plan("start>a"))
    with mock.patch.object(drafts, "_drafts", {}):
        editing.apply_ops(cast.agent, draft.pk, retitle("Elsewhere"))
    assert document_of(draft.pk).title == "Elsewhere"


def test_an_edit_that_was_rolled_back_is_not_seen(cast):
    draft = drafted(cast, plan("start>a", title="First"))
    with transaction.atomic():
        editing.apply_ops(cast.agent, draft.pk, retitle("Lost"))
        transaction.set_rollback(True)
    assert document_of(draft.pk).title == "First"


def test_a_draft_shares_nothing_with_what_was_sent(cast):
    sent = plan("start>a", a=send(["kept"]))
    draft = drafted(cast, sent)
    sent["nodes"]["a"]["args"]["value"].clear()
    assert document_of(draft.pk).nodes["a"] == send(["kept"])


def test_a_freeze_lets_go_of_the_draft_before_it_parses_the_frozen_text(cast, monkeypatch):
    def read_frozen(text):
        holders.append(sys.getrefcount(document) - 2)  # besides this test and the argument
        return frozen.read_frozen(text)

    draft, holders = drafted(cast, plan("start>a")), []
    document = document_of(draft.pk)
    monkeypatch.setattr(selectors, "read_frozen", read_frozen)
    lifecycle.freeze(cast.agent, draft.pk)
    assert holders == [0]


@pytest.mark.parametrize("in_a_new_process", [False, True])
def test_a_full_log_takes_no_more_edits_but_can_be_frozen(cast, monkeypatch, in_a_new_process):
    monkeypatch.setattr(editing, "OP_LOG", replace(editing.OP_LOG, most=5000))
    draft = drafted(cast, plan("start>a"))
    editing.apply_ops(cast.agent, draft.pk, retitle("x" * 2500))
    if in_a_new_process:
        drafts.forget(draft)
    with refused("too_large"):
        editing.apply_ops(cast.agent, draft.pk, retitle("y" * 2500))
    assert lifecycle.freeze(cast.agent, draft.pk).title.startswith("xxx")


def test_too_many_nodes_are_refused_before_any_is_read(cast):
    with refused("too_large"):
        drafted(cast, {"nodes": {f"n{number}": float("nan") for number in range(10_001)}})


def test_a_chain_of_selects_is_analysed_in_memory_that_grows_with_its_length():
    def peak_bytes(count):
        paths = [f"s{n}:case:{case}>s{n + 1}" for n in range(count) for case in range(8)]
        analysis = analyse(plan(" ".join(["start>s0", *paths]), **{f"s{n}": select("''") for n in range(count)}))
        assert analysis.routes
        tracemalloc.start()
        try:
            assert analysis.max_runs(f"s{count}") == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(1500) < 10 * peak_bytes(150)


def test_every_index_of_the_records_begins_with_their_plan(db):
    """Given another, SQLite may choose it, and the inbox then reads all of an approver's records for each plan."""
    with connection.cursor() as cursor:
        found = connection.introspection.get_constraints(cursor, "plans_planrecord")
    del found["edits_by_people"]  # It is partial, so SQLite can choose it only for a query that names its condition.
    assert {each["columns"][0] for each in found.values() if each["index"] and not each["primary_key"]} == {"plan_id"}


def test_an_edit_is_merged_outside_the_lock_and_again_if_another_overtakes_it(cast, monkeypatch):
    def overtake():
        assert not connection.in_atomic_block
        editing.apply_ops(cast.agent, draft.pk, [{"op": "remove_node", "node": "a"}])

    draft = drafted(cast, plan("start>a"))
    just_before(monkeypatch, editing, "merge", overtake)
    assert editing.apply_ops(cast.agent, draft.pk, retitle("Later")).plan.revision == 3
    assert (document_of(draft.pk).title, list(document_of(draft.pk).nodes)) == ("Later", ["start"])
