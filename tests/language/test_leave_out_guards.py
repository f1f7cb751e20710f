"""An open argument needs no guard where the preview will show it."""

import pytest
from msgspec.structs import replace

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import parse_document
from tests.language.helpers import FACTS, findings, tool
from tests.support.documents import JOIN, branch, call, expr, look, plan, send, transform

OPEN = replace(
    FACTS,
    tools=FACTS.tools | {"test.fetch": tool("test.fetch", "read", True)},
    ungated=frozenset({"test.look", "small"}),
)
N = {"n": {"type": "integer"}}
ASK = {"kind": "reason", "prompt": "How much?", "output": {"type": "integer"}}
GATED = call("test.fetch")
MANY = [f"a{number:02}" for number in range(30)]


def pay(text, **fields):
    return call("test.charge", {"cents": expr(text)}, **fields)


def each(items):
    return {"items": expr(items), "max_items": 3}


def by_route(condition):
    paths = "start>a>q:match>t>pay q:no_match>pay"
    return plan(paths, fields=N, q=branch(condition), t=transform(9), pay=pay("default(t, a)"))


SHOWN = {
    "a look-up": plan("start>a>pay", pay=pay("a.value * 2")),
    "a chain": plan("start>a>t>b>pay", t=transform(expr("a")), b=ASK | {"args": {"x": expr("t")}}, pay=pay("b")),
    "items": plan("start>a>pay", pay=pay("item", for_each=each("a"))),
    "a list of look-ups": plan("start>a>b>pay", b=look(expr("item"), for_each=each("a")), pay=pay("b[0]")),
    "all arguments": plan("start>a>pay", pay=call("test.charge", expr("a"))),
    "an effect after it": plan("start>a>w>pay", w=send(), pay=pay("a")),
    "an effect beside it": plan("start>a>j>pay start>w>j", w=send(), j=JOIN, pay=pay("a")),
    "a gated read before it": plan("start>g>a>pay", g=GATED, pay=pay("a")),
    "an open choice before it": plan("start>q:match>a>pay", fields=N, q=branch("start.n > 0"), pay=pay("a")),
    "a route that a look-up decides": by_route("a > 0"),
    "many look-ups": plan(">".join(["start", *MANY, "pay"]), pay=pay("+".join(MANY))),
}
HIDDEN = {
    "the input too": (plan("start>a>pay", fields=N, pay=pay("a + start.n")), True),
    "a route that the input decides": (by_route("start.n > 0"), True),
    "a look-up of the input": (plan("start>a>pay", fields=N, a=look(expr("start.n")), pay=pay("a")), False),
    "a look-up of a gated read": (plan("start>g>a>pay", g=GATED, a=look(expr("g")), pay=pay("a")), False),
    "items of a gated read": (plan("start>a>g>pay", g=GATED, pay=pay("item + a", for_each=each("g"))), True),
    "behind an effect": (plan("start>w>a>pay", w=send(), pay=pay("a")), False),
    "behind a joined effect": (plan("start>w>j>a>pay start>j", w=send(), j=JOIN, pay=pay("a")), False),
    "behind an effect on one route": (
        plan("start>q:match>w>a>pay q:no_match>a", fields=N, q=branch("start.n > 0"), w=send(), pay=pay("a")),
        True,
    ),
    "polled": (
        plan("start>a>pay", a=look(poll={"until": "result", "every": 1, "max_seconds": 9}), pay=pay("a")),
        False,
    ),
    "confirmed": (plan("start>a>pay", a=look(confirm=True), pay=pay("a")), False),
    "one among many": (plan(">".join(["start", *MANY, "z", "pay"]), z=GATED, pay=pay("+".join([*MANY, "z"]))), True),
    "a routine": (SHOWN["a look-up"] | {"routine": {"days": 1, "runs_per_day": 1}}, False),
}


@pytest.mark.parametrize("document", SHOWN.values(), ids=SHOWN)
def test_what_the_preview_shows_needs_no_guard(document):
    assert findings(document, OPEN) == []
    assert findings(document, replace(OPEN, ungated=frozenset())) == [("unguarded_argument", "pay")]
    assert Analysis(parse_document(document), OPEN).previewable.has_lookups


@pytest.mark.parametrize(("document", "has_lookups"), HIDDEN.values(), ids=HIDDEN)
def test_what_it_cannot_show_still_needs_one(document, has_lookups):
    assert findings(document, OPEN) == [("unguarded_argument", "pay")]
    assert Analysis(parse_document(document), OPEN).previewable.has_lookups == has_lookups
