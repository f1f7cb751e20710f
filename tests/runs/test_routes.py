"""Which nodes run, in which order, and with which values."""

import pytest

from plangate.runs import control
from tests.support.documents import JOIN, branch, call, expr, look, plan, select, send, transform
from tests.support.plans import approved, refused
from tests.support.tools import open_gate

ONE_AT_A_TIME = {"max_parallel": 1}
AMOUNT = {"amount": {"type": "integer"}}


def test_a_wave_follows_its_parents_order_and_then_node_ids(runner):
    run = runner.run(plan("start>m>b start>k>z k>y m>a>last", limits=ONE_AT_A_TIME))
    assert run.called == ["k", "m", "y", "z", "a", "b", "last"]


def test_a_finished_call_commits_while_its_sibling_is_in_flight_and_nothing_deeper_starts(runner):
    run = runner.start(plan("start>quick>deeper start>slow", slow=look(gate="sibling")))
    run.reaches("slow").settles("quick")
    assert run.events("node_entered", node="deeper") == []
    open_gate("sibling")
    assert run.ends().called[-1] == "deeper"


def test_calls_run_side_by_side_up_to_max_parallel(runner):
    held = {name: look(gate="side-by-side") for name in "abcde"}
    run = runner.start(plan(" ".join(f"start>{name}" for name in held), limits={"max_parallel": 3}, **held))
    run.reaches("a").reaches("b").reaches("c")
    assert [event["node"] for event in run.events("node_entered")] == ["start", "a", "b", "c"]
    open_gate("side-by-side")
    assert sorted(run.ends().called) == list("abcde")


def test_each_route_has_its_own_values_and_its_own_key(runner):
    seen = look(expr("default(left, 0) + default(right, 0)"))
    run = runner.run(plan("start>left>both start>right>both", left=transform(1), right=transform(20), both=seen))
    assert sorted(run.got("both")) == [1, 20]
    assert len({line["key"] for line in run.invocations}) == 2


def test_a_join_merges_the_tables_of_the_arrivals_from_one_frame_of_its_fork(runner):
    run = runner.run(
        plan(
            "start>one>fork start>two>fork fork>short>meet fork>long>longer>meet>after",
            one=transform(1),
            two=transform(2),
            fork=transform(expr("default(one, 0) + default(two, 0)")),
            short=transform(expr("fork * 10")),
            longer=transform(expr("fork")),
            meet=JOIN,
            after=look(expr("short + longer")),
        )
    )
    assert sorted(run.got("after")) == [11, 22]
    assert (len(run.events("node_entered", node="meet")), len(run.events("node_settled", node="meet"))) == (4, 2)


def test_a_starved_join_names_the_route_that_never_came(runner):
    document = plan("start>here>meet start>ask:match>absent>meet", ask=branch("false"), meet=JOIN)
    run = runner.run(document, "join_unsatisfiable")
    assert run.history.stop.message == "The join `meet` waited for `absent`, which never came."


@pytest.mark.parametrize(("label", "called"), [("red", ["a", "b"]), ("default", ["other"]), ("blue", ["other"])])
def test_select_takes_default_only_where_no_case_matches(runner, label, called):
    document = plan("start>pick:case:red>a pick:case:red>b pick:default>other", pick=select(repr(label)))
    assert sorted(runner.run(document).called) == called


@pytest.mark.parametrize("node", [branch("start.amount"), select("start.amount"), transform(expr("1 // start.amount"))])
def test_a_node_that_can_not_be_computed_fires_only_its_error_edge(runner, node):
    otherwise = {"branch": "no_match", "select": "default", "transform": "ok"}[node["kind"]]
    document = plan(f"start>it:error>mend it:{otherwise}>on", fields=AMOUNT, it=node, mend=look(expr("it.error.code")))
    run = runner.run(document, amount=0)
    assert (run.called, run.got("mend"), run.row.handled_failures) == (["mend"], ["expression_failed"], 1)


def test_an_unhandled_failure_enters_nothing_more_and_records_the_calls_in_flight(runner):
    nodes = {"a": send(script=["fail"]), "b": send(gate="in-flight")}
    run = runner.start(plan("start>a start>b>deeper start>c", limits={"max_parallel": 2}, **nodes)).settles("a")
    assert run.row.outcome == "running"
    open_gate("in-flight")
    run.ends("node_failed").resume().ends("node_failed")
    assert (sorted(run.called), run.value("b")) == (["a", "b"], {"value": None})
    assert run.history.stop.message == "`a` failed, and has no `error` edge: RuntimeError: scripted fail"


@pytest.mark.parametrize(
    ("guard", "amount", "code"), [({"maximum": 10}, 11, "guard_failed"), (True, "eleven", "invalid_args")]
)
def test_an_open_argument_is_checked_just_before_the_call(runner, guard, amount, code):
    charge = call("test.charge", {"cents": expr("due.value")}, guards={"cents": guard})
    run = runner.run(plan("start>due>pay", due=look(amount), pay=charge), "node_failed")
    assert (run.called, run.value("pay")["error"]["code"]) == (["due"], code)
    assert "args" not in run.events("node_entered", node="pay")[0]


@pytest.mark.parametrize(("max_steps", "stop"), [(5, None), (4, "budget_exhausted"), (3, "budget_exhausted")])
def test_max_steps_counts_settled_frames_and_not_parked_ones(runner, max_steps, stop):
    run = runner.run(plan("start>a>meet start>b>meet>z", limits={"max_steps": max_steps}, meet=JOIN), stop)
    assert len(run.events("node_settled")) == max_steps


def test_integers_and_characters_reach_the_tool_and_the_history_exactly(runner):
    exact = {"big": 2**80 + 1, "text": "nul\x00 bidi\u202e astral\U0001f9fe", "whole": 1.0}
    run = runner.run(plan("start>a", fields={"it": True}, a=look(expr("start.it"))), it=exact)
    for seen in (run.got("a")[0], run.events("node_entered", node="a")[0]["args"]["value"], run.value("a")["value"]):
        assert repr(seen) == repr(exact)


def test_bad_input_names_every_fault_and_the_plan_can_still_run(runner, cast):
    fields = AMOUNT | {"note": {"type": "string"}, "mode": {"default": "dry"}}
    waiting = approved(cast, plan("start>a", fields=fields))
    with refused("invalid_input") as raised:
        control.start(cast.agent, waiting.pk, {"amount": "3", "extra": 1})
    assert raised.value.details["fields"].keys() == {"amount", "note", "extra"}
    _, state = control.start(cast.agent, waiting.pk, {"amount": 3, "note": ""})
    assert bytes(state.started.input) == b'{"amount":3,"mode":"dry","note":""}'
