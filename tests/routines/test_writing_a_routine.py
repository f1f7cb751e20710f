"""The `routine` key of a document: reading, editing and comparing it."""

from decimal import Decimal

import pytest

from plangate.common.jsontext import encode
from plangate.console.plans.source import as_yaml
from plangate.plans.core.document import parse_document
from plangate.plans.core.fold import fold, fold_document, ops_between
from plangate.plans.core.frozen import Frozen, read_frozen
from plangate.plans.core.ops import LoggedOp, parse_ops
from plangate.plans.core.reading import read_document
from plangate.review.core.diff import diff
from tests.support.documents import plan
from tests.support.plans import refused

TERMS = {"days": 7, "runs_per_day": 50, "amount_per_day": {"USD": 0.3}, "callers": ["support"]}
ORDINARY = parse_document(plan("start>a"))
ROUTINE = parse_document(plan("start>a") | {"routine": TERMS})


def frozen(document):
    return Frozen("p", 1, document, None, {}, {})


def test_the_key_is_in_the_frozen_text_only_of_a_routine():
    assert "routine" not in frozen(ORDINARY).text()
    assert encode(parse_document(plan("start>a") | {"routine": None})) == encode(ORDINARY)
    assert read_frozen(frozen(ROUTINE).text()).document.routine.budget == {"USD": Decimal("0.3")}


@pytest.mark.parametrize(("before", "after"), [(ORDINARY, ROUTINE), (ROUTINE, ORDINARY)])
def test_ops_add_and_remove_it(before, after):
    [op] = ops_between(fold_document(before), after)
    assert fold([LoggedOp(99, 1, "x", op)], fold_document(before)).document == after


def test_the_editor_writes_it_back():
    assert read_document(as_yaml(ROUTINE)).document() == ROUTINE


def test_a_changed_limit_is_a_difference():
    raised = parse_document(plan("start>a") | {"routine": TERMS | {"runs_per_day": 60}})
    assert [change.path for change in diff(frozen(ROUTINE), frozen(raised)).plan] == [("routine", "runs_per_day")]
    assert [change.kind for change in diff(frozen(ORDINARY), frozen(ROUTINE)).plan] == ["new"]


@pytest.mark.parametrize(
    ("terms", "place"),
    [
        ({"days": 7}, []),
        ({}, []),
        (TERMS | {"days": 0}, ["days"]),
        (TERMS | {"runs_per_day": True}, ["runs_per_day"]),
        (TERMS | {"amount_per_day": {"USD": -1}}, ["amount_per_day"]),
        (TERMS | {"amount_per_day": 500}, ["amount_per_day"]),
        (TERMS | {"callers": "support"}, ["callers"]),
        (TERMS | {"amount_per_week": {}}, ["amount_per_week"]),
    ],
)
def test_wrong_limits_are_refused_with_their_place(terms, place):
    with refused("invalid_document") as refusal:
        parse_document({"routine": terms})
    assert refusal.value.details["path"] == ["routine", *place]
    with refused("invalid_document") as refusal:
        parse_ops([{"op": "set_plan", "field": "routine", "value": terms}])
    assert refusal.value.details["path"] == ["ops", 0, "value", *place]
