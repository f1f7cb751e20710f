"""Plans in each state, made through the services. `cast.agent` writes them, and `cast.approver` approves them."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import msgspec
import pytest

from plangate.catalog.python.source import ProcessTools
from plangate.catalog.registry import Catalog, catalog, using
from plangate.catalog.settings import CatalogSettings
from plangate.common.errors import Refusal
from plangate.plans import editing, lifecycle
from plangate.review import gate


def drafted(cast, document, by=None, plan_id=None):
    return editing.create(by or cast.agent, document, plan_id)[0]


def frozen(cast, document, by=None, plan_id=None):
    plan = drafted(cast, document, by, plan_id)
    return lifecycle.freeze(plan.author, plan.pk)


def approved(cast, document, by=None, plan_id=None):
    plan = frozen(cast, document, by, plan_id)
    return gate.approve(cast.approver, plan.pk, plan.digest)


@contextmanager
def refused(code):
    """Expects a Refusal with this code, and gives pytest's record of it."""
    with pytest.raises(Refusal) as raised:
        yield raised
    assert raised.value.code == code, raised.value.message
    assert raised.value.message
    assert raised.value.fix


def no_python_tools():
    """A context in which the catalog has only what `plangate.toml` declares."""
    settings = CatalogSettings.from_file()
    return using(Catalog(ProcessTools([], settings), settings))


def tool_upgraded(name):
    """A context in which the catalog has another version of this tool."""
    tool = catalog().tool(name)
    upgraded = replace(tool, facts=msgspec.structs.replace(tool.facts, version="next"))
    return mock.patch.dict(catalog().python.listing.tools, {name: upgraded})
