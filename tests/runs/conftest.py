import dataclasses

import pytest

from plangate.catalog.registry import catalog
from tests.support.runs import at_fault_point, runner, worker  # noqa: F401


@pytest.fixture
def behave(monkeypatch):
    """Replaces what a tool does, and leaves its facts."""

    def replace(name, behaviour):
        tool = dataclasses.replace(catalog().tool(name), invoke=lambda ctx, args: behaviour())
        monkeypatch.setitem(catalog()._tools, name, tool)

    return replace
