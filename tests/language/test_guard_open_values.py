import pytest

from plangate.plans.core.analysis import ALL_ARGUMENTS, Dependency, Origin
from tests.language.helpers import analyse, findings, issues
from tests.support.documents import JOIN, branch, call, expr, look, plan, transform

N = {"n": {"type": "integer"}}
ASK = {"kind": "reason", "prompt": "How much?", "output": {"type": "integer"}}
INPUT = Dependency("input", "start", "n")


def charge(text, **fields):
    return call("test.charge", {"cents": expr(text)}, **fields)


def each(items):
    return {"items": items, "max_items": 3}


OPEN = {
    "input": (plan("start>t>pay", fields=N, t=transform([expr("start.n")]), pay=charge("t[0]")), [INPUT]),
    "all input": (plan("start>pay", fields=N, pay=charge("len(start)")), [Dependency("input", "start")]),
    "results": (
        plan("start>a>b>pay", b=ASK, pay=charge("a + b")),
        [Dependency("call", "a"), Dependency("reason", "b")],
    ),
    "item": (plan("start>a>pay", pay=charge("item", for_each=each(expr("a")))), [Dependency("call", "a")]),
    "a call's error": (plan("start>a:error>pay", pay=charge("len(a.error.message)")), [Dependency("call", "a")]),
    "a failure": (
        plan("start>t:error>pay", t=transform(expr("1 / 0")), pay=charge("len(t)")),
        [Dependency("error", "t")],
    ),
    "no boolean": (plan("start>q:error>pay", q=branch("5"), pay=charge("len(q)")), [Dependency("error", "q")]),
    "control": (
        plan(
            "start>q:match>t>pay q:no_match>pay",
            fields=N,
            q=branch("start.n > 0"),
            t=transform(9),
            pay=charge("default(t, 1)"),
        ),
        [INPUT, Dependency("route", "t")],
    ),
    "an artifact": (plan("start>pay", pay=charge("read_json({})")), [Dependency("uncomputed", "pay")]),
    "too costly": (plan("start>pay", pay=charge("len('x' * 10 ** 8)")), [Dependency("uncomputed", "pay")]),
    "the items of a list that goes on": (
        plan(
            "start>a>pay",
            fields=N,
            a=look(for_each=each([expr("start.n")]) | {"on_error": "continue"}),
            pay=charge("a.done[0].item"),
        ),
        [Dependency("call", "a"), INPUT],
    ),
}


@pytest.mark.parametrize(("document", "sources"), OPEN.values(), ids=OPEN)
def test_an_open_argument_needs_a_guard(document, sources):
    assert analyse(document).arguments("pay") == {"cents": Origin(dependencies=tuple(sources))}
    assert findings(document) == [("unguarded_argument", "pay")]
    guarded = document["nodes"]["pay"] | {"guards": {"cents": True}}
    confirmed = document["nodes"]["pay"] | {"confirm": True}
    for pay, unguarded in (guarded, []), (confirmed, ["cents"]):
        mended = document | {"nodes": document["nodes"] | {"pay": pay}}
        assert (findings(mended), analyse(mended).unguarded("pay")) == ([], unguarded)


CLOSED = {
    "computed": (plan("start>t>j start>j>pay", t=transform(5), j=JOIN, pay=charge("default(t, 0) * 2")), Origin((10,))),
    "items": (plan("start>pay", pay=charge("item * 2", for_each=each([1, 2]))), Origin((2, 4), per_item=True)),
    "all at once": (plan("start>pay", pay=call("test.charge", expr("{'cents': 3}"))), Origin((3,))),
    "literal": (plan("start>pay", pay=call("test.charge", {"$literal": {"cents": 3}})), Origin((3,))),
    "failing": (plan("start>pay", pay=charge("1 / 0")), Origin(failure="`1 / 0` failed: division by zero")),
    "a failing item": (
        plan("start>pay", pay=charge("9 / item", for_each=each([1, 0]))),
        Origin(failure="`9 / item` failed: division by zero"),
    ),
    "a wait": (plan("start>w>pay", w={"kind": "wait", "seconds": 1}, pay=charge("len([w])")), Origin((1,))),
}


