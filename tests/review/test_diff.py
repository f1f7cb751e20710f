from msgspec.structs import replace

from plangate.catalog.registry import catalog
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.review.core.diff import Change, diff
from tests.support.documents import expr, plan, send

SEND = catalog().tool("test.send").facts


def text(document, tool=SEND):
    return Frozen("p", 1, parse_document(document), None, {tool.name: tool}, {})


def test_changes_are_named_by_node_and_field_and_true_is_not_one():
    before = plan("start>a>gone", a=send({"n": 1, "e": expr("1"), "same": [1]}))
    after = plan("start>a>fresh", a=send({"n": True, "e": expr("2"), "same": [1]}, retries=1), title="Other")

    found = diff(text(before), text(after))

    assert found.plan == [Change("changed", ("title",), "A plan", "Other")]
    assert [(change.kind, ".".join(change.path)) for change in found.nodes] == [
        ("changed", "a.args.value.e"),
        ("changed", "a.args.value.n"),
        ("new", "a.retries"),
        ("new", "fresh"),
        ("removed", "gone"),
    ]
    assert found.node_states == {"a": "changed", "fresh": "new", "gone": "removed"}


def test_a_node_whose_edge_changed_is_marked():
    assert diff(text(plan("start>a>b")), text(plan("start>a:error>b"))).node_states == {"b": "changed"}


def test_a_tool_that_changed_under_the_same_document_shows():
    found = diff(text(plan("start>a")), text(plan("start>a"), replace(SEND, effect="destructive")))

    assert (len(found), found.facts) == (1, [Change("changed", ("test.send", "effect"), "write", "destructive")])
