from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.catalog.registry import catalog
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import parse_document
from plangate.review.core.prose.conditions import Choices, Conditions
from plangate.review.core.prose.node_words import describe_condition
from plangate.review.core.prose.phrases import to_text
from tests.support.documents import JOIN, branch, expr, plan, select, send, transform

A, B = branch("start.a > 1"), branch("start.b")


def analysed(document):
    return Analysis(parse_document(document), catalog().facts())


@pytest.mark.parametrize(
    ("condition", "holds", "words"),
    [
        ('a.status == "paid"', True, '`a.status` is `"paid"`'),
        ("a.n < 5", False, "`a.n` is at least `5`"),
        ("a.x and not a.y", False, "`a.x` is false or `a.y` is true"),
        ("(a.x or a.y) and a.n in [1]", True, "(`a.x` is true or `a.y` is true) and `a.n` is in `[1]`"),
        ("1 < a.n < 5", False, "`1 < a.n < 5` is false"),
        ('("é" in\r a.x\f or\r\n"ü" == a.y)', True, '`"é"` is in `a.x` or `"ü"` is `a.y`'),
        ("true # and a.n < 5", True, "`true` is true"),
    ],
)
def test_a_condition_in_words(condition, holds, words):
    assert to_text(describe_condition(condition, holds)) == words


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (plan("start>z"), "Always, unless the run stops earlier"),
        (plan("start>a:match>x>z a:no_match>y>z", a=A), "Always, unless the run stops earlier"),
        (plan("start>a:match>b:no_match>z", a=A, b=B), "Only if `start.a` is more than `1`, and `start.b` is false"),
        (
            plan("start>a:match>z start>b:match>z", a=A, b=B),
            "Only if `start.a` is more than `1` / or if `start.b` is true",
        ),
        (
            plan("start>a:match>z start>b:match>z", a=branch("start.x or start.y"), b=B, z=JOIN),
            "Only if (`start.x` is true or `start.y` is true), and `start.b` is true",
        ),
        (plan("start>s:case:x>x s:default>z", s=select("start.k")), 'Only if `start.k` is not `"x"`'),
        (plan("start>x:error>y x>z", x=send(on_indeterminate="skip")), "Only if `x` succeeds or is skipped"),
        (
            plan("start>a:error>b:error>c:error>d:error>e:error>z"),
            "Only if `b` fails, and `c` fails, and `d` fails, and `e` fails, and depending on 1 other choice",
        ),
        (
            plan("start>a:match>b>c>d>e>z b:error>x c:error>x d:error>x e:error>x", a=A),
            "Only if `start.a` is more than `1`, and `c` succeeds, and `d` succeeds, and `e` succeeds, "
            "and depending on 1 other choice",
        ),
        (
            plan("start>s " + " ".join(f"s:case:{label}>z" for label in "abcde"), s=select("start.k")),
            'Only if `start.k` is `"a"`, `"b"`, `"c"`, `"d"` or `"e"`',
        ),
        (plan(" ".join(f"start>{name}:error>z" for name in "abcde")), "Depending on earlier choices"),
        (plan("start>t>a:match>z", t=transform(True), a=branch("t")), "Only if `t` is true (this is always so)"),
        (plan("start>a:no_match>z", a=branch("2 > 1")), "Only if `2` is at most `1` (this is never so)"),
        (plan("start>s:case:x>x s:default>z", s=select("'y'")), "Only if `'y'` is not `\"x\"` (this is always so)"),
        (plan("start>t:error>z", t=transform(expr("1 / 0"))), "Only if `t` fails (this is always so)"),
        (plan("start>x:error>z", x=send(expr("1 / 0"))), "Only if `x` fails (this is always so)"),
        (plan("start>x:error>z", x=send(expr("1 / 0"), for_each={"items": [], "max_items": 1})), "Only if `x` fails"),
    ],
)
def test_when_a_step_runs(document, said):
    assert " / ".join(map(to_text, Conditions(analysed(document)).when("z"))) == said


@pytest.mark.parametrize(
    ("manager", "said"),
    [
        (send(), ""),
        (transform({"agrees": True}), 'here `manager` is fixed by the author as `{"agrees": true}`'),
        (transform("x" * 999), "here `manager` is fixed by the author"),
        (transform(expr("start.note")), "here `manager` is computed from the input `note`"),
        ({"kind": "reason", "prompt": "Agree.", "output": True}, "here `manager` is a model's answer"),
    ],
)
def test_a_name_in_a_condition_cannot_pass_for_a_tools_answer(manager, said):
    document = plan("start>order>manager>a:match>z", manager=manager, a=branch("manager.agrees or order.value"))

    assert to_text(Conditions(analysed(document)).legend("z")) == said


@st.composite
def graphs(draw):
    kinds, paths, handles = {}, [], {"start": ["ok"]}
    for number in range(draw(st.integers(1, 8))):
        name, kind = f"n{number}", draw(st.sampled_from(["branch", "branch", "call", "join"]))
        exits = [f"{source}:{handle}" for source in handles for handle in handles[source]]
        paths += [
            f"{path}>{name}" for path in draw(st.lists(st.sampled_from(exits), min_size=1, max_size=3, unique=True))
        ]
        kinds[name] = {"branch": B, "call": send(), "join": JOIN}[kind]
        handles[name] = {"branch": ["match", "no_match"], "call": ["ok", "error"], "join": ["ok"]}[kind]
    return plan(" ".join(paths), **kinds)


@given(graphs())
@settings(max_examples=200)
def test_the_ways_are_necessary_and_where_they_are_complete_also_enough(document):
    routes = analysed(document).routes
    choices = Choices(routes)
    for endings in product(*(routes.possible_handles(node) for node in routes.order)):
        took, reached = dict(zip(routes.order, endings, strict=True)), {"start": True}
        for node in routes.order[1:]:
            arrived = [reached[source] and took[source] in by for source, by in routes.arrivals[node].items()]
            reached[node] = all(arrived) if routes.is_join(node) else any(arrived)
            paths = choices.preconditions[node]
            met = any(all(took[name] in handles for name, handles in choices.choices_on(path)) for path in paths.paths)
            assert met == reached[node] or (met and not paths.complete)