@pytest.mark.parametrize(("document", "origin"), CLOSED.values(), ids=CLOSED)
def test_the_approver_sees_a_constant_instead(document, origin):
    assert analyse(document).arguments("pay") == {"cents": origin}
    assert findings(document) == []


def test_one_expression_for_all_arguments_does_not_slip_past():
    document = plan("start>a>pay", pay=call("test.charge", expr("a"), guards={"cents": True, ALL_ARGUMENTS: True}))
    assert findings(document) == [("unguarded_argument", "pay")]
    assert findings(plan("start>a>b", b=call("test.look", expr("a")))) == []


def test_many_inputs_do_not_hide_a_model():
    fields = {f"f{number}": True for number in range(100)}
    text = " + ".join(["ask", *(f"start.{name}" for name in fields)])
    origin = analyse(plan("start>ask>pay", fields=fields, ask=ASK, pay=charge(text))).arguments("pay")["cents"]
    assert Dependency("reason", "ask") in origin.dependencies


@pytest.mark.parametrize(
    ("pay", "words"),
    [
        (charge("t"), 'not of type "integer"'),
        (charge("len(t)", guards={"cents": {"maximum": 1}}), "its own guard"),
        (charge("item", guards={"cents": {"maximum": 1}}, for_each=each([1, 2])), "2 is greater"),
        (call("test.charge", {"cents": expr("start.n"), "note": 5}, guards={"cents": True}), "`note`"),
        (call("test.charge", expr("t")), 'not of type "object"'),
    ],
)
def test_a_constant_that_would_be_refused_is_found_now(pay, words):
    (issue,) = issues(plan("start>t>pay", fields=N, t=transform("ten"), pay=pay))
    assert (issue.code, issue.node) == ("invalid_args", "pay")
    assert words in issue.message


DOUBLING = {f"d{number}": {"allOf": [{"$ref": f"#/$defs/d{number + 1}"}] * 2} for number in range(25)} | {"d25": False}


@pytest.mark.parametrize(
    ("guard", "words"),
    [
        ({"maximun": 5}, "Did you mean `maximum`?"),
        ({"items": {"format": "e-mail"}}, "would check nothing"),
        ({"$schema": "http://json-schema.org/draft-07/schema#"}, "2020-12"),
        ({"maximum": "5"}, "`maximum`"),
        ({"items": {"type": "string", "maximum": 5}}, "`maximum` checks only the type `number`"),
        ("integer", "an object"),
        ({"$ref": "https://schemas.invalid/money.json"}, "#/$defs/NAME"),
        ({"not": {"$ref": "#"}}, "leads back"),
        ({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}}, "leads back"),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, "2,000 parts"),
        ({"pattern": r"(a+)+\1"}, "back-references"),
    ],
)
def test_a_guard_must_mean_what_it_seems_to(guard, words):
    (issue,) = issues(plan("start>a", a=look(1, guards={"value": guard})))
    assert (issue.code, issue.within) == ("invalid_node", ("guards", "value"))
    assert words in issue.message


def test_a_pattern_cannot_backtrack():
    guard = {"$ref": "#/$defs/text", "$defs": {"text": {"pattern": "^(a+)+$"}}}
    assert findings(plan("start>a", a=look("a" * 100 + "!", guards={"value": guard}))) == [("invalid_args", "a")]


@pytest.mark.parametrize(
    ("items", "found"),
    [([1, 2, 3, 4], "too_many_items"), (expr("t + t"), "too_many_items"), ("ab", "invalid_node"), ([1, 2, 3], None)],
)
def test_a_constant_list_that_would_fail_its_node_is_an_issue(items, found):
    document = plan("start>t>pay", t=transform([1, 2]), pay=charge("item", for_each=each(items)))
    assert findings(document) == ([(found, "pay")] if found else [])
