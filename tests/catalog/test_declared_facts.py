"""`gated`, `says`, `amount` and `unit`: how they are declared, what is refused, and what voids an approval."""

import json

import pytest

from plangate.catalog import registry
from plangate.common.errors import Refusal
from plangate.plans.startup_checks import check_tool_facts
from tests.catalog.test_mcp_over_stdio import TOOLS, box  # noqa: F401

HTTP = '[http."crm.pay"]\nmethod = "POST"\nurl = "http://127.0.0.1/pay"\nargs.cents.type = "integer"\n'
MODEL = '[models."{}"]\nurl = "http://127.0.0.1/v1"\nmodel = "m"\n'
COUNTED = {"says": "Pay {cents}", "amount": "cents / 100", "unit": "USD"}


def function(effect="write", **facts):
    return f"@tool(name='crm.pay', effect={effect!r}, **{facts!r})\ndef pay(cents: int): ..."


@pytest.fixture(params=["python", "http", "mcp"])
def declare(request, load, box):  # noqa: F811
    """Makes a catalog with one tool that takes `cents`, checks it as a start-up does, and gives it with the tool."""
    box.offer([{"name": "pay", "inputSchema": {"properties": {"cents": {"type": "integer"}}}}])

    def declare(effect="write", **facts):
        lines = [f"{fact} = {json.dumps(value)}\n" for fact, value in (facts | {"effect": effect}).items()]
        if request.param == "python":
            catalog = load(python=function(effect, **facts))
        elif request.param == "http":
            catalog = load(HTTP + "".join(lines))
        else:
            catalog = box.catalog("".join(f"tools.pay.{line}" for line in lines))
        check(catalog)
        return catalog, catalog.tools()[0]

    def check(catalog):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(registry, "_catalog", catalog)
            check_tool_facts()

    declare.place = {"python": ":pay", "http": "http.crm.pay", "mcp": "tools.pay"}[request.param]
    return declare


def test_each_kind_of_tool_takes_them(declare):
    catalog, tool = declare("read", gated=False, **COUNTED)
    assert (tool.facts.says, tool.facts.amount, tool.facts.unit) == tuple(COUNTED.values())
    assert (tool.gated, catalog.facts().ungated) == (False, {tool.facts.name})
    catalog, tool = declare("read")
    assert (tool.gated, catalog.facts().ungated) == (True, set())


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"gated": False}, "ungated"),
        ({"effect": "read", "gated": "no"}, "gated"),
        ({"amount": "cents"}, "go together"),
        ({"unit": "USD"}, "go together"),
        ({"amount": 5, "unit": "USD"}, "amount"),
        ({"says": " "}, "says"),
        ({"says": "Pay {cents"}, "`says` can't be read"),
        ({"says": "Pay {cents!r}"}, "`says` can't be read"),
        ({"says": "Pay {cent}"}, "`says` reads `cent`, which is no argument"),
        ({"amount": "cents.real()", "unit": "USD"}, "`amount` can't be read"),
        ({"amount": "default(sum, 0)", "unit": "USD"}, "`amount` reads `sum`, which is no argument"),
    ],
)
def test_a_wrong_fact_is_refused_with_its_place(declare, facts, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        declare(**facts)
    assert declare.place in refusal.value.message


def test_gate_reads_ungates_only_reads_and_a_tool_can_opt_out(box):  # noqa: F811
    box.offer([*TOOLS, TOOLS[0] | {"name": "fetch"}])
    assert box.catalog("trust_hints = true\ngate_reads = false\ntools.fetch.gated = true").facts().ungated == {
        "box.look"
    }
    assert not box.catalog("gate_reads = false").facts().ungated


def test_a_tool_that_its_server_calls_a_write_is_never_ungated(box):  # noqa: F811
    with registry.using(box.catalog("trust_hints = true\ntools.put.gated = false")):
        assert not registry.catalog().facts().ungated
        with pytest.raises(Refusal, match="put: only a `read` tool can be ungated"):
            check_tool_facts()


def test_a_server_that_is_down_stops_start_up_only_for_wrong_syntax(load):
    down = '[mcp.box]\ncommand = ["false"]\ntools.pay.says = '
    with registry.using(load(down + '"Pay {cents}"')):
        check_tool_facts()
    with registry.using(load(down + '"Pay {cents"')), pytest.raises(Refusal, match="can't be read"):
        check_tool_facts()


def test_an_ungated_model_does_not_ungate_a_tool_of_its_name(load):
    models = "".join(f"{MODEL.format(name)}gated = false\n" for name in ("small", "crm.pay"))
    assert load(HTTP + models + MODEL.format("large")).facts().ungated == {"small"}


@pytest.mark.parametrize(
    ("then", "now", "change"),
    [
        (COUNTED, COUNTED | {"says": "Send {cents}"}, None),
        (COUNTED, {"amount": "cents / 100", "unit": "USD"}, None),
        (COUNTED, COUNTED | {"gated": False}, None),
        ({}, COUNTED, None),
        (COUNTED, COUNTED | {"amount": "cents"}, "its amount was 'cents / 100' and is 'cents'"),
        (COUNTED, COUNTED | {"unit": "EUR"}, "its unit was 'USD' and is 'EUR'"),
        (COUNTED, {}, "its amount was 'cents / 100' and is gone"),
    ],
)
def test_only_another_amount_or_unit_is_a_change(load, then, now, change):
    def catalog(facts):
        return load(HTTP + 'effect = "read"\n' + "".join(f"{key} = {json.dumps(facts[key])}\n" for key in facts))

    frozen, later = catalog(then).facts(), catalog(now)
    assert change in later.changed(frozen) if change else later.changed(frozen) is None
    assert (later.tool("crm.pay").facts_like(frozen.tools["crm.pay"]) == frozen.tools["crm.pay"]) == (change is None)
