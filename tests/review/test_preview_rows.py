"""What is shown beside each call of a preview."""

from unittest import mock

from plangate.catalog.core.facts import Facts, ToolFacts
from plangate.console.runs.tables import shown_row
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis
from plangate.plans.core.document import parse_document
from plangate.plans.core.preview import Cause, Preview, ShownCall
from plangate.review.core.calls import source_records
from plangate.review.core.calls.planned import PlannedCalls
from plangate.review.core.prose.text import describe_steps
from tests.previews.simulation import FACTS, Simulation, ask, each, look, pay
from tests.support.documents import call, expr, plan


def planned(document, preview, facts=FACTS):
    analysis = Analysis(parse_document(document), facts)
    return PlannedCalls.of(preview, analysis, describe_steps(analysis))


def rows_of(document, data=None):
    return planned(document, Simulation(document).preview(data)).rows


def test_a_default_does_not_pass_for_the_amount_where_one_expression_gives_all_the_arguments():
    schema = {"type": "object", "properties": {"cents": {"type": "integer", "default": 100}}}
    tool = ToolFacts("t.pay", schema, "write", False, "1", "", says="Pay {cents}", amount="cents / 100", unit="USD")
    document = plan("start>pay", fields={"args": True}, pay=call("t.pay", expr("start.args"), confirm=True))
    shown = ShownCall("pay", None, "t.pay", {}, {ALL_ARGUMENTS: (Cause("input", "start", "args"),)})

    assert planned(document, Preview(calls=[shown]), Facts({"t.pay": tool})).summary == "Call t.pay, any amount of USD"


def test_no_argument_takes_the_place_of_the_prompt():
    (row,) = rows_of(plan("start>a", a=ask("closed", **{"its prompt": "Be kind."})))
    assert sorted(row.args.values()) == ["Be kind.", "Write."]


def test_a_call_names_the_last_waits_on_its_own_route():
    waits = {f"w{seconds}": {"kind": "wait", "seconds": seconds} for seconds in range(2, 7)}
    (row,) = rows_of(plan("start>w2>w3>w4>w5>pay start>w6", **waits, pay=pay()))
    assert row.notes == tuple(f"Before this, the run will wait {seconds} seconds." for seconds in (3, 4, 5))


def test_records_with_no_plain_field_are_not_searched_again_for_each_call():
    document = plan("start>rows>pay", rows=look(key="rows"), pay=pay(each("[r.user.id for r in rows]"), to="=item"))
    with mock.patch.object(source_records, "_scalars", wraps=source_records._scalars) as searched:
        rows = rows_of(document, {"rows": [{"user": {"id": number}} for number in range(50)]})
    assert (len(rows), searched.call_count) == (50, 100)


def test_a_runs_page_also_has_words_for_one_expression_that_gives_all_the_arguments():
    (later,) = shown_row(ShownCall("pay", None, "t.pay", {}, {ALL_ARGUMENTS: ()})).later
    assert (later.name, later.is_all_arguments) == ("all arguments", True)
