"""Fixtures that change what the test tools do."""

import dataclasses
import threading

import pytest

from plangate.catalog.registry import catalog
from tests.support.documents import plan, send


@pytest.fixture
def behave(monkeypatch):
    """Replaces what a tool does, and leaves its facts."""

    def replace(name, behaviour):
        tool = dataclasses.replace(catalog().tool(name), invoke=lambda ctx, args: behaviour())
        monkeypatch.setitem(catalog().python.listing.tools, name, tool)

    return replace


class SlowPayment:
    """Its first attempt outlasts the run's patience, and succeeds when it is told to. Later ones do `again`."""

    def __init__(self, runner, behave):
        self.again, self._may_return, self._is_first = lambda: "second", threading.Event(), True
        behave("test.send", self._attempt)
        self.run = runner.run(plan("start>pay:error>voucher", pay=send(timeout=0.5)), "indeterminate_call")

    def _attempt(self):
        if not self._is_first:
            return self.again()
        self._is_first = False
        self._may_return.wait(60)
        return "first"

    def returns(self):
        self._may_return.set()
        return self.run.until(lambda history: history.frames[2].attempts[0].late_status)


@pytest.fixture
def slow(runner, behave):
    return SlowPayment(runner, behave)
