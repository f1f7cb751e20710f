import pytest

from plangate.common.errors import Refusal
from plangate.plans.core.expressions import ExpressionFailed
from plangate.plans.core.nodes import NODE
from plangate.plans.core.values import InvalidValue, Value, ensure_expressions_fit, reads
from tests.language.helpers import Scope
from tests.support.documents import branch, expr, look


def test_expressions_and_literals_stand_at_any_depth():
    value = Value({"a": [1, {"b": expr("x + 1")}], "c": {"$literal": {"d": expr("y")}}})
    assert (value.references, value.is_constant) == ({"x"}, False)
    assert value.evaluate(Scope(x=1)) == {"a": [1, {"b": 2}], "c": {"d": {"$expr": "y"}}}


def test_a_result_is_never_evaluated_again():
    assert Value(expr("x")).evaluate(Scope(x=expr("1 + 1"))) == {"$expr": "1 + 1"}


def test_every_fault_has_its_place():
    with pytest.raises(InvalidValue) as raised:
        Value({"a": [expr("1 +"), expr(5)], "b": {"$expr": "1", "other": 2}})
    assert [place for place, _ in raised.value.faults] == [("a", 0), ("a", 1), ("b",)]


@pytest.mark.parametrize("template", [expr("[x, x]"), [expr("x"), expr("x")], [expr("x")]])
def test_a_value_cannot_grow_without_end_from_node_to_node(template):
    def feed_it_to_itself(value, result=1):
        for _ in range(65):
            result = value.evaluate(Scope(x=result))

    with pytest.raises(ExpressionFailed, match=r"its result is|too much work"):
        feed_it_to_itself(Value(template))


@pytest.mark.parametrize(
    ("node", "names"),
    [
        (branch("a.x > b"), {"a", "b"}),
        (look(expr("item")), {"item"}),
        (look(expr("item + a"), for_each={"items": expr("b"), "max_items": 1}), {"a", "b"}),
        (look(expr("item"), for_each={"items": expr("item"), "max_items": 1}), {"item"}),
    ],
)
def test_what_a_node_reads(node, names):
    typed = NODE.validate_python(node)
    assert reads(typed, {place: Value(template) for place, template in typed.templates().items()}) == names


@pytest.mark.parametrize("node", [branch, lambda text: look([expr(text)])])
def test_an_overlong_expression_is_too_large(node):
    ensure_expressions_fit([node("1" * 4000), {"$literal": node("1" * 4001)}])
    with pytest.raises(Refusal) as raised:
        ensure_expressions_fit(node("1" * 4001))
    assert (raised.value.code, raised.value.details["limit"]) == ("too_large", "expression")
