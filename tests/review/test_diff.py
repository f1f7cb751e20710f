from difflib import SequenceMatcher
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from plangate.catalog.registry import catalog
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.review.core.diff import Change, Span, compare_words, diff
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


ROWS = [{"id": number, "cents": 100} for number in range(5_000)]
LETTER = (
    "Dear Ann,\n\nWe are sorry that your kettle arrived broken.\nWe will refund 20 euros.\n\nKind regards,\nThe shop"
)


@pytest.mark.parametrize(
    ("before", "after", "details"),
    [
        (ROWS, [*ROWS[:3], {"id": 3, "cents": 900}, *ROWS[4:]], [Change("changed", ("item 4", "cents"), 100, 900)]),
        (
            ROWS,
            [True, *ROWS[:-1]],
            [Change("new", ("item 1",), after=True), Change("removed", ("old item 5,000",), ROWS[-1])],
        ),
        ([0] * 999, [0] * 500 + [None] + [0] * 499, [Change("new", ("item 501",))]),
        ([1] * 99, [1] * 98 + [True], [Change("changed", ("item 99",), 1, True)]),
        ([1, 2], [1, 3], []),
        (ROWS, LETTER, []),
    ],
    ids=["field", "both ends", "equal items", "true", "short", "retyped"],
)
def test_the_parts_that_differ_in_a_long_value_are_pointed_out(before, after, details):
    assert Change("changed", ("a",), before, after).details == details


@given(*[st.lists(st.sampled_from(["a" * 80, "b" * 80, "c" * 80]), min_size=1, max_size=10)] * 2)
def test_the_details_leave_no_difference_out(before, after):
    details = {change.path[0]: change for change in Change("changed", ("a",), before, after).details}

    rebuilt = [item for number, item in enumerate(before, 1) if f"old item {number}" not in details]
    for index in range(len(after)):
        if change := details.get(f"item {index + 1}"):
            rebuilt[index : index + (change.kind == "changed")] = [change.after]

    assert rebuilt == after


def test_lists_that_would_take_difflib_too_long_are_not_searched():
    before, after = [2, *[0, 1] * 5_000, 2], [3, *[0, 0, 1] * 5_000, 3]

    with mock.patch.object(SequenceMatcher, "find_longest_match", side_effect=AssertionError):
        assert Change("changed", ("a",), before, after).may_have_more


def test_only_the_words_that_differ_are_pointed_out():
    spans = compare_words(LETTER, LETTER.replace("20", "90").replace("We are", "We are not"))

    assert [span for span in spans if span.before != span.after] == [Span("", "not "), Span("20 ", "90 ")]


@given(st.text("ab .\n"), st.text("ab .\n"))
def test_comparing_words_loses_no_character(before, after):
    spans = compare_words(before, after)

    assert ("".join(span.before for span in spans), "".join(span.after for span in spans)) == (before, after)


def test_a_dropped_confirmation_and_a_changed_wait_or_list_are_named():
    each = {"items": [1], "max_items": 1}
    before = plan("start>a>w", a=send(confirm=True, for_each=each), w={"kind": "wait", "seconds": 600})
    after = plan("start>a>w", a=send(for_each=each | {"on_error": "continue"}), w={"kind": "wait", "seconds": 6})

    assert diff(text(before), text(after)).nodes == [
        Change("removed", ("a", "confirm"), before=True),
        Change("new", ("a", "for_each", "on_error"), after="continue"),
        Change("changed", ("w", "seconds"), 600, 6),
    ]
