from unittest import mock

import pytest

from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of
from plangate.plans.core.expressions import compiler
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.review import clones, gate
from plangate.review.clones import repeats_of
from plangate.review.core.repeats import CallCounts, visible_calls
from plangate.review.description import issues_of, prose
from plangate.runs import control
from plangate.runs.core.family_calls import Family
from tests.console.conftest import visitor  # noqa: F401
from tests.evidence.packs import exported, verified
from tests.support.documents import call, expr, look, plan, send
from tests.support.plans import approved, drafted, refused
from tests.support.runs import Started
from tests.support.tools import open_gate

HALF_WAY = plan("start>find>pay>ship>mail", find=look(0), pay=send(1), ship=send(2, ["fail"]), mail=send(3))


def clone_of(cast, plan_id, document=None):
    clone, _ = clones.clone(cast.agent, plan_id)
    return editing.replace_document(cast.agent, clone.pk, document) if document else clone


def repeats(stored):
    stored.refresh_from_db()
    return repeats_of(stored)


def approve(cast, clone, acknowledged=True):
    waiting = lifecycle.freeze(cast.agent, clone.pk)
    return gate.approve(cast.approver, clone.pk, waiting.digest, acknowledge_repeats=acknowledged)


def run_clone(runner, clone, acknowledged=True):
    approve(runner.cast, clone, acknowledged)
    control.start(runner.cast.agent, clone.pk, {})
    return Started(runner, clone.pk)


@pytest.fixture
def parent(runner):
    return runner.run(HALF_WAY, "node_failed")


def test_a_clone_is_cold_and_names_its_parent_under_its_digest(cast, parent):
    original, clone = Plan.objects.get(pk=parent.id), clone_of(cast, parent.id)
    assert (clone.state, clone.has_run, clone.family) == ("editable", False, parent.id)
    assert clone.nonce != original.nonce
    assert content_of(clone).frozen.provenance.parent_digest == original.digest
    assert content_of(clone).document == content_of(original).document


def test_looking_at_a_clone_again_compiles_no_expression(runner):
    clone = clone_of(runner.cast, runner.run(plan("start>find>pay", pay=send(expr("find.value")))).id)
    first = repeats(clone)
    with mock.patch.object(compiler, "parse") as parse:
        assert repeats(clone).fingerprint == first.fingerprint
    assert ([call.node for call in first.repeating], parse.call_count) == (["pay"], 0)


def test_a_clone_form_sent_twice_makes_one_clone(cast):
    first, second = drafted(cast, HALF_WAY), drafted(cast, HALF_WAY)
    assert [clones.clone(cast.admin, first.pk, "again")[1] for _ in range(2)] == [True, False]
    with refused("plan_exists"):
        clones.clone(cast.admin, second.pk, "again")
    with refused("forbidden"):
        clones.clone(cast.approver, first.pk)


def test_each_call_is_marked_against_the_family(cast, parent):
    edited = plan("start>find>renamed>ship>mail", find=look(0), renamed=send({"$literal": 1}), ship=send(2))
    edited["nodes"]["mail"] = send(3)
    found = repeats(clone_of(cast, clone_of(cast, parent.id).pk, edited))
    assert found.counts == CallCounts(reused=0, new=2, repeated=1)
    messages = {issue.node: issue.message for issue in found.issues(())}
    assert messages.keys() == {"renamed", "ship"}
    assert "as `pay`, it completed" in messages["renamed"]
    assert "failed, but may still have had its effect" in messages["ship"]


def test_writing_out_the_arguments_that_a_call_really_got_is_a_repeat(cast, runner):
    parent = runner.run(plan("start>a", fields={"n": {}}, a=send(expr("start.n"))), n=5)
    assert [marked.node for marked in repeats(clone_of(cast, parent.id, plan("start>b", b=send(5)))).repeating] == ["b"]


def test_a_broken_draft_is_still_compared(cast, parent):
    broken = plan("start>pay>b>c", pay=call("test.missing", 7, for_each=1), b=call("test.send", expr("(")), c=None)
    assert [marked.node for marked in repeats(clone_of(cast, parent.id, broken)).repeating] == ["pay"]


@pytest.mark.parametrize(
    ("verdict", "ending"),
    [(None, "unknown"), ("happened", "completed"), ("failed", "failed"), ("did_not_happen", "did_not_happen")],
)
def test_an_admins_answer_says_how_a_call_ended(cast, runner, verdict, ending):
    parent = runner.run(plan("start>a", a=send(1, ["unknown"])), "indeterminate_call")
    if verdict:
        parent.answer(verdict)
    assert [past.outcome for past in repeats(clone_of(cast, parent.id)).family.calls] == [ending]


