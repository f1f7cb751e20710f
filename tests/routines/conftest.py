from dataclasses import replace

import msgspec
import pytest

from plangate.catalog.registry import catalog


@pytest.fixture(autouse=True)
def charge_counts_dollars(monkeypatch):
    tool = catalog().tool("test.charge")
    facts = msgspec.structs.replace(tool.facts, amount="cents / 100", unit="USD")
    monkeypatch.setitem(catalog().python.listing.tools, "test.charge", replace(tool, facts=facts))
