"""A run is held to its preview, its pages can say how it differed, and its evidence proves both."""

import json
from dataclasses import replace

import msgspec
import pytest

from plangate.audit.evidence.report import report
from plangate.catalog.registry import catalog
from plangate.plans import lifecycle
from plangate.plans.editing import replace_document
from plangate.review import clones
from plangate.review.core.repeats import CallCounts
from plangate.review.effects import effects_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.preview.shown import Shown, shown_but_not_made, shown_instead
from plangate.runs.core.preview.walk import Walk
from tests.evidence.packs import event, exported, forged, verified, why_not
from tests.previews.plans import LETTER, MANY, ONE, previewed, ready, started
from tests.support.documents import branch, call, expr, plan

pytestmark = pytest.mark.usefixtures("shop")


def not_made(waiting, run):
    history = run.history
    return [each.args for each in shown_but_not_made(effects_of(waiting), history, Evaluator(history, ARTIFACT_STORE))]


def refunds(shop):
    return [each[1:] for each in shop.calls if each[0] == "refund"]


def test_a_changed_call_waits_beside_what_was_shown(runner, cast, shop):
    shop.data["rows"] = [[1, 10], [2, 20], [3, 30]]
    waiting = previewed(cast, MANY)
    shop.data["rows"] = [[3, 30], [1, 90]]
    run = started(runner, waiting).waits("changed")
    (frame,), (parked,) = run.history.held.values(), run.events("node_parked")
    assert (parked["why"], refunds(shop), not_made(waiting, run)) == ({"changed": [1]}, [], [])
    instead = shown_instead(effects_of(waiting), run.history, frame, parked["calls"])
    assert [each.args["order"] for each in instead] == [1, 2]
    run.votes().ends()
    assert (refunds(shop), not_made(waiting, run)) == ([(3, 30), (1, 90)], [each.args for each in instead])
    assert "against the plan and its preview" in "\n".join(report(verified(exported(cast, run.id))))


def test_a_shown_call_that_the_data_no_longer_leads_to_is_not_made(runner, cast, shop):
    nodes = ONE["nodes"] | {"due": branch("order.cents > 0")}
    waiting = previewed(cast, plan("start>order>due:match>pay", **nodes))
    shop.data["order"] = {"id": 7, "cents": 0}
    run = started(runner, waiting).ends()
    assert (refunds(shop), not_made(waiting, run)) == ([], [{"order": 7, "cents": 100}])


def test_a_file_that_was_looked_up_matches_while_its_content_is_the_same(runner, cast, shop):
    pay = call("s.refund", {"order": [expr("file"), expr("read_text(file)")], "cents": 1})
    document = plan("start>file>pay", file=call("s.report", {"key": "text"}), pay=pay)
    shop.data["text"] = "As agreed."
    same, other = previewed(cast, document), previewed(cast, document)
    assert effects_of(same).calls[0].args["order"][1] == "As agreed."
    proved = verified(exported(cast, started(runner, same).ends().id))
    assert "Not fully checked: how the preview worked out the calls of `pay`." in report(proved)
    shop.data["text"] = "Not so."
    started(runner, other).waits("changed")


def test_a_clone_s_preview_takes_what_the_family_has_done(runner, cast, shop):
    shop.data |= {"rows": [[0, 10], [1, 20]], "receipts": ["first"]}
    failed = started(runner, previewed(cast, MANY)).ends("node_failed")
    clone, _ = clones.clone(cast.agent, failed.id, None)
    reusing = {node: MANY["nodes"][node] | {"reuse": True} for node in ("rows", "pay")}
    replace_document(cast.agent, clone.pk, plan("start>rows>pay", **reusing))
    shop.data["rows"] = []
    preview = effects_of(ready(lifecycle.freeze(cast.agent, clone.pk)))
    assert (preview.lookups, [(each.node, each.item) for each in preview.reused]) == ([], [("rows", None), ("pay", 0)])
    assert [each.args for each in preview.calls] == [{"order": 1, "cents": 20}]


def test_the_letter_that_was_read_is_the_letter_that_is_sent(runner, cast, shop):
    run = started(runner, previewed(cast, LETTER)).ends()
    assert shop.calls == [("write",), ("refund", "Draft 1", 1)]

    def another_letter(records, batches):
        event(batches, "node_settled", node="letter").update(value="Draft 2")

    content = exported(cast, run.id)
    assert verified(content).is_sealed
    assert "another answer than in the preview" in why_not(forged(content, another_letter))


