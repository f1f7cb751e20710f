import hashlib
import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.audit.evidence.export import export
from plangate.audit.evidence.pack import Line
from plangate.audit.evidence.report import report
from plangate.common.keys import public_key_pem
from plangate.plans import editing, lifecycle
from plangate.plans.core.records import Record
from plangate.review import clones, gate
from plangate.runs import control
from plangate.runs.core.events import Event
from tests.evidence.packs import BUSY, exported, verified, why_not
from tests.support import tools
from tests.support.documents import JOIN, branch, call, expr, look, plan, send, transform
from tests.support.plans import approved, frozen, refused


@pytest.fixture
def content(runner, cast):
    return exported(cast, runner.run(BUSY, cents=100).id)


def test_a_run_with_every_kind_of_step_verifies(content):
    proved = verified(content)
    assert (proved.is_sealed, proved.replay.calls, proved.replay.evaluator.unchecked) == (True, 7, {})
    assert "by approver" in "".join(report(proved))


@pytest.mark.parametrize(
    ("stop", "document"),
    [
        (None, plan("start>a>b", a=send(script=["unknown"], on_indeterminate="skip"))),
        ("node_failed", plan("start>a>b", b=send(expr("a.value"), guards={"value": {"type": "string"}}))),
        ("node_failed", plan("start>a", a=transform(expr("1 // 0")))),
        ("node_failed", plan("start>a", a=send(script=["fail"], for_each={"items": [1, 2], "max_items": 2}))),
        ("budget_exhausted", plan("start>a>b", limits={"max_steps": 2})),
        ("join_unsatisfiable", plan("start>a>j start>b:match>j", b=branch("false"), j=JOIN)),
        ("indeterminate_call", plan("start>a", a=look(script=["unknown"] * 5))),
    ],
)
def test_every_ending_verifies(runner, cast, stop, document):
    assert verified(exported(cast, runner.run(document, stop).id)).is_sealed


@pytest.mark.parametrize(("verdict", "stop"), [("happened", None), ("did_not_happen", None), ("failed", "node_failed")])
def test_an_answered_and_resumed_run_verifies(runner, cast, verdict, stop):
    run = runner.run(plan("start>a>b", a=send(script=["unknown"])), "indeterminate_call")
    assert verified(exported(cast, run.answer(verdict).id)).is_sealed
    assert verified(exported(cast, run.resume().ends(stop).id)).is_sealed


def test_a_late_result_a_clone_and_the_cancelled_original_verify(runner, cast):
    run = runner.run(plan("start>a", a=send(gate="late-for-a-pack", timeout=0.05)), "indeterminate_call")
    tools.open_gate("late-for-a-pack")
    run.until(lambda history: history.calls[0].attempt.late_status)
    clone = lifecycle.freeze(cast.agent, clones.clone(cast.agent, run.id)[0].pk)
    gate.approve(cast.approver, clone.pk, clone.digest, acknowledge_repeats=True)
    control.start(cast.agent, clone.pk, {})
    assert verified(exported(cast, run.id)).replay.state.stop.kind == "cancelled"
    assert verified(exported(cast, clone.pk)).log.created.provenance.parent == run.id


def test_a_pack_of_a_moving_run_is_a_snapshot_and_is_called_unsealed(runner, cast):
    run = runner.start(plan("start>a>b", a=send(gate="moving"))).reaches("a")
    begun = export(cast.auditor, run.id)
    tools.open_gate("moving")
    run.ends()
    proved = verified(b"".join(begun))
    assert (proved.replay.state.outcome, proved.replay.calls) == ("running", 1)
    assert "UNSEALED" in next(report(proved))


def test_a_plan_with_no_run_has_a_pack(cast, configure):
    draft = frozen(cast, plan("start>a"))
    gate.reject(cast.approver, draft.pk, draft.digest, "No.")
    editing.replace_document(cast.agent, draft.pk, plan("start>b"))
    assert verified(exported(cast, draft.pk)).log.state == "editable"
    configure("[policy]\napprovals = 2")
    draft = lifecycle.freeze(cast.agent, draft.pk)
    for approver in (cast.approver, cast.second_approver):
        gate.approve(approver, draft.pk, draft.digest)
    assert "by approver, second_approver" in "".join(report(verified(exported(cast, draft.pk))))


