"""Calls outside a run: only to what is ungated at that moment, and always recorded."""

import hashlib
import threading
from dataclasses import replace

import msgspec
import pytest

from plangate.catalog import registry
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, Model
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from plangate.common.jsontext import decode, encode
from plangate.plans.core.nodes import NODE
from plangate.runs.core.evaluation import Arguments
from plangate.runs.core.program import Step
from plangate.runs.executor.slots import CallSlots
from plangate.runs.lookups import look_up
from plangate.runs.models import Lookup
from tests.runs import counted_tools
from tests.support.documents import call, plan
from tests.support.plans import drafted, refused
from tests.support.programs import wait_for


@pytest.fixture(autouse=True)
def offered(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a-secret-value")
    monkeypatch.setenv("CITY", "Oslo")
    monkeypatch.setattr(counted_tools, "looked", [])
    models = [
        Model(ModelFacts(name, "m", "nowhere"), lambda *_: Answer("Dear Ada", {}), gated=name == "closed")
        for name in ("open", "closed")
    ]
    python = LocalTools(["tests.support.tools", counted_tools.__name__], home(), ["SHOP_KEY"])
    with registry.using(registry.Catalog(python, CatalogSettings(), models)):
        yield python.listing.tools


def step_of(node):
    return Step("a", NODE.validate_python(node), {}, registry.catalog().facts())


def peek(account, key, step=None, **options):
    return look_up(account, step or step_of(call("t.peek")), Arguments(encode({"key": key}), frozenset()), **options)


def ask(account, model):
    step = step_of({"kind": "reason", "prompt": "Write.", "output": True, "model": model})
    return look_up(account, step, Arguments(b'{"to":"Ada"}', frozenset()))


def test_a_look_up_is_recorded_with_a_hash_of_its_result(cast):
    draft = drafted(cast, plan("start>a"))
    found = peek(cast.agent, "CITY", plan_id=draft.pk)
    row = Lookup.objects.get()
    assert bytes(found.value.raw) == b'"Oslo"'
    assert (row.account, row.at, row.plan, row.tool, row.args) == (
        cast.agent,
        found.at,
        draft,
        "t.peek",
        '{"key":"CITY"}',
    )
    assert (row.status, row.result_sha256) == ("ok", hashlib.sha256(b'"Oslo"').hexdigest())


def test_a_secret_is_masked_in_a_result_and_in_an_error(cast):
    result, failure = peek(cast.agent, "SHOP_KEY"), peek(cast.agent, "a-secret-value")
    assert (result.attempt.error, failure.attempt.error.code) == (None, "tool_failed")
    assert b"a-secret-value" not in bytes(result.value.raw) + bytes(failure.value.raw)
    assert [row.status for row in Lookup.objects.order_by("pk")] == ["ok", "failed"]


def test_an_ungated_model_is_recorded_with_its_prompt(cast):
    assert bytes(ask(cast.agent, "open").value.raw) == b'"Dear Ada"'
    assert decode(Lookup.objects.get().args) == {"prompt": "Write.", "args": {"to": "Ada"}}


def test_nothing_else_is_called(cast, offered, configure):
    step, tool = step_of(call("t.peek")), offered["t.peek"]
    for gated in ("test.look", "t.pay"):
        with refused("forbidden"):
            peek(cast.agent, "CITY", step_of(call(gated)))
    with refused("forbidden"):
        ask(cast.agent, "closed")
    with refused("forbidden"):
        peek(cast.approver, "CITY")
    offered["t.peek"] = replace(tool, gated=True)
    with refused("forbidden"):
        peek(cast.agent, "CITY", step)
    offered["t.peek"] = replace(tool, facts=msgspec.structs.replace(tool.facts, version="2"))
    with refused("tool_changed"):
        peek(cast.agent, "CITY", step)
    offered["t.peek"] = tool
    configure('[[policy.rules]]\ntools = ["t.*"]\nauthors = ["finance"]')
    with refused("forbidden"):
        peek(cast.agent, "CITY", step)
    assert (counted_tools.looked, Lookup.objects.count()) == ([], 0)


def test_the_steps_timeout_is_a_failure_and_the_callers_is_not(cast):
    assert peek(cast.agent, "slow", step_of(call("t.peek", timeout=0.01))).attempt.error.code == "timeout"
    with pytest.raises(TimeoutError):
        peek(cast.agent, "slow", seconds=0.01)
    assert [row.status for row in Lookup.objects.order_by("pk")] == ["failed", "unknown"]


def test_a_look_up_waits_its_turn_under_the_limits(cast):
    slots = CallSlots(10, {"t.*": 1})
    assert slots.acquire(0, "t.pay", 1, print)
    with pytest.raises(TimeoutError):
        peek(cast.agent, "CITY", slots=slots, seconds=0.01)
    slots.release(0, "t.pay")
    for _ in range(2):
        peek(cast.agent, "CITY", slots=slots, seconds=30)
    assert counted_tools.looked == ["CITY", "CITY"]


def test_a_look_up_is_timed_and_counts_as_overdue_while_it_hangs(cast, behave):
    slots, may_return = CallSlots(10, {}), threading.Event()
    behave("t.peek", lambda: may_return.wait(60) and "late")
    peek(cast.agent, "CITY", step_of(call("t.peek", timeout=0.01)), slots=slots)
    report = slots.report()
    may_return.set()
    assert (report.calls_overdue, report.is_clogged) == ({"t.peek": 1}, True)
    wait_for(lambda: not slots.report().calls_overdue, "the call's return")
    assert (slots.report().calls_in_flight, sum(slots.report().call_times["t.peek"].counts)) == ({"t.peek": 0}, 1)
