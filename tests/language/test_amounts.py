"""One call's sentence and amount."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from plangate.catalog.core.facts import MADE_BY_THE_TOOL, ToolFacts
from plangate.plans.core.amounts import UNBOUNDED, add_up, amount_of, amount_words, decimal_text, sentence_of

LINE = {"type": "object", "properties": {"price": {"type": "number"}, "count": {"type": "integer", "default": 1}}}
SCHEMA = {
    "properties": {
        "fee": {"default": 0.3},
        "made": {MADE_BY_THE_TOOL: True},
        "lines": {"items": {"$ref": "#/$defs/l"}},
    },
    "$defs": {"l": LINE},
}
PAY = ToolFacts("pay", SCHEMA, "write", False, "1", "nowhere", unit="USD")


@pytest.mark.parametrize(
    ("amount", "args", "expected"),
    [
        ("x / 100", {"x": 111020}, "1110.2"),
        ("x / 100", {"x": 10**30 + 1}, "10000000000000000000000000000.01"),
        ("x / 100", {"x": -5}, "0.05"),
        ("x + 0.2", {"x": 0.1}, "0.3"),
        ("x * 3", {"x": 1.1}, "3.3"),
        ("x * 10 ** -2", {"x": 7}, "0.07"),
        ("x // 2 + x % 2", {"x": -3.5}, "1.5"),
        ("round(x, 2)", {"x": 2.675}, "2.68"),
        ("x", {"x": "19.99"}, "19.99"),
        ("float(x) * 3", {"x": "0.1234567890123456789"}, "0.3703703670370370367"),
        ("parse_json(x).a * 3", {"x": '{"a": 0.1}'}, "0.3"),
        ("1 if x + 0.2 == 0.3 else 2", {"x": 0.1}, "1"),
        ("x + fee", {"x": 0.6}, "0.9"),
        ("default(x, 4)", {}, "4"),
        ("sum(l.price * l.count for l in lines)", {"lines": [{"price": 0.1}, {"price": 0.1, "count": 2}]}, "0.3"),
    ],
)
def test_an_amount_is_exact_and_has_no_sign(amount, args, expected):
    assert decimal_text(amount_of(replace(PAY, amount=amount), args)) == expected


@pytest.mark.parametrize(
    ("amount", "x"),
    [
        *[("x", x) for x in (None, True, "lots", "NaN", [1], {})],
        ("1 / x", 0),
        ("x / x", 0),
        ("1.5 ** x", 10**9),
        ("x ** 0.5", -1),
        ("y", 1),
        ("default(made, 0)", 1),
        ("x +", 1),
    ],
)
def test_an_amount_that_cannot_be_worked_out_is_unbounded(amount, x):
    assert amount_of(replace(PAY, amount=amount), {"x": x}) == UNBOUNDED


def test_no_default_stands_in_for_an_argument_that_is_known_only_later():
    tool = replace(PAY, amount="default(fee, 0)", says="Pay {default(fee, 0)}")
    assert (amount_of(tool, {}, {"fee"}), sentence_of(tool, {}, {"fee"})) == (UNBOUNDED, None)
    assert (amount_of(tool, {}, {"$expr"}), sentence_of(tool, {}, {"$expr"})) == (UNBOUNDED, None)
    assert (amount_of(tool, {}, {"x"}), sentence_of(tool, {}, {"x"})) == (Decimal("0.3"), "Pay 0.3")


def test_a_tool_without_these_facts_gives_neither():
    assert (amount_of(PAY, {}), sentence_of(PAY, {})) == (None, None)


@pytest.mark.parametrize(
    ("says", "x", "expected"),
    [
        ("Refund ${x / 100:,.2f}", 111020, "Refund $1,110.20"),
        ('Mail "{x}"', "{fee}", 'Mail "{fee}"'),
        ("Don't use {{x}} in C:\\new\\", 1, "Don't use {x} in C:\\new\\"),
        ("{'Lock' if x != 1 else \"Open\"} it", 2, "Lock it"),
        ("{x + 0.2} of {[x]}", 0.1, "0.3 of [0.1]"),
        ("Order {x}", 1024.0, "Order 1024"),
        ("{x:.2f}", None, None),
        ("{x.name}", {}, None),
    ],
)
def test_a_sentence(says, x, expected):
    assert sentence_of(replace(PAY, says=says), {"x": x}) == expected


def test_a_long_sentence_keeps_both_ends():
    sentence = sentence_of(replace(PAY, says="Send {x} to all"), {"x": "a" * 10_000})
    assert (sentence[:6], sentence[-8:], len(sentence)) == ("Send a", "a to all", 603)


def test_a_sum_loses_no_digit():
    assert decimal_text(add_up([Decimal(10**40), Decimal("0.01")])) == f"{10**40}.01"
    assert decimal_text(add_up([Decimal(1), UNBOUNDED])) is None


@pytest.mark.parametrize(
    ("amount", "unit", "words"),
    [
        ("1110.2", "USD", "$1,110.20"),
        ("5E+2", "EUR", "€500.00"),
        ("0.004", "USD", "$0.004"),
        ("0.33333333333333333333", "USD", "$0.333334"),
        ("12.5", "CHF", "12.50 CHF"),
        ("1200", "JPY", "1,200 JPY"),
        ("3.0", "seats", "3 seats"),
        ("1.0", "seats", "1 seat"),
        ("1", "log entries", "1 log entry"),
        ("1", "ms", "1 ms"),
        ("Infinity", "USD", "any amount of USD"),
    ],
)
def test_an_amount_in_words(amount, unit, words):
    assert amount_words(Decimal(amount), unit) == words
