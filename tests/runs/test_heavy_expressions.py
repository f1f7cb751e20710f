"""Heavy expressions are evaluated in a child process, with the same outcome as in the worker's own."""

import pytest

from plangate.plans.core.expressions.evaluation import Evaluation
from plangate.runs import offloading
from plangate.runs.core import heavy
from tests.evidence.packs import exported, verified
from tests.support.documents import branch, call, expr, look, plan, transform

HEAVY = "len(start.text * 2000000)"
FIELDS = {"text": {"type": "string", "default": "x"}}


@pytest.fixture
def jobs(monkeypatch):
    """Which child got each job. Whatever this process evaluates must be light."""
    sent, spend = [], Evaluation.spend

    def spend_lightly(self, work):
        assert not hasattr(self.scope, "frame") or self.work_left <= heavy.LIGHT_WORK
        spend(self, work)

    for name in ("_SHORT_JOBS", "_LONG_JOBS"):
        child = getattr(offloading, name)
        monkeypatch.setattr(child, "call", lambda *a, name=name, call=child.call: sent.append(name) or call(*a))
    monkeypatch.setattr(Evaluation, "spend", spend_lightly)
    return sent


def test_light_expressions_stay_in_the_worker_even_where_they_fail(runner, jobs):
    nodes = {"a": transform(expr("len(start.text * 100000)")), "b": transform(expr("start.text.missing"))}
    runner.run(plan("start>a>b", fields=FIELDS, **nodes), "node_failed")
    assert jobs == []


def test_a_long_row_of_light_expressions_moves_to_the_child_once_the_run_s_budget_is_spent(runner, jobs, monkeypatch):
    monkeypatch.setattr(heavy.WorkBudget, "_PER_SECOND", 0)
    nodes = {f"n{number}": transform(expr("len(start.text * 900000)")) for number in range(12)}
    run = runner.run(plan(">".join(["start", *nodes]), fields=FIELDS, **nodes))
    assert {run.value(name) for name in nodes} == {900_000}
    assert 0 < len(jobs) < len(nodes)


def test_every_place_for_an_expression_can_be_heavy(runner, cast, jobs, monkeypatch):
    document = plan(
        "start>value>choice:match>each choice:no_match>other>each",
        fields=FIELDS,
        value=transform({"n": expr(HEAVY), "kept": {"$literal": {"$expr": 2**70}}}),
        choice=branch(f"{HEAVY} == value.n"),
        other=transform(1),
        each=look(
            expr(f"[item, default(other, 'none'), {HEAVY}]"), for_each={"items": expr(f"[{HEAVY}, 1]"), "max_items": 2}
        ),
    )
    run = runner.run(document)
    assert run.value("value") == {"n": 2_000_000, "kept": {"$expr": 2**70}}
    assert [each["value"] for each in run.value("each")] == [[2_000_000, "none", 2_000_000], [1, "none", 2_000_000]]
    assert jobs == ["_SHORT_JOBS"] * 5
    monkeypatch.undo()
    assert verified(exported(cast, run.id)).is_sealed


@pytest.mark.parametrize(
    ("expression", "message"),
    [(f"{HEAVY} / (len(start.text) - 1)", "zero"), ("len(start.text * 300000000)", "too much work")],
)
def test_a_heavy_expression_fails_its_node_with_its_own_message(runner, jobs, expression, message):
    run = runner.run(plan("start>a", fields=FIELDS, a=transform(expr(expression))), "node_failed")
    assert message in run.value("a")["error"]["message"]
    assert jobs.count("_LONG_JOBS") == (message == "too much work")


def test_a_heavy_expression_reads_the_artifacts_of_its_route_and_no_others(runner, jobs):
    texts = [str(number) for number in range(16)]
    files = call("test.make_file", {"text": expr("item")}, for_each={"items": texts, "max_items": 16})
    forged = "parse_json(replace(str(files[0]), 'note', 'other'))"
    document = plan(
        "start>files>all>forged",
        fields=FIELDS,
        files=files,
        all=transform(expr(f"[{HEAVY}, [read_text(file) for file in files]]")),
        forged=transform(expr(f"[{HEAVY}, read_text({forged})]")),
    )
    run = runner.run(document, "node_failed")
    assert run.value("all") == [2_000_000, texts]
    assert "not an artifact that was made on this route" in run.value("forged")["error"]["message"]
    assert len(jobs) < 12
