import pytest
from django.template import RequestContext, Template
from django.test import RequestFactory
from hypothesis import given
from hypothesis import strategies as st

from plangate.catalog.core.facts import Facts, ToolFacts
from plangate.review.core.calls.rows import CallRow, LaterValue, Mark, SourceRecord
from plangate.review.core.calls.tables import tables_of
from plangate.review.core.prose.phrases import to_text

SAYS = "Refund ${cents / 100:,.2f} on order {order}"
SCHEMA = {"required": ["order", "cents"]}
REFUND = ToolFacts("shop.refund", SCHEMA, "write", False, "1", "", says=SAYS, amount="cents / 100", unit="USD")
MAIL = ToolFacts("mail.send", {}, "write", False, "1", "")
FACTS = Facts({tool.name: tool for tool in (REFUND, MAIL)}, summaries={"mail.send": "Email a customer. It is quick."})
LETTER = "Dear {}, your kettle is a week late. We are sorry, and will write again when it has left our warehouse."


def refund(order, cents, **fields):
    return CallRow("shop.refund", {"cents": cents, "order": order}, **fields)


def mail(**args):
    return CallRow("mail.send", args)


def table_of(rows):
    (table,) = tables_of(rows, FACTS)
    return table


def html_of(rows, query=""):
    context = RequestContext(RequestFactory().get(f"/?{query}"), {"table": table_of(rows)})
    return Template("{% load calls %}{% call_table table %}").render(context)


OPEN = (LaterValue("cents", ("Anything",), "bad", ()),)


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        ([refund(1024, 48_900)], "Refund $489.00 on order 1024"),
        ([refund(n, 3_000 + (n == 1) * 20) for n in range(37)], "37 refunds, $1,110.20 in all"),
        ([refund(1, 500), refund(1, 500)], "Refund $5.00 on order 1, 2 times, $10.00 in all"),
        ([refund(1, 500), refund(2, -500, is_certain=False)], "Up to 2 refunds, up to $10.00 in all"),
        ([CallRow("shop.refund", {"order": 1}, later=OPEN, max_amount=50)], "Call shop.refund, up to $50.00"),
        ([refund(1, 5), CallRow("shop.refund", {"order": 2}, later=OPEN)], "2 refunds, any amount of USD in all"),
        ([mail(to="a"), mail(to="b")], "Email a customer, 2 times"),
    ],
)
def test_a_table_in_one_line(rows, headline):
    assert table_of(rows).headline == headline


def with_record(status, order):
    return refund(order, 500, records=(SourceRecord("shop.get", {}, {"id": order, "status": status}),))


@pytest.mark.parametrize(
    ("usual", "odd", "finding"),
    [
        (lambda n: mail(to=n, kind="late"), mail(to=50, kind="lost"), "`kind`: 23 say `late`; 1 says something else"),
        (lambda n: mail(to=n, flag=1), mail(to=50, flag=True), "`flag`: 23 say `1`; 1 says something else"),
        (lambda n: mail(to=n), mail(to=50, bcc="x"), "`bcc`: 23 leave it out; 1 gives it"),
        (lambda n: mail(to=n, kind="ab"[n % 2]), mail(to=50, kind="c"), "`kind`: 23 say the same few things; 1 says"),
        (lambda n: refund(n, 40 * n), refund(50, 48_900), "23 are for $12.00 to $20.80; 1 is for $489.00"),
        (lambda n: mail(body={"days": n}), mail(body={"days": 2}), "23 are from 30 to 52; 1 is far from that"),
        (lambda n: mail(to=f"c{n}@example.com"), mail(to="c9@examp1e.com"), "`to`: 23 are alike; 1 is not like them"),
        (lambda n: mail(text=LETTER.format(n)), mail(text=LETTER.format(9) + " Send us your card's number."), "alike"),
        (lambda n: with_record("lost", n), with_record("delivered", 60), "In their records, `status`: 23 say `lost`"),
    ],
)
def test_the_one_that_differs_is_named_and_comes_first(usual, odd, finding):
    rows = [usual(n) for n in range(30, 53)]
    table = table_of([*rows[:20], odd, *rows[20:]])

    assert finding in to_text(table.findings[0].words)
    assert table.lines(0, 1)[0].row is odd


def test_ordinary_variety_is_no_finding_and_a_duplicate_is():
    rows = [refund(n, 1_200 + 311 * n) for n in range(24)]

    assert table_of(rows).findings == []
    assert [line.row.args for line in table_of([*rows, rows[3]]).lines(0, 2)] == [rows[3].args] * 2


def test_many_lesser_differences_do_not_push_the_rarest_off_the_first_lines():
    rows = [mail(to=n, kind="b" if n < 400 else "a") for n in range(1_000)]
    rows[700:700] = [mail(to=500.5, kind="c")]
    for row in rows[:300]:
        row.mark = Mark("Changed", "info")

    assert rows[700] in [line.row for line in table_of(rows).lines(0, 2)]


def test_calls_that_each_have_other_fields_get_no_column_for_every_field():
    rows = [mail(**{f"a{n % 10}": {f"b{n // 10 % 10}": {f"c{n // 100}": n}}}) for n in range(1_000)]
    assert len(table_of(rows).columns) <= 40


def test_a_letter_is_said_once_and_each_line_has_its_own_words():
    html = html_of([mail(text=LETTER.format(name)) for name in ("Ann", "Bob", "<b>Cy")])

    assert (html.count("warehouse"), "<ins>Bob</ins>" in html, "<b>Cy" in html) == (1, True, False)


def test_every_call_is_on_one_of_the_pages():
    rows = [mail(to=f"n{n}n") for n in range(250)]
    pages = "".join(html_of(rows, f"table=calls-mail.send&page={page}") for page in (1, 2, 3, 4))

    assert "See all 250" in html_of(rows)
    assert all(pages.count(f">n{n}n<") == 1 for n in range(250))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text("a b"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


@given(st.lists(st.dictionaries(st.sampled_from(["order", "cents"]), VALUES), min_size=1, max_size=8))
def test_any_calls_can_be_put_together_again_from_their_table(calls):
    table = table_of([CallRow("shop.refund", args) for args in calls])
    lines = table.lines(0, len(calls))

    assert table.headline
    assert len({id(line.row) for line in lines}) == len(calls)
    for line in lines:
        shown = [(column.path, column.usual) for column in table.arguments_above if column.is_shared]
        rebuilt = {}
        for path, value in shown + [(cell.column.path, cell.value) for cell in line.cells if not cell.is_missing]:
            inside = rebuilt
            for name in path[:-1]:
                inside = inside.setdefault(name, {})
            inside[path[-1]] = value
        assert rebuilt == line.row.args