def test_large_values_are_in_the_pack_and_are_checked(runner, cast):
    document = plan("start>a>b", fields={"text": {}}, a=look(expr("start.text")), b=send(expr("len(a.value)")))
    content = exported(cast, runner.run(document, text="x" * 1_100_000).id)
    assert b'{"type":"value"' in content
    assert not verified(content).replay.evaluator.unchecked


def test_what_depends_on_a_file_is_reported_as_not_fully_checked(runner, cast):
    document = plan("start>a>b", a=call("test.make_file", {"text": "hi"}), b=send(expr("read_text(a)")))
    assert "Not fully checked: `b`" in "".join(report(verified(exported(cast, runner.run(document).id))))


def test_only_an_auditor_exports(cast):
    plan_id = approved(cast, plan("start>a")).pk
    for account in (cast.agent, cast.approver, cast.admin):
        with refused("forbidden"):
            export(account, plan_id)
    with refused("not_found"):
        export(cast.author, plan_id)


def test_any_line_that_is_changed_dropped_swapped_or_added_is_caught(content):
    lines = content.splitlines()
    places = st.integers(0, len(lines) - 1)

    @settings(max_examples=400)
    @given(st.sampled_from(["change", "drop", "swap", "add"]), places, places, st.integers(0), st.integers(32, 126))
    def tamper(how, here, there, offset, character):
        made = list(lines)
        if how == "change":
            at = offset % len(made[here])
            made[here] = made[here][:at] + bytes([character]) + made[here][at + 1 :]
        elif how == "drop":
            del made[here]
        elif how == "swap":
            made[here], made[there] = made[there], made[here]
        else:
            made.insert(here + 1, made[there])
        if made != lines:
            reason = why_not(b"\n".join(made) + b"\n")
            if how == "change" and here:
                assert reason.startswith(f"Line {here + 1} ")

    tamper()


def test_a_cut_or_foreign_file_gets_a_clear_error(content):
    assert "cut short" in why_not(content[: len(content) // 2])
    assert "cut short" in why_not(b"".join(content.splitlines(keepends=True)[:-1]))
    for foreign in (b"", b"[]\n", b'{"a": 1}\n', b"\x89PNG\r\n", b"[" * 100_000):
        assert "not the header of an evidence pack" in why_not(foreign)
    assert "another format" in why_not(content.replace(b'"format":2', b'"format":3', 1))


def test_a_pack_survives_an_editor_or_says_why_not(content):
    for saved in (content.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + content, content.rstrip(), content + b"\n"):
        assert verified(saved).is_sealed
    assert "UTF-16" in why_not(content.decode().encode("utf-16"))


def test_the_verifier_loads_without_django():
    code = "import sys, plangate.audit.evidence.report; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_manual_names_every_line_record_event_and_field():
    manual = (Path(__file__).parents[2] / "docs/evidence.md").read_text()
    shapes = [*get_args(Line), *get_args(Record), *get_args(Event)]
    names = {name for shape in shapes for name in (shape.__struct_config__.tag, *shape.__struct_fields__)}
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_the_documented_format_is_enough_to_write_a_verifier(content):
    key = load_pem_public_key(public_key_pem().encode())

    def sha256(text):
        return hashlib.sha256(text.encode()).hexdigest()

    *body, end = content.decode().split("\n")[:-1]
    whole = sha256("".join(f"{line}\n" for line in body))
    key.verify(bytes.fromhex(json.loads(end)["signature"]), f"plangate evidence 2 {whole}".encode())
    head, batches = "", []
    for line in map(json.loads, body[1:-1]):
        if line["type"] == "frozen":
            digest = sha256(line["text"])
            continue
        if line["type"] == "record":
            record = json.loads(line["text"])
        else:
            if not batches:
                assert (record["type"], record["digest"]) == ("approved", digest)
                head = sha256(digest + head)
            batches.append(json.loads(line["text"]))
        head = sha256(head + line["text"])
        assert head == line["hash"]
    key.verify(bytes.fromhex(json.loads(body[-1])["signature"]), f"plangate run head 1 {head}".encode())
    assert batches[-1]["events"][-1]["type"] == "run_completed"
