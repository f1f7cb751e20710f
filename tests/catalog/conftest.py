import sys
import textwrap
import uuid

import pytest

from plangate import CallContext
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.registry import Catalog
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from tests.catalog.endpoint import serving


@pytest.fixture
def load(configure, tmp_path, monkeypatch):
    """Makes a catalog from the text of `plangate.toml`, and of a tools module that is loaded in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    loaded = []

    def load(toml="", python=None):
        configure(textwrap.dedent(toml))
        modules = [f"tools_{uuid.uuid4().hex}"] if python else []
        for name in modules:
            (tmp_path / f"{name}.py").write_text("from plangate import *\n" + textwrap.dedent(python))
            sys.path_importer_cache.pop(str(tmp_path), None)
        settings = CatalogSettings.from_file()
        loaded.append(Catalog(LocalTools(modules, home(), settings.secret_names()), settings))
        return loaded[-1]

    yield load
    for catalog in loaded:
        catalog.close()


@pytest.fixture
def ctx():
    return CallContext("plan", "node", 1, "key-1", timeout=30)


@pytest.fixture
def endpoint():
    with serving() as server:
        yield server
