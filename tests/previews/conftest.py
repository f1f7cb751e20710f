import pytest

from plangate.catalog import registry
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, Model
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from tests.previews import tools


@pytest.fixture
def shop(monkeypatch):
    """The tools of `tools.py`, in this process, and an ungated model that never gives the same answer twice."""
    monkeypatch.setattr(tools, "data", {"order": {"id": 7, "cents": 100}})
    monkeypatch.setattr(tools, "calls", [])

    def write(*_):
        tools.calls.append(("write",))
        return Answer(f"Draft {tools.calls.count(('write',))}", {})

    model = Model(ModelFacts("writer", "m", "nowhere", default=True), write, gated=False)
    with registry.using(registry.Catalog(LocalTools([tools.__name__], home(), []), CatalogSettings(), [model])):
        yield tools
