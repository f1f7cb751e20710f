"""An instance's pack verifies alone. The forgeries have every hash and signature right."""

import json
from datetime import datetime, timedelta

import pytest

from plangate.audit.calls import find_calls
from plangate.audit.evidence import pack
from plangate.audit.evidence.report import report
from plangate.audit.search import Search
from plangate.common.chain import link
from plangate.common.jsontext import encode
from plangate.common.keys import signing_key
from plangate.plans import editing, lifecycle
from plangate.plans.core.frozen import digest_of
from plangate.review import gate
from tests.evidence.packs import event, exported, forged, verified, why_not
from tests.previews.plans import previewed
from tests.routines.support import live, member, routine, use
from tests.support.documents import call
from tests.support.plans import approved

pytestmark = pytest.mark.one_database


@pytest.fixture
def used(runner, cast):
    """The pack of an instance whose routine was approved before it, stopped after it, and approved again."""
    plan = live(cast, routine(amount_per_day={"USD": 10}, callers=["support"]), plan_id="payments")

    def approve_again():
        lifecycle.unfreeze(cast.agent, plan.pk)
        digest = lifecycle.freeze(cast.agent, plan.pk).digest
        gate.approve(cast.second_approver, plan.pk, digest, acknowledge_routine=True)

    approve_again()
    run = use(runner, plan, by=member(cast, "helper", "support")).ends()
    approve_again()
    return exported(cast, run.id)


def lines_of(content):
    return list(map(pack.read_line, content.splitlines()))[:-1]


def with_routine(content, routine_lines):
    header, *lines = (line for line in lines_of(content) if not isinstance(line, pack.RoutineLine))
    return b"".join(pack.written([header, *map(pack.RoutineLine, routine_lines), *lines], signing_key()))


def routine_of(content):
    return [line.line for line in lines_of(content) if isinstance(line, pack.RoutineLine)]


def test_it_names_the_routine_and_its_approvers_and_says_that_nobody_saw_it(used, cast):
    said = "\n".join(report(verified(used)))
    assert said.startswith("Verified:")
    assert "Routine    `payments`" in said
    assert "by second_approver\n  Instance   made by helper. No person reviewed it or its input." in said
    assert "Approved " not in said
    [[row]] = find_calls(cast.auditor, Search())
    assert (row.approved_by, row.routine, row.routine_approved_by) == ([], "payments", ["second_approver"])
    assert row.written_by == ["agent", "helper"]


def test_its_routine_may_once_have_been_a_plan_with_a_preview(runner, cast):
    document = routine("start>peek>pay", {"peek": call("test.peek")})
    plan = previewed(cast, {key: part for key, part in document.items() if key != "routine"})
    gate.approve(cast.approver, plan.pk, plan.digest, preview=plan.preview_id)
    lifecycle.unfreeze(cast.agent, plan.pk)
    editing.replace_document(cast.agent, plan.pk, document)
    gate.approve(cast.approver, plan.pk, lifecycle.freeze(cast.agent, plan.pk).digest, acknowledge_routine=True)

    content = exported(cast, use(runner, plan).ends().id)
    assert verified(content).is_sealed
    without_preview = [line for line in routine_of(content) if not isinstance(line, pack.PreviewLine)]
    assert "the preview should come here" in why_not(with_routine(content, without_preview))


def moved(record, **span):
    record["at"] = (datetime.fromisoformat(record["at"]) + timedelta(**span)).isoformat()


FORGERIES = {
    "names other votes": lambda records, _: records[-1].update(voters=[records[0]["owner"]]),
    "names another approval": lambda records, _: records[-1].update(approval="0" * 64),
    "outside its routine's days": lambda records, _: moved(records[-1], days=8),
    "its routine had ended": lambda records, _: moved(records[-1], hours=1),
    "outside its routine's budget": lambda records, _: records[-1].update(charge={"USD": "10.01"}),
    "leaves out an author": lambda records, _: records[0].update(inherited_authors=[]),
    "not what its caller gave": lambda records, _: records[-1].update(input={"cents": 1}),
    "nobody votes on an instance": lambda records, _: records[-1].update(type="approved"),
    "someone else than its caller": lambda records, batches: event(batches, "run_started").update(
        by=records[0]["owner"]
    ),
}


def test_a_forged_instance_is_caught(used):
    own = routine_of(used)
    assert verified(with_routine(forged(used, lambda *_: None), own)).is_sealed
    for reason, change in FORGERIES.items():
        assert reason in why_not(with_routine(forged(used, change), own))


def test_an_instance_with_other_content_than_its_routines_is_caught(used):
    header, *lines = (line for line in lines_of(used) if not isinstance(line, pack.RoutineLine))
    [text] = [line.text for line in lines if isinstance(line, pack.FrozenLine)]
    widen = ('"maximum":5000', '"maximum":9000')
    wider, made, head = text.replace(*widen), [header], ""
    for line in lines[:5]:
        changed = line.text.replace(*widen).replace(digest_of(text), digest_of(wider))
        if isinstance(line, pack.RecordLine):
            made.append(pack.RecordLine(head := link(head, changed.encode()), changed))
        else:
            made.append(pack.FrozenLine(changed))
    content = b"".join(pack.written(made, signing_key()))
    assert "its content is not its routine's" in why_not(with_routine(content, routine_of(used)))


def test_a_missing_or_forged_routine_is_caught(used, cast):
    own = routine_of(used)
    assert "lacks the approval of its routine" in why_not(with_routine(used, []))
    assert "names another approval" in why_not(with_routine(used, own[:-2]))
    other = lines_of(exported(cast, approved(cast, routine() | {"routine": None}).pk))[1:]
    assert "names another approval" in why_not(with_routine(used, other))
    text = encode(json.loads(own[-2].text) | {"needed": 2})
    weakened = pack.RecordLine(link(own[-4].hash, text), text.decode())
    assert "fewer than the 2 votes" in why_not(with_routine(used, [*own[:-2], weakened]))
