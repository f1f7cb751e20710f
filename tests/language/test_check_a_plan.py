import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.catalog.core.facts import Facts
from plangate.common.hidden import reveal
from plangate.common.jsontext import decode, encode
from plangate.plans.core.checks import MAX_ISSUES_PER_CODE
from plangate.plans.core.nodes import KINDS
from tests.language.helpers import FACTS, JSON, findings, issues
from tests.support.documents import JOIN, branch, call, expr, look, plan, select, send, store, transform

N = {"n": {"type": "integer"}}
IF = branch("start.n > 0")
ASK = {"kind": "reason", "prompt": "Well?", "output": {"type": "string"}}
POLL = {"until": "result.value", "every": 5, "max_seconds": 60}


def wait(**fields):
    return plan("start>w", w={"kind": "wait", **fields})


def each(**fields):
    return plan("start>a", a=call("test.charge", {"cents": expr("item"), "note": expr("str(item)")}, **fields))


def with_edges(document, *edges):
    return document | {"edges": [*document["edges"], *edges]}


def charge(cents, **fields):
    return call("test.charge", {"cents": cents}, **fields)


ONE_CAUSE = [
    ("no_entry", None, "kind: entry", plan("start>a>b", start=look(), b=look(expr("a")))),
    ("multiple_entries", "two", "Keep one", plan("start>a two>b", two={"kind": "entry"})),
    ("edge_into_entry", "start", "`a>start/ok`", plan("start>a>start")),
    ("cycle", "c", "`a` → `b` → `c` → `a`", plan("start>a>b>c>a c>d", d=send(expr("b")))),
    ("cycle", "a", "`a` → `a`", plan("start>a>a")),
    ("unreachable_node", "x", "`y`, `z`", plan("start>a x>y>z y>a", a=look(expr("y")))),
    ("dangling_edge", None, "`gone`", with_edges(plan("start>a"), {"from": "a", "to": "gone"})),
    ("duplicate_edge", None, "`again`", with_edges(plan("start>a"), {"from": "start", "to": "a", "id": "again"})),
    ("duplicate_edge_id", None, "own", with_edges(plan("start>a>b"), {"from": "start", "to": "b", "id": "a>b/ok"})),
    ("invalid_id", "Get-Order", "`get_order`", plan("start>Get-Order")),
    ("invalid_id", "if", "reserve", plan("start>if")),
    ("invalid_id", "a\n", "`a\\n`", plan("start") | {"nodes": {"a\n": {"kind": "entry"}}}),
    ("invalid_node", "a", "Did you mean `call`", plan("start>a>b", a={"kind": "Call"}, b=charge(expr("a")))),
    ("invalid_node", "j", "`join`", plan("start>a>j start>b>j>c", j={"kind": "Join"}, c=look(expr("a")))),
    ("invalid_node", "a", "not an object", plan("start>a", a=None)),
    ("invalid_node", "a", "Did you mean `guards`", plan("start>a", fields=N, a=charge(expr("start.n"), guard={}))),
    ("invalid_node", "a", "`for_each.max_items`", plan("start>a", a=look(for_each={"items": []}))),
    ("invalid_node", "a", "greater than 0", plan("start>a", a=look(timeout=0))),
    ("invalid_node", "a", "valid string", plan("start>a", a=branch(expr("true")))),
    ("invalid_node", "a", "Did you mean `value`", plan("start>a", a=look(guards={"valeu": True}))),
    ("invalid_node", "a", "`output`", plan("start>a", a=ASK | {"output": {"type": "text"}})),
    ("invalid_node", "start", "own schema", plan("start>a", fields={"n": {"type": "integer", "default": "1"}})),
    ("invalid_node", "a", "Did you mean `tool`", plan("start>a", a={"kind": "call", "tol": "test.look"})),
    ("invalid_node", "a", "`on_error`, `max_parallel`", each(for_each={"items": [1], "max_items": 1, "as": "x"})),
    ("invalid_node", "a", "Did you mean `max_items`", each(for_each={"items": [1], "max_item": 1})),
    ("invalid_node", "a", "'stop' or 'continue'", each(for_each={"items": [1], "max_items": 1, "on_error": "skip"})),
    ("invalid_node", "a", "Did you mean `for_each`", each(foreach={"items": [1], "max_items": 1})),
    ("invalid_node", "a", "`until`, `every`, `max_seconds`", plan("start>a", a=look(poll=POLL | {"backoff": 2}))),
    ("invalid_node", "a", "greater than 0", plan("start>a", a=look(poll=POLL | {"every": 0}))),
    ("invalid_node", "a", "to 0.0006 or more", plan("start>a", a=look(poll=POLL | {"every": 0.0001}))),
    ("invalid_node", "a", "a `read` tool", plan("start>a", a=store(poll=POLL))),
    ("invalid_node", "w", "Add `seconds`", wait()),
    ("invalid_node", "w", "Did you mean `seconds`", wait(second=5)),
    ("invalid_node", "w", "Remove one", wait(seconds=5, until="2031-05-04T09:00:00Z")),
    ("invalid_node", "w", "`Z` for UTC", wait(until="2031-05-04T09:00:00")),
    ("invalid_node", "w", "no time zone", wait(until="2031-05-04")),
    ("invalid_node", "w", "not a time", wait(until="tomorrow")),
    ("invalid_node", "w", "not a time", wait(until="")),
    ("invalid_node", "w", "A constant", wait(seconds=expr("1"))),
    ("invalid_node", "w", "90 days", wait(seconds=90 * 86_400 + 1)),
    ("invalid_node", "w", "equal to 0", wait(seconds=-1)),
    ("invalid_expression", "a", "`poll.until`", plan("start>a", a=look(poll=POLL | {"until": "result ="}))),
    ("unknown_reference", "a", "as `result`", plan("start>a", a=look(poll=POLL | {"until": "a.value"}))),
    ("unknown_reference", "a", "Did you mean `result`", plan("start>a", a=look(poll=POLL | {"until": "results.up"}))),
    ("unknown_reference", "a", "Only `poll.until`", plan("start>a", a=look(expr("result"), poll=POLL))),
    ("invalid_handle", "w", "`ok`", plan("start>w:error>a", w={"kind": "wait", "seconds": 1})),
    ("invalid_handle", "q", "`match`", plan("start>q:yes>a>c q:no_match>b>c", fields=N, q=IF)),
    ("select_needs_default", "s", "handle: default", plan("start>s:case:x>a", s=select("'x'"))),
    (
        "invalid_expression",
        "a",
        "`value.k[1]`",
        plan("start>a>b", a=transform({"k": [1, expr("(")]}), b=charge(expr("a"))),
    ),
    ("unknown_reference", "a", "Did you mean `order`", plan("start>order>a", a=charge(expr("ordr.cents")))),
    ("unknown_reference", "a", "`start.n`", plan("start>a", fields=N, a=look(expr("n")))),
    ("unknown_reference", "a", "input field `m`", plan("start>a", fields=N, a=look(expr("default(start['m'], 0)")))),
    ("unknown_reference", "a", "`join`", plan("start>a start>b", a=look(expr("default(b, 0)")))),
    ("unknown_reference", "a", "its own node", plan("start>a", a=look(expr("a")))),
    ("unknown_reference", "a", "`for_each`", plan("start>a", a=look(expr("item")))),
    ("uncertain_reference", "c", "default(", plan("start>a>b>c a:error>c", c=look(expr("default(0, b)")))),
    ("unknown_tool", "a", "Did you mean `test.send`", plan("start>a", a=call("test.sned", retries=1))),
    ("unknown_model", "a", "Did you mean `small`", plan("start>a", a=ASK | {"model": "smal"})),
    ("invalid_args", "a", "Did you mean `cents`", plan("start>a", a=call("test.charge", {"cent": 1}))),
    ("unsafe_retry", "a", "not replay-safe", plan("start>a", a=send(retries=1, on_indeterminate="retry"))),
    ("unsafe_retry", "a", "replay_safe: false", plan("start>a", a=store(retries=1, replay_safe=False))),
    ("impossible_join", "j", "handles of `a`", plan("start>a>b>j a:error>c>j>k start>k", j=JOIN, k=JOIN)),
    ("impossible_join", "j", "ordinary node first", plan("start>a>b>j a:error>c>j start>j", j=JOIN)),
    (
        "ambiguous_join",
        "j",
        "front of `m`",
        plan("start>a>m start>m>j start>j>k start>k", m=transform(1), j=JOIN, k=JOIN),
    ),
    ("runs_more_than_once", "c", "up to 3 times", plan("start>a>c start>b>c start>c")),
    ("join_may_starve", "j", "`a` never does", plan("start>a>j a:error>x start>b>j", j=JOIN)),
    (
        "too_many_frames",
        None,
        "the limit is 1,000,000",
        plan(
            " ".join(f"start>a{n}>hub>b{n}" for n in range(1001)),
            limits={"max_steps": 2_000_000},
            **{name: transform(1) for name in ("hub", *(f"b{n}" for n in range(1001)))},
        ),
    ),
    ("budget_may_run_out", None, "up to 3 steps", plan("start>a>b", limits={"max_steps": 2})),
    ("hidden_characters", "a", "U+200B", plan("start>a", a=look({"k\u200b": 1}))),
    ("hidden_characters", None, "`title`", plan("start>a", title="\x1b[2J")),
]


