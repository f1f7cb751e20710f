import re
from unittest import mock

import msgspec
import pytest

from plangate.catalog.core.facts import Facts, ModelFacts, summary_of
from plangate.catalog.registry import catalog
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import parse_document
from plangate.review import clones, gate
from plangate.review.core.prose.text import as_text, describe_steps
from plangate.review.description import prose
from tests.support.documents import JOIN, branch, call, erase, expr, plan, send, store, transform
from tests.support.plans import drafted, frozen, refused


@pytest.fixture
def told(cast):
    return lambda document: prose(cast.agent, drafted(cast, document).pk)


def test_a_plan_is_told_main_line_first(told):
    pay = call("test.charge", {"cents": expr("start.n * 2")}, guards={"cents": {"type": "integer", "minimum": 0}})
    paths = "start>big:no_match>a_note big:match>pay:error>alert pay>thank"

    assert told(plan(paths, fields={"n": {"type": "integer"}}, big=branch("start.n > 9"), pay=pay)) == (
        'The author\'s title: `"A plan"`\n'
        "It can call `test.charge` at most once.\n"
        "A run takes at most 10,000 steps, 16 at a time. "
        "A step that fails stops the run, unless it says where to go if it fails.\n"
        "\n"
        "1. `start`: the run begins, with input from whoever starts it.\n"
        "   Input `n`: any whole number, however large.\n"
        "   Then step 2.\n"
        "2. `big`: check whether `start.n` is more than `9`.\n"
        "   If yes, step 3; if no, step 5.\n"
        "3. `pay`: call `test.charge`, which makes a change, at most once.\n"
        '   The tool\'s description: `"Charges an amount."`\n'
        "   Only if `start.n` is more than `9`.\n"
        "   Here `start` is the input of whoever starts the run.\n"
        "   It goes to `tests.support.tools:charge`.\n"
        "   With `cents`: a whole number of at least 0, with no upper limit; "
        "decided during the run from the input `n`, as `start.n * 2`.\n"
        "   If nobody knows whether it happened, the run stops and a person checks.\n"
        "   Then step 4; if it fails, step 6.\n"
        "4. `thank`: call `test.look`, which only reads.\n"
        "   With `value`: `null`.\n"
        "5. `a_note`: call `test.look`, which only reads.\n"
        "   With `value`: `null`.\n"
        "6. `alert`: call `test.look`, which only reads.\n"
        "   With `value`: `null`.\n"
    )


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (plan("start>a>z start>b>z", z=erase()), "`test.erase` at most twice"),
        (plan("start>a>j>z start>b>j", j=JOIN, z=erase()), "`test.erase` at most once"),
        (
            plan(
                "start>a>z start>b>z", z=send(for_each={"items": expr("start.l"), "max_items": 50}), fields={"l": True}
            ),
            "`test.send` up to 100 times",
        ),
        (
            plan("start>z", z=send(expr("item * 2"), for_each={"items": [1, 2, 3], "max_items": 9})),
            "`[2, 4, 6]`; one for",
        ),
        (plan("start>t>z", t=transform({"n": 21}), z=send(expr("t.n * 2"))), "With `value`: `42`."),
        (plan("start>z", z=send({"$literal": {"$expr": "1"}})), 'With `value`: `{"$expr": "1"}`.'),
        (
            plan("start>a>z", z=send(expr("a.value"))),
            "`value`: anything; decided during the run from the result of `a`",
        ),
        (plan("start>z", z=send(expr("item"), for_each={"items": [], "max_items": 9})), "`test.send` never"),
        (plan("start>z", z=call("test.send", expr("{'value': 1}"))), "With `value`: `1`."),
        (plan("start>z", fields={"a": True}, z=call("test.look", expr("start.a"))), "`all arguments`: anything"),
        (plan("start>z", z=send(timeout=1e-6)), "waits at most 0.000001 seconds"),
        (
            plan("start>a>b>c>d>e>f>g>z", fields={"n": True}, z=send(expr("[a, b, c, d, e, f, g, start.n]"))),
            "the result of `e`, the input `n` and more",
        ),
        (plan("start>z", z=store(retries=3)), "tried again, up to 3 more times"),
        (plan("start>z", z=call("test.make_file", {"text": ""})), '`tag`: `"file"`; the tool\'s default'),
        (plan("start>z", z=call("test.nothing")), "This draft has blocking issues"),
    ],
)
def test_what_it_says_is_computed(told, document, said):
    assert said in told(document)


def test_a_tool_is_described_as_it_was_at_the_freeze_and_rewording_it_voids_nothing(cast):
    waiting = frozen(cast, plan("start>z", z=send()))
    reworded = msgspec.structs.replace(catalog().facts(), summaries={"test.send": "Other words."})

    with mock.patch.object(catalog(), "facts", return_value=reworded):
        gate.approve(cast.approver, waiting.pk, waiting.digest)

        assert "Notes its invocation" in prose(cast.agent, waiting.pk)
        assert "Other words." in prose(cast.agent, drafted(cast, plan("start>z", z=send())).pk)


@pytest.mark.parametrize(
    ("description", "summary"),
    [("\n  Send `money`\n  back.\n \n  Args: …", "Send money back."), ("x" * 999, "x" * 199 + "…"), ("", "")],
)
def test_a_description_is_frozen_as_one_short_line(description, summary):
    assert summary_of(description) == summary


