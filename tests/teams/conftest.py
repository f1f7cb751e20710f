import pytest

from plangate.accounts.models import Account
from plangate.catalog import registry
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from tests.console.conftest import visitor  # noqa: F401
from tests.teams import company_tools
from tests.teams.company import RULES


@pytest.fixture(autouse=True)
def _company(configure, monkeypatch):
    configure(RULES)
    monkeypatch.setattr(company_tools, "prices", {})
    python = LocalTools(["tests.support.tools", company_tools.__name__], home(), [])
    with registry.using(registry.Catalog(python, CatalogSettings())):
        yield


@pytest.fixture
def cast(cast):
    """`agent` is in hr. `approver` and `owned_agent` are in no group."""
    teams = {"fin": ["finance"], "second_fin": ["finance"], "ops": ["it"], "both": ["finance", "it"]}
    for name, groups in teams.items():
        setattr(cast, name, Account.objects.create(username=name, roles=["approver"], assigned_groups=groups))
    cast.agent.assigned_groups = ["hr"]
    cast.agent.save()
    return cast