def test_repeats_must_be_acknowledged_and_that_is_recorded(cast, parent):
    clone = clone_of(cast, parent.id)
    with refused("repeats_unacknowledged") as refusal:
        approve(cast, clone, acknowledged=False)
    clone.refresh_from_db()
    passed = gate.approve(cast.approver, clone.pk, clone.digest, "", refusal.value.details["fingerprint"])
    assert decisions(passed)[-1].repeats == ["pay", "ship"]


def test_approvers_are_asked_again_when_the_family_has_done_more(cast, runner, parent, configure):
    waiting = lifecycle.freeze(cast.agent, clone_of(cast, parent.id).pk)
    shown = repeats(waiting).fingerprint
    configure("[policy]\napprovals = 2")
    gate.approve(cast.approver, waiting.pk, waiting.digest, "", shown)
    configure("")
    run_clone(runner, clone_of(cast, parent.id)).ends("node_failed")
    configure("[policy]\napprovals = 2")

    with refused("repeats_unacknowledged"):
        gate.approve(cast.second_approver, waiting.pk, waiting.digest, "", shown)
    voted = gate.approve(cast.second_approver, waiting.pk, waiting.digest, "", repeats(waiting).fingerprint)
    assert gate.tally(voted).voters == [cast.second_approver.actor]


def test_an_approval_beside_a_running_relative_holds_if_that_makes_no_further_call(cast, runner):
    parent = runner.start(plan("start>a", a=send(gate="beside"))).reaches("a")
    clone = approve(cast, clone_of(cast, parent.id))
    assert (decisions(clone)[-1].family_calls, clone.state_since) == (1, decisions(clone)[-1].at)
    open_gate("beside")
    parent.ends()
    control.start(cast.agent, clone.pk, {})
    Started(runner, clone.pk).ends()


def test_a_plan_that_has_run_does_not_repeat_what_its_clone_did_later(cast, runner, parent):
    run_clone(runner, clone_of(cast, parent.id)).ends("node_failed")
    original = Plan.objects.get(pk=parent.id)
    assert issues_of(cast.admin, original, content_of(original)) == []


def test_keeping_a_result_runs_the_rest_without_that_call(cast, runner):
    awkward = {"$expr": "1 + 1", "big": 2**70}
    document = plan(
        "start>pay>ship pay:error>alert",
        pay=send({"$literal": awkward}),
        ship=send(expr("pay.value"), ["fail"]),
        alert=send(expr("pay.error.message")),
    )
    clone = clone_of(cast, runner.run(document, "node_failed").id)
    assert clones.keep_results(cast.agent, clone.pk) == ["pay"]
    fix = {"op": "put_node", "node": "ship", "definition": send(expr("pay.value"))}
    assert editing.apply_ops(cast.agent, clone.pk, [fix]).plan.revision == 3
    again = run_clone(runner, clone).ends()
    assert (again.called, again.got("ship")) == (["ship"], [awkward])


def test_a_whole_list_and_an_answered_call_can_be_kept(cast, runner):
    each = send(expr("item"), for_each={"items": [1, 2], "max_items": 2})
    parent = runner.run(plan("start>a>b", a=each, b=send(3, ["unknown"])), "indeterminate_call")
    clone = clone_of(cast, parent.answer("happened", value="seen").id)
    clones.keep_results(cast.agent, clone.pk)
    again = run_clone(runner, clone, acknowledged=False).ends()
    assert (again.called, again.value("a"), again.value("b")) == ([], [{"value": 1}, {"value": 2}], "seen")


@pytest.mark.parametrize(
    "document",
    [
        plan("start>x>a start>y>a", a=send()),
        plan("start>a>b", a=call("test.make_file", {"text": "x"}), b=call("test.read_file", {"file": expr("a")})),
        plan("start>a>b", a=send("x" * 1_100_000), b=look(expr("len(a.value)"))),
    ],
    ids=["on several routes", "a file", "large"],
)
def test_any_result_can_be_kept(cast, runner, document):
    parent = runner.run(document)
    clone = clone_of(cast, parent.id)
    clones.keep_results(cast.agent, clone.pk, ["a"])
    again = run_clone(runner, clone, acknowledged=False).ends()
    assert sorted(again.called) == sorted(node for node in parent.called if node != "a")
    assert (again.value("a"), again.got("b")) == (parent.value("a"), parent.got("b"))
    assert len(verified(exported(cast, clone.pk)).replay.state.reused) == parent.called.count("a")


