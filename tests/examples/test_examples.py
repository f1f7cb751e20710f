"""The examples and the helper for tool authors, each under a pytest of its own, as in a user's project."""

from tests.examples.authors import pytest_says
from tests.support.install import ROOT

AUTHORS_TESTS = """
import os, sys, threading, time
import pytest
from plangate import OutcomeUnknown, tool
from plangate.testing import run_plan

def send_to_bank(cents):
    raise AssertionError("not mocked")

@tool(name="pay", effect="write")
def pay(cents: int):
    return send_to_bank(cents)

def paying(cents, **fields):
    nodes = {"start": {"kind": "entry"}, "pay": {"kind": "call", "tool": "pay", "args": {"cents": cents}, **fields}}
    return {"nodes": nodes, "edges": [{"from": "start", "to": "pay"}]}

def test_a_mock_and_the_environment_reach_the_tool(monkeypatch):
    monkeypatch.setitem(globals(), "send_to_bank", lambda cents: os.environ["DATABASE_URL"])
    result = run_plan(paying(5), tools=[sys.modules[__name__]], toml="[policy]\\napprovals = 2")
    assert result.values["pay"].endswith("real.sqlite3")
    assert result.calls == [("pay", "pay", {"cents": 5})]

def test_a_call_in_doubt_halts(monkeypatch):
    def drop(cents):
        raise OutcomeUnknown
    monkeypatch.setitem(globals(), "send_to_bank", drop)
    assert run_plan(paying(5), tools=[__name__]).stop == "indeterminate_call"

def test_ninety_days_pass_for_the_run_and_not_for_the_tool(monkeypatch):
    monkeypatch.setitem(globals(), "send_to_bank", lambda cents: time.time())
    plan = paying(5)
    plan["nodes"]["nap"] = {"kind": "wait", "seconds": 90 * 86400}
    plan["edges"] = [{"from": "start", "to": "nap"}, {"from": "nap", "to": "pay"}]
    result = run_plan(plan, tools=[__name__])
    assert (result.duration.days, result.values["pay"] <= time.time()) == (90, True)

RULE = 'policy.rules = [{tools = ["pay"], authors = ["ops"], approvers = ["finance"], approvals = 2}]'

def test_a_question_gets_all_the_votes_that_the_policy_asks_for(monkeypatch):
    monkeypatch.setitem(globals(), "send_to_bank", lambda cents: "sent")
    result = run_plan(paying(5, confirm=True), tools=[__name__], toml=RULE, confirm={"pay": True})
    assert (result.values["pay"], result.questions) == ("sent", [("pay", "confirm", [{"cents": 5}])])

def test_a_question_that_the_test_did_not_expect_fails_it():
    with pytest.raises(AssertionError, match="`pay` waits for a person"):
        run_plan(paying(5, confirm=True), tools=[__name__])

pending = threading.local()

@tool(name="book", effect="write")
def book(entry: str):
    vars(pending).setdefault("entries", []).append(entry)
    if entry == "bad":
        os.chdir("..")
        raise ValueError
    return pending.entries, os.getcwd()

def test_a_failed_call_leaves_the_next_neither_its_work_nor_its_folder():
    plan, folder = paying(5), os.getcwd()
    plan["nodes"]["pay"] = {"kind": "call", "tool": "book", "args": {"entry": "bad"}}
    plan["nodes"]["next"] = {"kind": "call", "tool": "book", "args": {"entry": "good"}}
    plan["edges"].append({"from": "pay", "to": "next", "handle": "error"})
    assert run_plan(plan, tools=[__name__]).values["next"] == [["good"], folder]

def test_a_module_with_a_django_project_is_refused_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "with_django.py").write_text("import django; django.setup()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AssertionError, match="another Django project"):
        run_plan(paying(5), tools=[__name__, "with_django"])

prices = []

@tool(name="price", effect="read", gated=False)
def price() -> int:
    return prices.pop(0)

def paying_what(source):
    plan = paying({"$expr": "source"})
    plan["nodes"]["source"] = source
    return plan | {"edges": [{"from": "start", "to": "source"}, {"from": "source", "to": "pay"}]}

def test_a_price_that_changes_after_the_preview_is_a_question():
    prices[:] = [5, 9]
    result = run_plan(paying_what({"kind": "call", "tool": "price"}), tools=[__name__], confirm={"pay": False})
    assert (result.shown[0].args, result.questions) == ({"cents": 5}, [("pay", "changed", [{"cents": 9}])])

def test_a_stand_in_for_a_model_is_gated_as_the_model_is():
    plan, options = paying_what({"kind": "reason", "prompt": "?", "output": True}), {"answers": {"source": 7}}
    with pytest.raises(AssertionError, match="unguarded_argument"):
        run_plan(plan, tools=[__name__], **options)
    toml = 'models.m = {url = "http://127.0.0.1/v1", model = "m", gated = false}'
    assert run_plan(plan, tools=[__name__], toml=toml, **options).shown[0].args == {"cents": 7}

def test_nobody_is_told_of_a_test(monkeypatch):
    run_plan({"nodes": {"start": {"kind": "entry"}}})  # It sets Django up for the import below.
    from plangate.notices import delivering
    monkeypatch.setitem(globals(), "send_to_bank", lambda cents: "sent")
    monkeypatch.setattr(delivering, "send", lambda *delivery: sent.append(delivery))
    sent, toml = [], 'notices.urls = ["json://127.0.0.1:1/"]'
    assert (run_plan(paying(5), tools=[__name__], toml=toml).outcome, sent) == ("completed", [])

def test_a_routine_runs_one_instance_with_the_input(monkeypatch):
    monkeypatch.setitem(globals(), "send_to_bank", lambda cents: "sent")
    cents = {"type": "integer", "minimum": 1, "maximum": 50}
    plan = paying({"$expr": "start.cents"}, guards={"cents": cents}) | {"routine": {"days": 7, "runs_per_day": 1}}
    plan["nodes"]["start"]["fields"] = {"cents": cents}
    for _ in range(2):
        assert run_plan(plan, tools=[__name__], input={"cents": 5}).calls == [("pay", "pay", {"cents": 5})]
    with pytest.raises(AssertionError, match="invalid_input"):
        run_plan(plan, tools=[__name__], input={"cents": 51})

def test_blocking_issues_fail_the_test():
    with pytest.raises(AssertionError, match="invalid_args"):
        run_plan(paying("five"), tools=[__name__])
"""


def test_the_example_plans_do_what_they_say():
    assert "\n11 passed" in (output := pytest_says(ROOT / "examples")), output


def test_the_helper_runs_in_the_authors_process_and_leaves_their_install_alone(tmp_path):
    (tmp_path / "test_pay.py").write_text(AUTHORS_TESTS)
    real = tmp_path / "real"
    real.mkdir()
    output = pytest_says(tmp_path, PLANGATE_HOME=str(real), DATABASE_URL=f"sqlite:///{real}/real.sqlite3")
    assert "\n12 passed" in output, output
    assert not list(real.iterdir())
