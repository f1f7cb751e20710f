from types import SimpleNamespace

import hypothesis
import pytest

from plangate.accounts.models import Account
from plangate.common import config
from plangate.common.environment import home
from tests.support.database import db, django_db_modify_db_settings, on_postgres, postgres, redis  # noqa: F401

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cast(db):  # noqa: F811
    """The standing accounts. `agent` belongs to `admin`, and `owned_agent` to `author_approver`."""

    def account(name, *roles, owner=None):
        return Account.objects.create(username=name, roles=list(roles), owner=owner)

    people = SimpleNamespace(
        author=account("author", "author"),
        approver=account("approver", "approver"),
        second_approver=account("second_approver", "approver"),
        author_approver=account("author_approver", "author", "approver"),
        auditor=account("auditor", "auditor"),
        admin=account("admin", "admin"),
    )
    people.agent = account("agent", "author", owner=people.admin)
    people.owned_agent = account("owned_agent", "author", owner=people.author_approver)
    return people


@pytest.fixture
def configure():
    """Writes `plangate.toml` for one test."""
    path = home() / "plangate.toml"

    def write(text):
        path.write_text(text)
        config.forget()

    yield write
    path.unlink(missing_ok=True)
    config.forget()
