import pytest

from plangate.plans.models import FrozenText, PlanRecord
from plangate.runs.models import Batch, Run
from tests.evidence.packs import BUSY, event, exported, forged, verified, why_not
from tests.support.database import logs_unprotected
from tests.support.documents import call, expr, plan, send
from tests.support.plans import refused


def changing(of_type, where, **fields):
    return lambda records, batches: event(batches, of_type, **where).update(fields)


FORGERIES = {
    "other arguments": changing("node_entered", {"node": "pay"}, args={"value": 201}),
    "outside its approved bounds": lambda records, batches: [
        event(batches, "run_started")["input"].update(cents=900),
        event(batches, "node_settled", node="start")["value"].update(cents=900),
        event(batches, "node_entered", node="pay").update(args={"value": 1800}),
    ],
    "gives `paid` another value": changing("node_settled", {"node": "paid"}, value=False),
    "takes the edge paid>pay/match": changing("edge_taken", {"edge": "paid>pay/match"}, edge="paid>no/no_match"),
    "not this step's turn": changing("node_entered", {"node": "pay"}, node="no"),
    "past `max_items`": changing("node_entered", {"items": 2}, items=3),
    "`sorry` is no call": changing("node_entered", {"node": "sorry"}, args={}),
    "another attempt at `flaky`": lambda records, batches: [
        found.update(status="failed") for b in batches for found in b["events"] if found["type"] == "attempt_ended"
    ],
    "was not in flight": changing("attempt_ended", {}, attempt=2),
    "parks `both`": changing("node_parked", {}, type="node_woken"),
    "wakes `both`": changing("node_woken", {}, frame=1),
    "the run had stopped": lambda records, batches: batches[-1]["events"].append(event(batches, "node_entered")),
    "without an approval": lambda records, batches: records.pop(),
    "fewer than the 2 votes": lambda records, batches: records[-1].update(needed=2),
    "did not vote": lambda records, batches: records[-1]["voters"].append({"id": 0, "name": "nobody"}),
    "wrote part of the plan": lambda records, batches: records[-1].update(by=records[0]["owner"]),
    "edits do not lead to this text": lambda records, batches: records[1]["ops"].pop(),
}


def test_a_history_that_the_plan_does_not_allow_fails_even_with_every_hash_and_signature_right(runner, cast):
    content = exported(cast, runner.run(BUSY, cents=100).id)
    assert verified(forged(content, lambda records, batches: None)).is_sealed
    for reason, change in FORGERIES.items():
        assert reason in why_not(forged(content, change))


def test_a_call_is_repeated_only_if_it_did_not_happen(runner, cast):
    run = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call")
    content = exported(cast, run.answer("did_not_happen").resume().ends().id)
    assert "another attempt at `a`" in why_not(forged(content, changing("call_resolved", {}, verdict="happened")))


@pytest.mark.parametrize(
    ("args", "reason"),
    [({"value": "too long", "script": ["ok"]}, "approved bounds"), ({"value": "hi", "script": []}, "other arguments")],
)
def test_a_call_that_reads_a_file_is_still_held_to_its_guards_and_other_arguments(runner, cast, args, reason):
    reads = send(expr("read_text(a)"), ["ok"], guards={"value": {"maxLength": 2}})
    content = exported(cast, runner.run(plan("start>a>b", a=call("test.make_file", {"text": "hi"}), b=reads)).id)
    assert reason in why_not(forged(content, changing("node_entered", {"node": "b"}, args=args)))


@pytest.fixture
def run(runner):
    return runner.run(plan("start>a>b", a=send({"z": 1, "a": {"y": "before", "b": 2}})))


def test_a_value_changed_in_the_database_fails_at_that_record_in_the_server_and_in_an_export(run, cast):
    assert verified(exported(cast, run.id)).is_sealed
    batch = Batch.objects.filter(text__contains="before").order_by("seq").last()
    number = Batch.objects.filter(seq__lte=batch.seq).count()
    with logs_unprotected():
        Batch.objects.filter(seq=batch.seq).update(text=batch.text.replace("before", "after"))
    assert f"(batch {number}) is wrong" in why_not(exported(cast, run.id))
    with refused("history_broken") as raised:
        run.ends()
    assert f"batch {number} " in raised.value.message


def without_the_last_batch():
    Batch.objects.filter(seq=Batch.objects.order_by("seq").last().seq).delete()


ALTERATIONS = {
    "record 4 of the plan's log": lambda: PlanRecord.objects.filter(type="approved").update(text="{}"),
    "the frozen text": lambda: FrozenText.objects.update(text="{}"),
    "cut short or rewritten": without_the_last_batch,
    "its seal is missing": lambda: Run.objects.update(seal=""),
    "its seal was changed": lambda: Run.objects.update(seal="00" * 64),
    "by its events running": lambda: [without_the_last_batch(), Run.objects.update(seal="")],
    "whether there is a run": lambda: [Batch.objects.all().delete(), Run.objects.all().delete()],
}


@pytest.mark.parametrize("reason", ALTERATIONS)
def test_an_export_does_not_bless_an_altered_database(run, cast, reason):
    with logs_unprotected():
        ALTERATIONS[reason]()
    assert reason in why_not(exported(cast, run.id))
