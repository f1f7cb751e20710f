"""Results stay in the log, so neither a worker, a page nor the verifier needs memory for all of them."""

import hashlib
import tracemalloc

import pytest

from plangate.audit.evidence.export import export
from plangate.audit.evidence.verify import verify
from plangate.common.jsontext import encode
from plangate.common.keys import signing_key
from plangate.runs import selectors
from plangate.runs.artifacts import storage
from plangate.runs.core import evaluation, payloads
from plangate.runs.models import Batch
from tests.evidence.packs import exported, verified
from tests.support.database import logs_unprotected
from tests.support.documents import expr, plan, send, transform
from tests.support.plans import refused

KB = 1000


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(payloads, "RECENT_VALUES_BYTES", 100 * KB)
    monkeypatch.setattr(payloads, "_BYTES_READ_TOGETHER", 200 * KB)
    monkeypatch.setattr(evaluation, "LARGE_VALUE_BYTES", 200 * KB)


def writes(count, scripts=None):
    """Each item's argument and result is 50 KB of its own number."""
    items = [[f"{number:05}", (scripts or {}).get(number, [])] for number in range(count)]
    node = send(expr("item[0] * 10000"), for_each={"items": items, "max_items": count})
    node["args"]["script"] = expr("item[1]")
    node["guards"] = {
        "value": {"maxLength": 50 * KB},
        "script": {"maxItems": 1, "items": {"enum": ["unknown", "fail"]}},
    }
    return node


def results(count):
    return [{"value": f"{number:05}" * 10_000} for number in range(count)]


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_list_runs_resumes_shows_and_verifies_in_less_memory_than_its_results(runner, cast, tmp_path):
    count = 240
    run = runner.run(
        plan("start>all", limits={"max_parallel": 2}, all=writes(count, {230: ["unknown"]})), "indeterminate_call"
    )

    def resume_and_read():
        run.answer("did_not_happen").resume().ends()
        with selectors.history_of(run.row) as history:
            assert history.calls[7].result.load(None) == results(8)[7]

    def export_and_verify():
        with (tmp_path / "pack").open("w+b") as file:
            file.writelines(export(cast.auditor, run.id))
            file.seek(0)
            assert not verify(file, signing_key().public_key()).replay.evaluator.unchecked

    assert peak_bytes(resume_and_read) < count * 50 * KB / 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plangate.audit.evidence.export._LARGEST_VALUE", 0)
        assert peak_bytes(export_and_verify) < count * 50 * KB / 2
    assert run.value("all")["$artifact"]["sha256"] == hashlib.sha256(encode(results(count))).hexdigest()


def test_a_failed_list_says_what_was_done_and_later_steps_read_it(runner, cast):
    reads = transform(
        expr("[all.error.code, [[each.index, each.item[0], each.value.value[-5:]] for each in all.done]]")
    )
    run = runner.run(
        plan("start>all:error>reads", limits={"max_parallel": 1}, all=writes(8, {6: ["fail"]}), reads=reads)
    )
    assert run.value("reads") == ["tool_failed", [[n, f"{n:05}", f"{n:05}"] for n in range(6)]]
    assert not verified(exported(cast, run.id)).replay.evaluator.unchecked


def chain_that_looks_back():
    nodes = {name: send(expr(f"'{name}' * 60000"), guards={"value": {"maxLength": 60 * KB}}) for name in "abc"}
    return plan("start>a>b>c>last", last=transform(expr("[a.value[0], b.value[0], c.value[0]]")), **nodes)


def test_a_step_reads_results_that_have_left_memory(runner, cast):
    run = runner.run(chain_that_looks_back())
    assert run.value("last") == ["a", "b", "c"]
    assert verified(exported(cast, run.id)).is_sealed


def test_a_result_that_was_altered_after_the_fold_is_refused(runner):
    run = runner.run(chain_that_looks_back())
    with refused("history_broken"), selectors.history_of(run.row) as history:
        with logs_unprotected():
            for batch in Batch.objects.filter(text__contains="aaaa"):
                Batch.objects.filter(seq=batch.seq).update(text=batch.text.replace("aaaa", "evil"))
        history.calls[0].result.load(None)


def test_a_list_whose_value_can_not_be_stored_halts_and_resumes_without_a_second_call(runner, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "persist", full)
        run = runner.run(plan("start>all", all=writes(6)), "artifact_unavailable")
    assert "No space left" in run.history.stop.message
    assert len(run.resume().ends().called) == 6
    assert run.history.frames[2].result.load(storage.ARTIFACT_STORE) == results(6)