@pytest.mark.parametrize(("code", "node", "words", "document"), ONE_CAUSE, ids=[case[0] for case in ONE_CAUSE])
def test_one_cause_gives_one_issue_that_says_what_to_do(code, node, words, document):
    (issue,) = issues(document)
    assert (issue.code, issue.node) == (code, node)
    assert words in f"{issue.message} {issue.fix}"
    advises = code in ("runs_more_than_once", "join_may_starve", "budget_may_run_out", "hidden_characters")
    assert issue.severity == ("advisory" if advises else "blocking")


@pytest.mark.parametrize(
    "document",
    [
        plan("start>a>b>c>end a:error>alert b:error>alert c:error>alert>end"),
        plan("start>a>j a:error>j start>b>j>c", j=JOIN, c=look(expr("[a, b]"))),
        plan("start>q:match>a>j q:match>b>j>end q:no_match>end", fields=N, q=IF, j=JOIN),
        plan("start>c>j start>q:match>a>m q:no_match>m>j", fields=N, q=IF, j=JOIN),
        plan("start>q:match>a q:no_match>b", fields=N, q=IF, limits={"max_steps": 3}),
        plan("start>a", a=look(expr("item"), for_each={"items": [1, 2, 3], "max_items": 3}), limits={"max_steps": 2}),
        plan("start>a", a=look(poll=POLL | {"until": "result == item"}, for_each={"items": [1], "max_items": 1})),
        plan("start>result", result=look(poll=POLL)),
        plan("start>a>result", a=look(poll=POLL)),
        plan("start>w>j start>a>j", w={"kind": "wait", "seconds": 0}, j=JOIN),
        plan("start>a>b", a=send(on_indeterminate="fail", reuse=True), b=ASK | {"reuse": True}),
        plan("start>a", a=ASK | {"retries": 2}, title="Größe, 大小, حجم\tand\nmore"),
    ],
)
def test_a_sound_plan_has_no_issues(document):
    assert issues(document) == []


