"""A plan's total is as low as can be derived, and never below what a run does."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.catalog import registry
from plangate.catalog.core.facts import Facts, ToolFacts
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from plangate.common.schemas import Schema
from plangate.plans.core.amounts import UNBOUNDED, amount_of, decimal_text
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import parse_document
from plangate.plans.core.preview import Preview, ShownCall
from plangate.plans.core.totals import plan_totals, preview_totals
from tests.runs import counted_tools
from tests.support.documents import branch, call, expr, look, plan

OPEN = expr("a.value")
LINES = {"type": "array", "maxItems": 4, "items": {"type": "object", "required": ["price"]}}


def between(low, high, kind="integer"):
    return {"type": kind, "minimum": low, "maximum": high}


def analysed(document, amount="x / 100", schema=None):
    pay = ToolFacts("pay", schema or {}, "write", False, "1", "nowhere", amount=amount, unit="USD")
    return Analysis(
        parse_document(document), Facts({"pay": pay, "test.look": ToolFacts("test.look", {}, "read", True, "1", "")})
    )


def total(document, given=None, **tool):
    return decimal_text(plan_totals(analysed(document, **tool), given).by_unit.get("USD", Decimal(0)))


def pay(x=OPEN, guard=None, **fields):
    return call("pay", {"x": x}, **({} if guard is None else {"guards": {"x": guard}}), **fields)


def each(items, most=50):
    return {"for_each": {"items": items, "max_items": most}}


@pytest.mark.parametrize(
    ("guard", "own", "expected"),
    [
        (between(1, 500), {}, "5"),
        (between(-900, 500), {}, "9"),
        ({"minimum": 1, "exclusiveMaximum": 500}, {}, "5"),
        ({"enum": [10, -30, 20]}, {}, "0.3"),
        ({"anyOf": [between(1, 5), {"const": 70}]}, {}, "0.7"),
        ({"$ref": "#/$defs/small", "$defs": {"small": between(1, 5)}}, {}, "0.05"),
        ({"maximum": 500}, {"minimum": 0}, "5"),
        (between(1, 500), {"maximum": 200}, "2"),
        (True, between(0, 200), "2"),
        ({"maximum": 500}, {}, None),
        ({"minimum": 1}, {}, None),
        (True, {"minimum": 0, "maximum": 200}, None),
        ({"type": ["integer", "null"], "minimum": 1, "maximum": 5}, {}, None),
        ({"not": {"minimum": 5}}, {}, None),
    ],
)
def test_a_bound_needs_both_ends_from_the_guard_or_the_tool(guard, own, expected):
    assert total(plan("start>a>b", b=pay(guard=guard)), schema={"properties": {"x": own}}) == expected


@pytest.mark.parametrize(
    ("amount", "guard", "expected"),
    [
        ("x * count", between(0, 5), "15"),
        ("x if count > 1 else x * 100", between(0, 5), "5"),
        ("x if x > 1 else 9", between(0, 5), "9"),
        ("min(x, 2)", between(0, 5), "2"),
        ("round(x * 1.19, 2)", between(0, 10.5, "number"), "12.5"),
        ("x", {"enum": ["19.99", "5"]}, "19.99"),
        ("len(x)", {"type": "array", "maxItems": 7}, "7"),
        ("default(x.tip, 1)", {"type": "object", "properties": {"tip": between(0, 4)}}, "4"),
        ("sum(l.price for l in x)", LINES | {"items": LINES["items"] | {"properties": {"price": between(0, 9)}}}, "36"),
        ("sum(l.price for l in x)", LINES, None),
        ("x.tip", {"type": "object", "properties": {"tip": between(0, 4)}}, None),
        ("x", {"type": "string", "maxLength": 2}, None),
        ("1 / x", between(0, 5), None),
    ],
)
def test_the_bound_follows_the_tools_expression(amount, guard, expected):
    schema = {"properties": {"count": {"default": 3}}}
    assert total(plan("start>a>b", b=pay(guard=guard)), amount=amount, schema=schema) == expected


def test_items_and_routes_multiply():
    assert total(plan("start>b", b=pay(expr("item"), **each([10, 20, -30])))) == "0.6"
    assert total(plan("start>b", b=pay(10, **each([1, 2, 3])))) == "0.3"
    assert total(plan("start>b", b=pay(expr("item"), **each([])))) == "0"
    assert total(plan("start>a>b", b=pay(expr("item"), between(0, 100), **each(OPEN)))) == "50"
    assert total(plan("start>a>b start>c>b", b=pay(100))) == "2"
    assert total(plan("start>a>b a:error>b", b=pay(100))) == "1"
    assert total(plan("start>b", b=pay(100, poll={"until": "true", "every": 10, "max_seconds": 30}))) == "4"


def test_an_input_bounds_what_it_is_passed_to_and_decides_it_once_given():
    fields = {"cents": between(1, 900), "rest": {"type": "array", "maxItems": 3, "items": between(0, 10)}}
    document = plan(
        "start>big:match>b big:no_match>c",
        fields=fields,
        big=branch("start.cents > 100"),
        b=pay(expr("start.cents"), True),
        c=pay(expr("item"), True, **each(expr("start.rest"))),
    )
    inputs = (None, {"cents": 101}, {"cents": 5}, {"cents": 5, "rest": [1, 2]})
    assert [total(document, each) for each in inputs] == ["9.3", "1.01", "0.3", "0.03"]


def test_a_tool_without_an_amount_has_no_unit_and_no_bound():
    totals = plan_totals(analysed(plan("start>a>b", b=pay(100))))
    assert (totals.by_unit, totals.by_node) == ({"USD": 1}, {"a": UNBOUNDED, "b": 1})


def test_a_preview_replaces_bounds_with_what_it_shows():
    guarded = pay(expr("item"), between(0, 500), **each(OPEN, 10))
    analysis = analysed(plan("start>a>b a>c a>d", b=guarded, c=guarded, d=guarded))
    shown = [ShownCall("b", index, "pay", {"x": 10}, times=2) for index in range(3)]
    unknown = ShownCall("c", None, "pay", {}, later={"x": ()}, list_later=("gated",))
    assert preview_totals(analysis, Preview(calls=shown)).by_unit == {"USD": Decimal("0.6")}
    assert preview_totals(analysis, Preview(calls=[*shown, unknown])).by_unit == {"USD": Decimal("50.6")}


NUMBERS = st.integers(-9, 9) | st.sampled_from([0.1, -2.5, 7.75])
LEAVES = ["x", "y", "z", "2", "0.3", "len(xs)", "sum(e * x for e in xs)", "max(xs)", "default(o.k, 3)", "o.k"]
FORMS = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} // {})", "(-{})", "abs({})", "int({})", "float({})"]
FORMS += ["round({})", "round({}, 1)", "min({}, {})", "max({}, {})", "({} if x < y else {})"]
AMOUNTS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=5,
)


@st.composite
def schema_and_value(draw):
    low, value, high = sorted(draw(st.tuples(NUMBERS, NUMBERS, NUMBERS)))
    tight = between(low, high, "number")
    schema = draw(st.sampled_from([tight, tight, {"enum": [low, value, high]}, {"anyOf": [{"const": 1}, tight]}]))
    return schema, draw(st.sampled_from([low, value, high]))


@settings(max_examples=200)
@given(AMOUNTS, st.lists(schema_and_value(), min_size=5, max_size=5), st.integers(0, 3), st.booleans(), NUMBERS)
def test_no_amount_passes_its_bound(amount, drawn, length, has_key, default):
    (x, y, z, element, key), values = zip(*drawn, strict=True)
    args = {"x": values[0], "y": values[1], "xs": [values[3]] * length, "o": {"k": values[4]} if has_key else {}}
    guards = {
        "x": x,
        "xs": {"type": "array", "items": element, "minItems": length // 2, "maxItems": length},
        "o": {"type": "object", "properties": {"k": key}},
    }
    schema = {"properties": {"y": y, "z": z | {"default": values[2]}, "o": {"properties": {"k": {"default": default}}}}}
    assert not Schema({"properties": guards}).problem(args)
    analysis = analysed(plan("start>a>b", b=call("pay", dict.fromkeys(args, OPEN), guards=guards)), amount, schema)
    assert amount_of(analysis.facts.tools["pay"], args) <= plan_totals(analysis).by_unit["USD"]


def test_no_run_passes_its_total(runner, monkeypatch):
    cents = st.integers(-20, 20)
    guards = {"guards": {"cents": between(-40, 40)}}
    payments = st.one_of(
        cents.map(lambda constant: call("t.pay", {"cents": constant})),
        st.just(call("t.pay", {"cents": expr("start.cents"), "count": 3}, guards={"cents": True})),
        st.just(call("t.pay", {"cents": expr("start.cents * 2")}, **guards)),
        st.just(call("t.pay", {"cents": expr("item")}, **guards, **each(OPEN, 3))),
        st.lists(cents, max_size=3).map(lambda items: call("t.pay", {"cents": expr("item")}, **each(items))),
    )
    paths = ["a>fork:match>b fork:no_match>c>d b>d", "a>fork:match>b>d a>c>d", "a>b>c b:error>c>d a>fork:no_match>d"]

    @settings(max_examples=15)
    @given(st.sampled_from(paths), payments, payments, payments, st.lists(cents, max_size=3), cents)
    def holds(path, b, c, d, data, given_cents):
        monkeypatch.setattr(counted_tools, "paid", [])
        nodes = {"a": look(data), "fork": branch("start.cents > 0"), "b": b, "c": c, "d": d}
        document = plan(f"start>a {path}", fields={"cents": between(-20, 20)}, **nodes)
        analysis = Analysis(parse_document(document), registry.catalog().facts())
        runner.start(document, cents=given_cents).until(lambda history: history.outcome != "running")
        charged, bound = (plan_totals(analysis, each).by_unit["USD"] for each in ({"cents": given_cents}, None))
        assert Decimal(sum(counted_tools.paid)) / 100 <= charged <= bound < UNBOUNDED

    python = LocalTools(["tests.support.tools", counted_tools.__name__], home())
    with registry.using(registry.Catalog(python, CatalogSettings())):
        holds()
