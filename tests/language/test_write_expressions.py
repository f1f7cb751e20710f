import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.common.jsontext import ensure_json, same
from plangate.plans.core.expressions import Expression, ExpressionFailed, InvalidExpression
from plangate.plans.core.expressions.functions import FUNCTIONS
from plangate.plans.core.expressions.syntax import look_alike_name
from tests.language.helpers import JSON, Scope, evaluate, issues
from tests.support.documents import expr, plan, transform

ORDER = {"id": 7, "paid": True, "note": None, "lines": [{"sku": "b", "cents": 250}, {"sku": "a", "cents": 100}]}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("order.lines[-1]['cents'] * 3 // 2 - 1", 149),
        ("10 - 2 - 3", 5),
        ("2 ** 64 + 1", 18446744073709551617),
        ("7 / 2", 3.5),
        (
            "[1 == 1.0, true == 1, [true] == [1], {'a': 0} == {'a': false}, null == null]",
            [True, False, False, False, True],
        ),
        ("[1 in [true], true in [1], 1 in [1.0], [1] in [[true]], 'id' in order]", [False, False, True, False, True]),
        ("1 < order.id <= 7", True),
        ("false and 1 / 0 > 1", False),
        ("'yes' if order.paid else 1 / 0", "yes"),
        ("[l.sku for l in order.lines if l.cents > 100]", ["b"]),
        ("[x * y for x in [1, 2] for y in [x, 10]]", [1, 10, 4, 20]),
        ("[[[order for order in [x]], x] for x in [1]] + [order.id]", [[[1], 1], 7]),
        ("[[x for x in x] + x for x in [[1], [2]]]", [[1, 1], [2, 2]]),
        ("sum(l.cents for l in order.lines)", 350),
        ("f'{order.id:03} {order.paid} {order.note} {1234.5:,.2f}'", "007 true null 1,234.50"),
        ("str({'b': 1, 'a': 'é'})", '{"a":"é","b":1}'),
        ("[keys({'b': 1, 'a': 2}), values({'b': 1, 'a': 2})]", [["a", "b"], [2, 1]]),
        ("sorted(order.lines, 'sku')[0].cents", 100),
        ("[min(3, 1), max([1, 2.5]), abs(-2), round(2.567, 1), round(2.5)]", [1, 2.5, 2, 2.6, 2]),
        ("[int(' -12 '), int(2.9), float('1e3'), float(2)]", [-12, 2, 1000.0, 2.0]),
        ("join(split(upper(replace(' a,b ', ',', ' '))), '-')", "A-B"),
        ("'kettle'[1:3] + 'ab'[::-1]", "etba"),
        ("[default(gone.x, 1), default(order.x.y, 2), default(order.lines[5], 3)]", [1, 2, 3]),
        ("[default(order.note, 1), default(order.note.x, 2)]", [None, 2]),
        ("read_json({'content': '[9007199254740993]'})", [9007199254740993]),
        ("+".join(["1"] * 1500), 1500),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_expression_gives(text, value):
    assert same(evaluate(text, order=ORDER), value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("order.total", "no key `total`; the object has `id`, `paid`"),
        ("gone", "`gone` did not run"),
        ("order.__class__", "no key `__class__`"),
        ("true + 1", "can't combine a boolean and an integer"),
        ("'1' < 2", "can't compare"),
        ("'%s' % 1", "can't combine"),
        ("order.id and true", "needs a boolean"),
        ("1 if order.lines else 2", "needs a boolean"),
        ("order.lines[true]", "can't be indexed"),
        ("[k for k in order]", "needs a list"),
        ("{1: 2}", "key needs a string"),
        ("default(1 / 0, 1)", "division by zero"),
        ("default(order.id.x, 1)", "an integer has no key"),
        ("1e308 * 10", "too large"),
        ("10 ** 400 / 1", "too large"),
        ("float('1e999')", "too large"),
        ("float('nan')", "not a number"),
        ("int('1_0')", "not an integer"),
        ("(-8) ** 0.5", "no fractional power"),
        ("sorted([1, 'a'])", "put in order"),
        ("min([])", "at least one"),
        ("f'{order.id:s}'", "does not fit"),
        ("read_text({'content': '\\xff'})", "not UTF-8"),
        ("read_text({})", "no such artifact"),
        ("parse_json('NaN')", "not usable JSON"),
        ("parse_json('\"\\\\ud800\"')", "not usable JSON"),
    ],
)
def test_nothing_is_coerced(text, reason):
    with pytest.raises(ExpressionFailed, match=reason):
        evaluate(text, order=ORDER)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("order.from", '["from"]'),
        ("name.lower()", "lower(x"),
        ("lenght(x)", "Did you mean `len`"),
        ("x is null", "=="),
        ("x in ('a', 'b')", "Write a list"),
        ("{order.id}", "no braces"),
        ("sorted(x, key=1)", "in order"),
        ("len(1, 2)", "1 argument"),
        ("lambda: 1", "comprehension"),
        ("(x := 1)", "transform"),
        ("{**x}", "write out"),
        ("[a for a, b in x]", "for x in"),
        ("f'{x!r}'", "{value}"),
        ("f'{1:999999999}'", "widths"),
        ("f'{1:{x}}'", "fixed"),
        ("f'{55296:c}'", "fixed"),
        ("'\\ud800'", "Use text"),
        ("b'x'", "Use text"),
        ("1e999", "smaller"),
        ("0x" + "f" * 3900, "smaller"),
        ("1 +\n2", "parentheses"),
        ("", "syntax"),
        ("1\0", "syntax"),
        ("-" * 3999 + "1", "transform"),
        ("x" + ".a" * 1999, "transform"),
        ("1" + " " * 4000, "transform"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_leaving_the_subset_gets_advice(text, advice):
    with pytest.raises(InvalidExpression) as raised:
        Expression(text)
    assert advice in raised.value.fix


@pytest.mark.parametrize(
    "text",
    [
        "9 ** 9 ** 9",
        "10 ** 3999 * 10",
        "round(1, -10 ** 9)",
        "'a' * 10 ** 12",
        "[0] * 10 ** 9",
        "[['a' * 1000] * 1000] * 1000",
        "str([['a' * 1000] * 1000] * 1000)",
        "replace('a' * 10 ** 5, 'a', 'b' * 10 ** 5)",
        "join(['a' * 10 ** 5] * 10 ** 5)",
        "[[x for x in many] for y in many]",
        "[x for x in many if -5 in many]",
        "[10 ** 3000 // 7 ** 1000 > 0 for x in many]",
        "parse_json('[' * 10 ** 5)",
        "parse_json('9' * 4100)",
        "[" * 65 + "]" * 65,
    ],
    ids=lambda text: text[:40],
)
def test_a_blow_up_fails(text):
    with pytest.raises(ExpressionFailed):
        evaluate(text, many=list(range(100_000)))


def test_ordinary_work_on_large_values_succeeds():
    rows = [{"id": number, "cents": number % 7, "name": f"row {number}"} for number in range(100_000)]
    assert evaluate("sum([r.cents * 2 for r in rows if r.id >= 0])", rows=rows) == 2 * sum(r["cents"] for r in rows)
    assert evaluate("[{'n': upper(r.name)} for r in sorted(rows, 'id')]", rows=rows)[-1] == {"n": "ROW 99999"}
    text = "A line of text, é.\n" * 550_000
    assert evaluate("len(split(lower(text), '\\n'))", text=text) == 550_001


def test_references_are_the_free_names():
    expression = Expression("[len(x) + a.n for x in x if default(b['k'], c)] + [true]")
    assert expression.paths == {("x", None), ("a", "n"), ("b", "k"), ("c", None)}
    assert (expression.references, expression.required) == ({"x", "a", "b", "c"}, {"x", "a", "c"})


@pytest.mark.parametrize("error", [KeyError("lost"), OverflowError(), ValueError()])
def test_the_scopes_own_errors_pass_through(error):
    class Broken(Scope):
        def read_artifact(self, handle, max_bytes):
            raise error

    with pytest.raises(type(error)) as raised:
        Expression("default(1 + int(read_json(a)), 0)").evaluate(Broken(a={}))
    assert raised.value is error


def _compound(inner):
    forms = [f"({{}} {symbol} {{}})" for symbol in ["+", "-", "*", "/", "//", "%", "**", "==", "<", "in", "and"]]
    forms += [form for name in [*FUNCTIONS, "default"] for form in (f"{name}({{}})", f"{name}({{}}, {{}})")]
    forms += ["replace({}, {}, {})", "({})[{}]", "({})[{}:{}]", "[{}, {}]", "{{{}: {}}}", "(-{})", "({} if {} else {})"]
    forms += ["[{} for a in {}]", 'f"{{ {} }}"', 'f"{{ {}:>9,.2f}}"', 'f"{{ {}:x}}"']
    return st.builds(str.format, st.sampled_from(forms), inner, inner, inner)


ATOMS = ["a", "b", "gone", "0", "1", "-3", "2.5", "1e308", "(10**3999)", "(10**30)", "''", "'7'", "true", "null", "[]"]
EXPRESSIONS = st.recursive(st.sampled_from([*ATOMS, "[2, 1]", "['x']"]), _compound, max_leaves=8)


@settings(max_examples=400)
@given(EXPRESSIONS | st.text(), JSON, JSON)
def test_any_expression_gives_json_or_a_clear_error(text, a, b):
    before = copy.deepcopy([a, b])
    try:
        outcome = evaluate(text, a=a, b=b)
    except (InvalidExpression, ExpressionFailed) as error:
        outcome = str(error)
    ensure_json(outcome, "not_json")
    assert same([a, b], before)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("order.\uff49d", "id"),
        ("order.id + order.\uff49d", "id"),
        ("paid.\uff49d", "id"),
        ("f'{x} {\uff58}'", "x"),
        ("[x for \uff58 in y]", "x"),
        ("[row.id, row['\uff49d'], f'{größe:\uff0a>5} \uff49d']  # \uff49d", None),
    ],
    ids=ascii,
)
def test_look_alike_letters_are_found_in_names_and_not_in_texts(text, name):
    assert look_alike_name(text) == name


def test_a_look_alike_that_an_earlier_release_froze_blocks_a_freeze_and_still_runs():
    text = "order.id + order.\uff49d"
    [issue] = issues(plan("start>order>sum", order=transform({"id": 7}), sum=transform(expr(text))))
    assert (issue.code, issue.severity, issue.node) == ("invalid_expression", "blocking", "sum")
    assert "`id` is written with look-alike letters" in issue.message
    assert evaluate(text, order=ORDER) == 14
