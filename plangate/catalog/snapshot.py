"""A copy of the catalog for another process, which can check plans with it but can call nothing."""

from dataclasses import replace
from typing import NoReturn

from plangate.catalog.entries import FixedTools, Listing, NothingSent
from plangate.catalog.registry import Catalog, PythonTools, start_python_tools


class CatalogSnapshot(Catalog):
    """A catalog that can be pickled. It asks no MCP server, so it knows their tools as they were last listed."""

    def __init__(self, original: Catalog) -> None:
        facts, source = original.facts(), FixedTools([])
        tools = {tool.facts.name: replace(tool, invoke=_refuse) for tool in original.tools()}
        source.listing = Listing(tools, dict(facts.unavailable))
        self.mask, self._settings = original.mask, original._settings
        self._sources = [source]
        self._models = {name: replace(model, ask=_refuse) for name, model in original._models.items()}
        self._cached_facts = [source.listing], facts

    @property
    def python(self) -> PythonTools:  # type: ignore[override]
        """Starts a tool process for the rare request that opens an artifact with the operator's own resolver."""
        return start_python_tools()


def _refuse(*_: object) -> NoReturn:
    raise NothingSent("This process has only a snapshot of the catalog.")