@pytest.mark.parametrize(
    ("document", "key", "now"), [(ONE, "order", {"id": 7, "cents": 900}), (MANY, "rows", [[1, 10]] * 2)]
)
def test_the_evidence_of_a_run_that_ignored_its_preview_fails(runner, cast, shop, monkeypatch, document, key, now):
    shop.data["rows"] = [[1, 10]]
    waiting = previewed(cast, document)
    shop.data[key] = now
    with monkeypatch.context() as faulty:
        faulty.setattr(Shown, "applies_to", lambda self, step: False)
        run = started(runner, waiting).ends()
    assert "neither in the preview nor confirmed" in why_not(exported(cast, run.id))


def test_the_evidence_of_a_preview_that_shows_another_record_than_it_used_fails(runner, cast, monkeypatch):
    honest = Walk.preview

    def with_another_record(walk):
        preview = honest(walk)
        other = [msgspec.structs.replace(each, value={"id": 8, "cents": 100}) for each in preview.lookups]
        return msgspec.structs.replace(preview, lookups=other)

    with monkeypatch.context() as faulty:
        faulty.setattr(Walk, "preview", with_another_record)
        waiting = previewed(cast, ONE)
    cause = "(a preview) is wrong: the plan and its look-ups do not lead to the calls that it shows for `pay`"
    assert cause in why_not(exported(cast, started(runner, waiting).ends().id))


def without_the_preview(records, batches):
    records[:] = [
        record | {"preview": ""} if "preview" in record else record
        for record in records
        if record["type"] != "previewed"
    ]
    del event(batches, "run_started")["preview"]


FORGERIES = {
    "names another preview": lambda records, batches: records[-1].update(preview="other"),
    "before the preview was ready": lambda records, batches: records.pop(-2),
    "no such preview was pending": lambda records, batches: records[-2].update(preview="other"),
    "not the preview with the hash": lambda records, batches: records[-2].update(sha256="0" * 64),
    "held to another preview": lambda records, batches: event(batches, "run_started").pop("preview"),
    "no answer for `order`": lambda records, batches: event(batches, "node_settled", node="order").update(
        previewed=True
    ),
    "neither shown, confirmed nor guarded": without_the_preview,
}


def test_a_pack_that_misstates_its_preview_fails_with_every_hash_and_signature_right(runner, cast):
    content = exported(cast, started(runner, previewed(cast, ONE)).ends().id)
    assert verified(forged(content, lambda records, batches: None)).is_sealed
    for reason, change in FORGERIES.items():
        assert reason in why_not(forged(content, change))
    lines = content.splitlines(keepends=True)
    without = b"".join(line for line in lines if json.loads(line)["type"] != "preview")
    assert "the preview should come here" in why_not(without)


def test_a_gated_model_that_would_be_sent_other_data_waits_and_its_evidence_verifies(runner, cast, shop, monkeypatch):
    monkeypatch.setitem(catalog()._models, "writer", replace(catalog().model("writer"), gated=True))
    letter = LETTER["nodes"]["letter"] | {"args": {"order": expr("order")}}
    waiting = previewed(cast, plan("start>order>letter", order=ONE["nodes"]["order"], letter=letter))
    shop.data["order"] = {"id": 8}
    run = started(runner, waiting).waits("changed")
    assert ("write",) not in shop.calls
    assert verified(exported(cast, run.votes().ends().id)).is_sealed


@pytest.mark.parametrize(("keep", "counts"), [(["pay"], CallCounts(reused=2)), ([], CallCounts(repeated=2))])
def test_a_clone_knows_a_call_again_whose_file_was_made_anew(runner, cast, shop, keep, counts):
    shop.data["text"] = "The same report."
    pay = call("s.refund", {"order": expr("[item, file]"), "cents": 1}, for_each={"items": [1, 2], "max_items": 2})
    document = plan("start>file>pay", file=call("s.report", {"key": "text"}), pay=pay)
    clone, _ = clones.clone(cast.agent, started(runner, previewed(cast, document)).ends().id)
    if keep:
        clones.keep_results(cast.agent, clone.pk, keep)
    waiting = ready(lifecycle.freeze(cast.agent, clone.pk))
    assert clones.repeats_of(waiting).counts == counts
    if keep:
        started(runner, waiting).ends()
        assert len(refunds(shop)) == 2
