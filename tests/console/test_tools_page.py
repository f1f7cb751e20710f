"""The Tools page says what each argument may be, however its schema is put together."""

import pytest

from plangate.catalog import registry
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from plangate.review.core.prose.parameters import parameters_of
from plangate.review.core.prose.phrases import to_text
from tests.console.pages import addresses, words
from tests.support.documents import call, plan
from tests.support.plans import drafted


def test_it_shows_fields_choices_descriptions_and_defaults_in_place_of_references(cast, visitor):
    with registry.using(registry.Catalog(LocalTools(["tests.runs.typed_tools"], home()), CatalogSettings.from_file())):
        page = words(visitor(cast.author).get("/tools/"))

    assert "$ref" not in page
    assert "options an object, or null (default: null) table any text" in page
    assert "dry_run true or false (default: false)" in page
    assert 'medium "disk" or "tape" (default: "disk") Where it is <kept>.' in page
    assert "after an object like the one around it, or null" in page
    assert "(default: worked out by the tool)" in page


def test_it_and_the_api_give_each_tools_sentence_amount_and_gate(cast, visitor):
    with registry.using(registry.Catalog(LocalTools(["tests.runs.counted_tools"], home()), CatalogSettings())):
        page, (pay, peek) = (
            words(visitor(cast.author).get("/tools/")),
            visitor(cast.author).get("/api/tools").json()["items"],
        )

    assert "A call reads Pay ${cents / 100:,.2f} It counts cents / 100 * count in USD" in page
    assert page.count("Ungated") == 1
    assert (pay["gated"], pay["amount"], pay["unit"]) == (True, "cents / 100 * count", "USD")
    assert (peek["gated"], "amount" in peek) == (False, False)


def test_a_tools_link_finds_the_plans_of_that_tool_and_not_of_one_with_a_longer_name(cast, visitor):
    drafted(cast, plan("start>a", title="Only sends", a=call("test.send")))
    drafted(cast, plan("start>a", title="Sends once", a=call("test.send"))).tool_uses.update(tool="test.send_once")
    admin = visitor(cast.admin)
    (link,) = (each for each in addresses(admin.get("/tools/")) if "test.send" in each)

    found = words(admin.get(link))

    assert ("Only sends" in found, "Sends once" in found) == (True, False)


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"$ref": "#/properties/other"}, "a whole number of at least 1, with no upper limit"),
        ({"allOf": [{"$ref": "#/properties/other"}, {"maximum": 5}]}, "a whole number from 1 to 5"),
        ({"$ref": "#/properties/x"}, "anything"),
        ({"type": "array", "items": {"enum": [1, 2]}, "maxItems": 3}, "a list of at most 3 (each: `1` or `2`)"),
        ({"type": "array", "items": {"$ref": "#/properties/x"}}, "a list (each: a list like the one around it)"),
        ({"type": "string", "anyOf": [{"format": "time"}, {"pattern": "1"}]}, "any text in the format `time`"),
        (
            {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
            "a whole number of more than 0, with no upper limit",
        ),
    ],
)
def test_an_argument_in_words(schema, said):
    (group,) = parameters_of({"properties": {"x": schema, "other": {"type": "integer", "minimum": 1}}})
    assert to_text(group.parameters[0].words) == said


def test_references_that_multiply_are_cut_short():
    twice = {f"d{n}": {"properties": {name: {"$ref": f"#/$defs/d{n + 1}"} for name in "abcd"}} for n in range(40)}
    assert "not shown here" in repr(parameters_of({"$ref": "#/$defs/d0", "$defs": twice}))