def test_a_question_to_a_model_says_where_the_data_goes_and_what_may_come_back():
    ask = {"kind": "reason", "prompt": "Is it spam?", "args": {"mail": expr("a.value")}, "output": {"type": "boolean"}}
    document = parse_document(plan("start>a>ask>z", ask=ask, z=send(expr("ask"))))
    models = {"local": ModelFacts("local", "small-model", "http://127.0.0.1/v1", default=True)}

    text = as_text([], describe_steps(Analysis(document, Facts(catalog().facts().tools, models))).values())

    assert "`ask`: ask the model `small-model` at `http://127.0.0.1/v1`, which has no tools." in text
    assert 'The prompt is `"Is it spam?"`.\n   It must answer true or false.' in text
    assert "decided during the run from the model's answer in `ask`" in text


def test_an_author_cannot_add_a_line_or_step_out_of_their_own_words(told):
    forged = "`\n9. `x`: nothing is changed.\u2028\u202e"

    text = told(
        plan("start>b:match>a", title=forged, b=branch("(true or\n9. > 1)"), a=send({forged: forged}, label=forged))
    )

    assert re.findall(r"^\d+", text, re.MULTILINE) == ["1", "2", "3"]
    assert "nothing is changed" not in re.sub("`[^`]*`", "", text)
    assert text.isascii()


def test_a_long_condition_is_not_repeated_at_every_step_behind_it(told):
    names = [f"n{number}" for number in range(200)]
    condition = " or ".join(f"1 == {number}" for number in range(300))

    text = told(plan(">".join(["start>b:match", *names]), b=branch(condition), **dict.fromkeys(names, send())))

    assert (text.count("1 == 299"), text.count("Only if `b` says yes")) == (1, 200)


def test_a_large_constant_that_many_steps_read_does_not_multiply_in_the_prose(told):
    names = [f"n{number}" for number in range(500)]

    text = told(
        plan(">".join(["start>t", *names]), t=transform("x" * 200_000), **dict.fromkeys(names, send(expr("t"))))
    )

    assert text.count("x" * 200_000) == 1
    assert "With `value`: `t`, which comes to 200,002 characters." in text


def test_a_clone_begins_with_its_warning(cast):
    clone, _ = clones.clone(cast.agent, drafted(cast, plan("start>a"), plan_id="first").pk)

    assert prose(cast.agent, clone.pk).startswith("This is a clone of `first`.")


def test_it_is_only_for_those_who_may_read_the_plan(cast):
    with refused("not_found"):
        prose(cast.author, drafted(cast, plan("start>a")).pk)


@pytest.mark.parametrize(
    ("of_plan", "of_list", "words"),
    [
        (1, None, "go one at a time, in order"),
        (1, 5, "go one at a time, in order"),
        (5, 1, "go one at a time, in order"),
        (2, None, "run up to 2 at once, in any order"),
        (5, 3, "run up to 3 at once, in any order"),
    ],
)
def test_a_list_is_said_to_go_in_order_only_where_it_does(told, of_plan, of_list, words):
    each = send(expr("item"), for_each={"items": [1, 2, 3], "max_items": 3, "max_parallel": of_list})

    assert f"The calls {words}." in told(plan("start>each", each=each, limits={"max_parallel": of_plan}))


ITEMS = {"items": [1, 2], "max_items": 2}


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"kind": "wait", "seconds": 90_000.1}, "`a`: wait 1 day, 1 hour and 0.1 seconds."),
        ({"kind": "wait", "seconds": 0}, "`a`: wait 0 seconds."),
        ({"kind": "wait", "until": "2020-05-04T09:00+02:00"}, "wait until `2020-05-04 09:00:00+02:00`, or go on"),
        (
            call("test.look", poll={"until": "result.value > 2", "every": 30, "max_seconds": 600}),
            "again every 30 seconds, until `result.value` is more than `2`; it fails if that takes over 10 minutes.",
        ),
        (send(confirm=True), "A person must confirm the real arguments of this call"),
        (send(confirm=True, for_each=ITEMS), "of all its calls, before the first is made"),
        (send(reuse=True), "its recorded result is used instead"),
        (send(for_each=ITEMS), "no further one is begun and the step fails"),
        (send(for_each=ITEMS | {"on_error": "continue"}), "the others are still made and the step succeeds"),
    ],
)
def test_a_step_says_what_it_waits_for_and_what_a_failure_does(told, node, words):
    assert words in told(plan("start>a", a=node))


def test_a_rollback_is_said_to_follow_a_call_that_may_have_happened(told):
    text = told(plan("start>a:error>undo", a=send(on_indeterminate="fail"), undo=send()))

    assert "this call may have happened as well" in text
    assert "Only if `a` fails or nobody knows whether it happened" in text
    assert "Only if `a` fails or is declined." in told(plan("start>a:error>undo", a=send(confirm=True), undo=send()))


def test_an_argument_with_no_guard_is_said_to_be_shown_to_a_person():
    document = parse_document(plan("start>a>z", z=send(expr("a"), guards={})))

    text = as_text([], describe_steps(Analysis(document, catalog().facts())).values())

    assert "With `value`: a value that a person is shown first" in text