def test_a_wrong_field_does_not_hide_the_nodes_other_faults():
    document = plan("start>a", a=call("nothing", {"x": expr("1 +"), "y": expr("gone")}, timout=1))
    assert [code for code, _ in findings(document)] == [
        "invalid_node",
        "invalid_expression",
        "unknown_reference",
        "unknown_tool",
    ]


def test_the_catalog_explains_what_it_lacks():
    facts = Facts(FACTS.tools, unavailable={"git": "The server `git` did not start."})
    tool, model = issues(plan("start>a>b", a=call("git.commit"), b=ASK), facts)
    assert "did not start" in tool.message
    assert "`[models.NAME]` section with `url` and `model`" in model.fix


def test_an_issue_is_written_without_its_place_in_the_file():
    (issue,) = issues(plan("start>a", a=call("nothing")))
    assert issue.within == ("tool",)
    assert decode(encode(issue)).keys() == {"code", "severity", "message", "fix", "node", "edge"}


def test_a_huge_bad_plan_gets_a_short_answer():
    names = [f"n{number}" for number in range(3_000)]
    found = issues(plan(">".join(["start", *names]), **dict.fromkeys(names, call("x" * 1_000))))
    assert len(found) == MAX_ISSUES_PER_CODE + 1
    assert "more `unknown_tool`" in found[-1].message
    assert len(encode(found)) < 30_000


def test_advisory_issues_neither_hide_nor_precede_a_blocking_one():
    too_long = {f"n{number}": look(for_each={"items": [1, 2], "max_items": 1}) for number in range(60)}
    no_list = look(for_each={"items": "ab", "max_items": 1})
    document = plan(">".join(["start", *too_long, "y", "z"]), **too_long, y=no_list, z=call("test.send", expr("y")))
    assert findings(document)[:3] == [("invalid_node", "y"), ("unguarded_argument", "z"), ("too_many_items", "n0")]


def test_the_longest_chain_needs_no_recursion():
    names = ["start", *(f"n{number}" for number in range(9_998)), "j"]
    assert issues(plan(">".join(names) + " start>j", j=JOIN)) == []
    assert findings(plan(">".join([*names, "n0"]))) == [("cycle", "j")]


NAMES = st.sampled_from(["start", "a", "b", "item", "X"])
EXPRESSIONS = st.sampled_from(
    ["a", "start.n", "default(b, 1)", "item", "[1, 2]", "true", "1 / 0", "(", "read_text({})"]
)
ANYTHING = JSON | EXPRESSIONS | EXPRESSIONS.map(expr) | st.dictionaries(st.just("value"), EXPRESSIONS.map(expr))
SOUND = [
    {"kind": "entry"},
    JOIN,
    ASK,
    IF,
    select("a"),
    transform(1),
    send(),
    charge(1),
    look(poll=POLL),
    {"kind": "wait"},
]
FIELDS = st.sampled_from(sorted({field for model in KINDS.values() for field in model.model_fields}))
LOOPS = st.fixed_dictionaries(
    {}, optional={"for_each": st.fixed_dictionaries({"items": ANYTHING, "max_items": st.just(2)})}
)
NODES = st.builds(
    lambda *parts: parts[0] | parts[1] | parts[2],
    st.sampled_from(SOUND),
    LOOPS,
    st.dictionaries(FIELDS, ANYTHING, max_size=2),
)
EDGES = st.fixed_dictionaries(
    {"from": NAMES, "to": NAMES, "handle": st.sampled_from(["ok", "ok", "error", "match", "?"])}
)


@settings(max_examples=200)
@given(st.dictionaries(NAMES, NODES | JSON), st.lists(EDGES, max_size=8))
def test_any_draft_gets_issues_that_are_safe_to_print(nodes, edges):
    for issue in issues({"nodes": {"start": {"kind": "entry"}} | nodes, "edges": edges}):
        assert issue.message
        assert issue.fix
        assert reveal(issue.message + issue.fix) == issue.message + issue.fix
