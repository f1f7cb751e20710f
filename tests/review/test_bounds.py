import pytest
from hypothesis import given
from hypothesis import strategies as st

from plangate.common.schemas import Schema
from plangate.common.subschemas import Subschemas
from plangate.plans.core.authored_schemas import DIALECT
from plangate.review.core.prose.bounds import describe_guard, describe_schema
from plangate.review.core.prose.narrowing import narrowed_by_tool
from plangate.review.core.prose.phrases import to_text

SMALL = {"type": "integer", "minimum": 1, "maximum": 5}
CLOSED = {"type": "object", "properties": {"n": SMALL}, "required": ["n"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "words", "strength"),
    [
        (True, "anything", "none"),
        ({"description": "at most 5"}, "anything", "none"),
        ({"anyOf": [SMALL, {}]}, "a whole number from 1 to 5, or anything", "none"),
        ({"type": "integer", "minimum": 1, "maximum": 5000}, "a whole number from 1 to 5,000", "tight"),
        ({**SMALL, "maximum": 9007199254740993}, "a whole number from 1 to 9,007,199,254,740,993", "tight"),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}, "a number of more than 0 and at most 0.5", "tight"),
        ({"type": "integer", "maximum": 5}, "a whole number of at most 5, with no lower limit", "weak"),
        ({"enum": ["a", 1, None]}, '`"a"`, `1` or `null`', "tight"),
        ({"type": "string"}, "any text", "weak"),
        ({"type": "string", "maxLength": 80}, "any text of up to 80 characters", "weak"),
        ({"type": "string", "format": "email"}, "any email address", "weak"),
        (
            {"type": "array", "items": SMALL, "maxItems": 3},
            "a list of up to 3 items (each: a whole number from 1 to 5)",
            "tight",
        ),
        (CLOSED, "an object with `n` (a whole number from 1 to 5) and nothing else", "tight"),
        ({**SMALL, "multipleOf": 2}, "a multiple of 2 from 1 to 5", "tight"),
        ({"type": "integer", "multipleOf": 0.5}, "any whole multiple of 0.5, however large", "weak"),
        (
            {**SMALL, "not": {"const": 2}},
            'a whole number from 1 to 5, with a further rule that may exclude nothing: `{"not": {"const": 2}}`',
            "tight",
        ),
        ({**SMALL, "maximum": 1e22, "x-maximum": 5}, "a whole number from 1 to 10" + ",000" * 7, "tight"),
        ({"type": "number", "minimum": 1e-7, "maximum": 5.0}, "a number from 0.0000001 to 5", "tight"),
        ({"x-limit": "at most 5", "contentMediaType": "text/plain"}, "anything", "none"),
        ({"$defs": {"unused": SMALL}, "$schema": DIALECT}, "anything", "none"),
    ],
)
def test_a_schema_in_plain_words(schema, words, strength):
    assert (to_text(describe_schema(schema).words), describe_schema(schema).strength) == (words, strength)


@pytest.mark.parametrize(
    ("schema", "slips_through", "admission"),
    [
        ({"minimum": 1, "maximum": 5}, "a million", "any type"),
        ({**SMALL, "type": ["integer", "string"]}, "a million", "or any text"),
        ({"type": "string", "maximum": 5}, "a million", "any text"),
        ({"type": "integer", "maxLength": 2}, 10**6, "however large"),
        ({"type": "string", "pattern": "@example.com"}, "x@example.com.evil.test", "contains a match"),
        ({"type": "array", "prefixItems": [True], "items": SMALL, "maxItems": 2}, [10**6], "after the first"),
        ({**CLOSED, "patternProperties": {"": True}}, {"n": 1, "cents": 10**6}, "perhaps other fields"),
        ({"type": "object", "properties": {"n": SMALL}}, {"cents": 10**6}, "perhaps other fields"),
        ({"not": False}, 10**6, "perhaps anything"),
        ({"type": "integer", "then": {"maximum": 5}}, 10**6, "may exclude nothing"),
    ],
)
def test_a_schema_that_only_looks_tight_is_not_called_firm(schema, slips_through, admission):
    assert Schema(schema).problem(slips_through) is None
    assert admission in to_text(describe_schema(schema).words)
    assert describe_schema(schema).strength == "weak"


def tool_that_takes(schema):
    return Subschemas.root({"properties": {"n": schema}, "$defs": {"size": {"enum": ["S", "M", "XXL"]}}})


@pytest.mark.parametrize(
    ("guard", "accepted", "words", "strength"),
    [
        (True, SMALL, "a whole number from 1 to 5", "tight"),
        (True, {"type": "string"}, "any text", "none"),
        ({"type": "number", "maximum": 3}, SMALL, "a whole number from 1 to 3", "tight"),
        ({**SMALL, "maximum": 10**6}, {"anyOf": [SMALL, {"type": "null"}]}, "a whole number from 1 to 5", "tight"),
        ({"type": "string", "maxLength": 1}, {"$ref": "#/$defs/size"}, '`"S"` or `"M"`', "tight"),
    ],
)
def test_a_bound_is_narrowed_by_the_tools_own_schema(guard, accepted, words, strength):
    bound = describe_guard(guard, "n", tool_that_takes(accepted))

    assert (to_text(bound.words), bound.strength) == (words, strength)


LIMITS = dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxLength"], st.integers(0, 3))
TYPES = st.lists(st.sampled_from(["integer", "number", "string", "null"]), min_size=1, unique=True)
SCHEMAS = st.recursive(
    st.just(True) | st.just({"enum": [1, "a"]}) | st.fixed_dictionaries({"type": TYPES}, optional=LIMITS),
    lambda inner: (
        st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)})
        | st.fixed_dictionaries({"type": st.just("array"), "items": inner})
    ),
    max_leaves=3,
)


@given(SCHEMAS, SCHEMAS)
def test_narrowing_excludes_nothing_that_both_allow(guard, accepted):
    both, narrowed = Schema({"allOf": [guard, accepted]}), narrowed_by_tool(guard, "n", tool_that_takes(accepted))

    for value in (-1, 0, 0.5, 1, 2, 2.5, 3, 4, "", "a", "abcd", None, [], [1], ["a"]):
        assert both.problem(value) or not Schema(narrowed).problem(value)
