import pytest

from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of
from plangate.plans.core.ops import MAX_CHOSEN_CLOCK
from plangate.plans.models import Plan
from tests.support.documents import look, plan, send
from tests.support.plans import drafted, frozen, refused
from tests.support.races import together

SIMPLE = plan("start>a", a=send("hello"))


def retitle(title, **stamp):
    return {"op": "set_plan", "field": "title", "value": title, **stamp}


def document_of(stored):
    stored.refresh_from_db()
    return content_of(stored).document


@pytest.fixture
def draft(cast):
    return drafted(cast, SIMPLE)


@pytest.fixture
def edit(cast, draft):
    return lambda *ops: editing.apply_ops(cast.agent, draft.pk, list(ops))


def test_creating_the_same_plan_again_gives_the_first_even_after_an_edit(cast):
    assert editing.create(cast.agent, SIMPLE, "p")[1]
    editing.apply_ops(cast.agent, "p", [retitle("Later")])
    again, is_new = editing.create(cast.agent, SIMPLE, "p")
    assert (is_new, again.title) == (False, "Later")


def test_an_id_is_taken_for_another_document_or_author(cast):
    editing.create(cast.agent, SIMPLE, "p")
    for account, document in ((cast.agent, plan("start>b")), (cast.author, SIMPLE)):
        with refused("plan_exists"):
            editing.create(account, document, "p")


def test_a_create_sent_twice_at_once_makes_one_plan(cast):
    outcomes = together(*[lambda: editing.create(cast.agent, SIMPLE, "p")[1]] * 2)
    assert (sorted(outcomes), Plan.objects.count()) == ([False, True], 1)


@pytest.mark.parametrize("plan_id", ["", "Upper", "-a", "a" * 65, "a\n", "a/b", "\x00"])
def test_a_bad_id_is_refused(cast, plan_id):
    with refused("invalid_request"):
        editing.create(cast.agent, SIMPLE, plan_id)


def test_every_stored_edit_raises_the_revision_and_changes_the_digest(edit):
    first, second = edit(retitle("Same")), edit(retitle("Same"))
    assert (first.plan.revision, second.plan.revision) == (2, 3)
    assert first.digest != second.digest


def test_what_brings_nothing_new_is_not_stored(cast, draft, edit):
    first = edit(retitle("Once", id="once"))
    for request in ([], [retitle("Once", id="once")], [{"op": "add_edge", "edge": {"from": "start", "to": "a"}}]):
        again = edit(*request)
        assert (again.digest, again.issues) == (first.digest, [])
    assert editing.replace_document(cast.agent, draft.pk, SIMPLE | {"title": "Once"}).revision == 2


def test_an_op_id_used_for_something_else_is_ignored_with_a_word(draft, edit):
    edit(retitle("First", id="x"))
    [issue] = edit(retitle("Second", id="x")).issues
    assert (issue.code, document_of(draft).title) == ("op_ignored", "First")
    assert "other content" in issue.message


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        ({"op": "set_field", "node": "typo", "field": "label", "value": "x"}, "`typo` is missing"),
        ({"op": "remove_node", "node": "typo"}, "`typo` is missing"),
        ({"op": "remove_edge", "edge_id": "typo"}, "no edge `typo`"),
        (retitle("Stale", clock=0), "later clock"),
        ({"op": "put_node", "node": "a", "definition": look(), "clock": 0}, "later clock"),
    ],
)
def test_an_op_without_effect_is_reported_only_to_its_own_request(edit, op, reason):
    [issue] = edit(op).issues
    assert (issue.code, issue.severity) == ("op_ignored", "advisory")
    assert reason in issue.message
    assert edit(retitle("Next")).issues == []


def test_a_bad_op_stores_none_of_its_request(draft, edit):
    with refused("invalid_document"):
        edit(retitle("Half"), {"op": "rename"})
    assert (document_of(draft).title, draft.revision) == ("A plan", 1)


def test_no_clock_can_wedge_a_plan(draft, edit):
    with refused("invalid_document"):
        edit(retitle("Forever", clock=10**30))
    edit(retitle("Highest", clock=MAX_CHOSEN_CLOCK))
    clock = edit(retitle("The server's")).clock
    assert document_of(draft).title == "The server's"
    edit(retitle("A client's", clock=clock + 1))
    assert document_of(draft).title == "A client's"


@pytest.mark.parametrize(("limit", "nodes", "characters"), [("nodes", 9_999, 0), ("document", 7, 10**7)])
def test_ops_cannot_grow_a_plan_past_a_limit(draft, edit, limit, nodes, characters):
    text = "x" * characters
    with refused("too_large") as refusal:
        edit(*({"op": "put_node", "node": f"n{n}", "definition": text} for n in range(nodes)))
    assert refusal.value.details["limit"] == limit
    assert len(document_of(draft).nodes) == 2


def test_a_save_over_someone_elses_edit_is_refused(cast, draft):
    editing.apply_ops(cast.admin, draft.pk, [retitle("The admin's")])
    with refused("revision_mismatch") as refusal:
        editing.replace_document(cast.agent, draft.pk, plan("start>b"), revision=1)
    assert "admin" in refusal.value.message
    for _double_click in range(2):
        assert editing.replace_document(cast.agent, draft.pk, plan("start>b"), revision=2).revision == 3


def test_edits_sent_at_once_are_all_kept(draft, edit):
    together(*(lambda n=n: edit({"op": "put_node", "node": f"n{n}", "definition": look()}) for n in range(6)))
    assert (len(document_of(draft).nodes), draft.revision) == (8, 7)


def test_a_frozen_plan_takes_no_edit(cast):
    stored = frozen(cast, SIMPLE)
    for attempt in (
        lambda: editing.apply_ops(cast.agent, stored.pk, []),
        lambda: editing.replace_document(cast.agent, stored.pk, SIMPLE),
        lambda: lifecycle.freeze(cast.agent, stored.pk),
    ):
        with refused("not_editable"):
            attempt()


def test_any_text_and_number_is_stored_exactly(cast):
    document = plan("start>a", title="\x00\u202e", a=send({"\x00": 10**400 + 1, "text": "a\u200bb"}))
    stored = document_of(frozen(cast, document))
    assert (stored.title, stored.nodes) == (document["title"], document["nodes"])