def test_a_call_that_failed_cannot_be_kept(cast, runner):
    clone = clone_of(cast, runner.run(plan("start>a:error>b", a=send(1, ["fail"]))).id)
    with refused("cannot_keep"):
        clones.keep_results(cast.agent, clone.pk, ["a"])


def test_keep_all_leaves_a_poll_to_be_asked_again(cast, runner):
    up = look(True, poll={"until": "result.value", "every": 1, "max_seconds": 9})
    assert clones.keep_results(cast.agent, clone_of(cast, runner.run(plan("start>up>a", up=up)).id).pk) == ["a"]


def test_the_prose_tells_nothing_of_the_steps_of_a_relative_that_one_may_not_read(cast, runner):
    original = drafted(cast, plan("start>a", a=send(1)))
    theirs, _ = clones.clone(cast.admin, original.pk, "theirs")
    editing.replace_document(cast.admin, theirs.pk, plan("start>dismiss", dismiss=send(2)))
    gate.approve(cast.approver, theirs.pk, lifecycle.freeze(cast.admin, theirs.pk).digest)
    control.start(cast.admin, theirs.pk, {})
    Started(runner, theirs.pk).ends()

    told = prose(cast.agent, original.pk)

    assert ("theirs" in told, "dismiss" in told) == (False, False)
    assert "The family has made 1 call in plans that you may not read." in told
    assert "In `theirs`, the step `dismiss` completed." in prose(cast.approver, original.pk)


def test_keeping_never_reveals_the_result_of_a_plan_that_one_may_not_read(cast, runner):
    original = drafted(cast, plan("start>a", a=send("secret")))
    theirs, _ = clones.clone(cast.admin, original.pk)
    gate.approve(cast.approver, theirs.pk, lifecycle.freeze(cast.admin, theirs.pk).digest)
    control.start(cast.admin, theirs.pk, {})
    Started(runner, theirs.pk).ends()
    with refused("cannot_keep"):
        clones.keep_results(cast.agent, original.pk)
    with refused("cannot_keep"):
        clones.keep_results(cast.admin, original.pk)
    kept = editing.replace_document(cast.agent, original.pk, plan("start>a", a=send("secret", reuse=True)))
    assert run_clone(runner, kept).ends().called == ["a"]


def test_a_repeat_of_a_relative_that_one_may_not_read_is_only_counted(cast, runner, visitor):  # noqa: F811
    author = cast.author
    original = approved(cast, plan("start>a", a=send(1)), by=author)
    control.start(author, original.pk, {})
    Started(runner, original.pk).ends()
    theirs, _ = clones.clone(cast.admin, original.pk, "theirs")
    editing.replace_document(cast.admin, theirs.pk, plan("start>a>dismiss", a=send(1), dismiss=send(2)))
    gate.approve(cast.approver, theirs.pk, lifecycle.freeze(cast.admin, theirs.pk).digest, acknowledge_repeats=True)
    control.start(cast.admin, theirs.pk, {})
    Started(runner, theirs.pk).ends()
    own, _ = clones.clone(author, original.pk)
    own = editing.replace_document(author, own.pk, plan("start>a>b", a=send(1), b=send(2)))

    page = visitor(author).get(own.console_path).text

    assert ("theirs" in page, "dismiss" in page) == (False, False)
    assert (f"In {original.pk} it completed." in page, "1 call in plans that you may not read." in page) == (True, True)
    assert "in `theirs`, as `dismiss`, it completed" in str(issues_of(cast.admin, own, content_of(own)))


def test_renamed_nodes_with_one_text_share_the_work_on_their_earlier_calls(cast, runner):
    def chain(prefix):
        nodes = {f"{prefix}{n}": send(1) for n in range(40)}
        return plan(">".join(["start", *nodes]), **nodes)

    clone = clone_of(cast, runner.run(chain("old")).id, chain("new"))
    with (
        mock.patch("plangate.review.core.repeats.visible_calls", wraps=visible_calls) as summarize,
        mock.patch.object(Family, "is_reusable", return_value=False) as is_reusable,
    ):
        issues = issues_of(cast.agent, clone, content_of(clone))
    assert sum(issue.code == "repeats_effect" for issue in issues) == 40
    assert (summarize.call_count, is_reusable.call_count < 400) == (1, True)
