"""The catalog of this process: every tool and model that the operator has declared."""

import atexit
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import closing, contextmanager
from functools import cache
from typing import Protocol

import msgspec

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts, summary_of
from plangate.catalog.entries import FixedTools, Listing, Model, Resolver, Tool, ToolSource, by_name
from plangate.catalog.python.source import ProcessTools
from plangate.catalog.secrets import Masker
from plangate.catalog.settings import CatalogSettings
from plangate.common import jsontext
from plangate.common.environment import environment
from plangate.common.errors import Refusal


class PythonTools(ToolSource, Protocol):
    """The operator's code: `ProcessTools` in a server, and `LocalTools` in the tests of a tool's author."""

    mask: Masker
    """For all declared secrets, also those that a tools module sets as it loads."""

    def wait_until_loaded(self) -> None: ...

    def resolver(self, reference: str) -> Resolver: ...


class Catalog:
    def __init__(self, python: PythonTools, settings: CatalogSettings, stand_ins: Iterable[Model] = ()) -> None:
        """`stand_ins` take the place of the configured models, in the tests of a tool's author."""
        # First, since a tools module may load secrets from a .env file.
        python.wait_until_loaded()
        self.python, self.mask, self._settings = python, python.mask, settings
        endpoints = _http_tools(settings, self.mask)
        _check_names([*python.listing.tools.values(), *endpoints], settings)
        self._models = {model.facts.name: model for model in stand_ins} or _models(settings, self.mask)
        self._sources: list[ToolSource] = [python, FixedTools(endpoints), *_servers(settings, self.mask)]
        self._cached_facts: tuple[list[Listing], Facts] = [], Facts()

    def facts(self) -> Facts:
        listings, (cached_for, facts) = self._fresh_listings(), self._cached_facts
        if listings != cached_for:
            tools = _sorted_tools(listings)
            facts = Facts(
                {tool.facts.name: tool.facts for tool in tools},
                {name: model.facts for name, model in self._models.items()},
                _unavailable(listings),
                {tool.facts.name: summary_of(tool.description) for tool in tools},
                _ungated([*tools, *self._models.values()]),
            )
            self._cached_facts = listings, facts
        return facts

    def tools(self) -> list[Tool]:
        """In order of name, without those of a source that is down."""
        return _sorted_tools(self._fresh_listings())

    def tool_names(self, wait_seconds: float | None) -> list[str]:
        """Without those of an MCP server that has not listed them in that time."""
        refreshes = [source.refresh_for(self._settings.mcp) for source in self._sources]
        futures.wait(list(filter(None, refreshes)), wait_seconds)
        return [name for source in self._sources for name in source.listing.tools]

    def _fresh_listings(self) -> list[Listing]:
        for source in self._sources:
            source.refresh_if_stale()
        for source in self._sources:
            source.wait_briefly()
        return [source.listing for source in self._sources]

    def tool(self, name: str) -> Tool | None:
        """The tool as last listed. An MCP tool is found only after `facts`, `tools` or `changed` has been called."""
        for source in self._sources:
            if tool := source.find(name):
                return tool
        return None

    def is_faulty(self, name: str) -> bool:
        """Whether a source lists a tool of this name that can't be used."""
        return any(name in source.listing.faulty for source in self._sources)

    def is_out_of_reach(self, name: str) -> bool:
        """Whether the tool or its source can't be used now, by what the sources last listed."""
        return not _unavailable(source.listing for source in self._sources).keys().isdisjoint({name, _prefix(name)})

    def model(self, name: str) -> Model | None:
        return self._models.get(name)

    def queues(self, facts: Facts) -> dict[str, str]:
        """The queues that the operator has named for these tools and models, each with one of them that needs it.

        It goes by the settings alone, so a worker also knows the queue of a tool that it can't load.
        """
        settings = self._settings
        models = [(name, settings.models.get(name)) for name in facts.models]
        tools = [
            (name, settings.http.get(name) or settings.mcp.get(_prefix(name)) or settings.python)
            for name in facts.tools
        ]
        return {source.queue: name for name, source in models + tools if source and source.queue}

    def changed(self, facts: Facts) -> str | None:
        """A sentence on the first of these tools and models that is gone, unavailable or different."""
        for refresh in [source.refresh_for(facts.tools) for source in self._sources]:
            if refresh:
                refresh.result()
        return next((change for _, change in self.changes(facts)), None)

    def changes(self, facts: Facts) -> Iterator[tuple[ToolFacts | ModelFacts, str]]:
        """Like `changed`, but each of them, and by what the sources last listed."""
        reasons = _unavailable(source.listing for source in self._sources)
        for name, frozen in facts.tools.items():
            if reason := reasons.get(name) or reasons.get(_prefix(name)):
                yield frozen, f"The tool `{name}` can't be used now. {reason}"
            elif change := _change(f"The tool `{name}`", frozen, self.tool(name)):
                yield frozen, change
        for name, frozen_model in facts.models.items():
            if change := _change(f"The model `{name}`", frozen_model, self.model(name)):
                yield frozen_model, change

    def check_servers(self) -> None:
        """For start-up: logs why a source or one of its tools can't be used. It waits for none of them."""
        for source in self._sources:
            source.check()

    def close(self) -> None:
        for source in self._sources:
            source.close()


# The three adapters below are imported only where they are configured: mcp and httpx2 are slow to load.


def _http_tools(settings: CatalogSettings, mask: Callable[[str], str]) -> list[Tool]:
    if not settings.http:
        return []
    from plangate.catalog.http_tools import http_tool

    return [http_tool(name, endpoint, mask) for name, endpoint in settings.http.items()]


def _models(settings: CatalogSettings, mask: Callable[[str], str]) -> dict[str, Model]:
    if not settings.models:
        return {}
    from plangate.catalog.chat_models import chat_model

    alone = len(settings.models) == 1
    return {name: chat_model(name, model, model.default or alone, mask) for name, model in settings.models.items()}


def _servers(settings: CatalogSettings, mask: Callable[[str], str]) -> list[ToolSource]:
    if not settings.mcp:
        return []
    from plangate.catalog.mcp.server import Server

    return [Server(name, server, mask) for name, server in settings.mcp.items()]


def _sorted_tools(listings: Iterable[Listing]) -> list[Tool]:
    return sorted((tool for listing in listings for tool in listing.tools.values()), key=lambda tool: tool.facts.name)


def _unavailable(listings: Iterable[Listing]) -> dict[str, str]:
    return {name: reason for listing in listings for name, reason in listing.unavailable.items()}


def _ungated(entries: list[Tool | Model]) -> frozenset[str]:
    """Where a tool and a model share a name, it counts only if both are ungated."""
    return frozenset({each.facts.name for each in entries} - {each.facts.name for each in entries if each.gated})


def _prefix(name: str) -> str:
    return name.partition(".")[0]


def _check_names(tools: list[Tool], settings: CatalogSettings) -> None:
    by_name(tools)
    for tool in tools:
        name, target = tool.facts.name, tool.facts.target
        if _prefix(name) in settings.mcp:
            message = f"The tool `{name}` ({target}) has a name that belongs to the MCP server `{_prefix(name)}`."
            raise Refusal("invalid_setting", message, "Rename the tool or the server.")


def _change(subject: str, frozen: ToolFacts | ModelFacts, entry: Tool | Model | None) -> str | None:
    if entry is None:
        return f"{subject} is no longer in the catalog."
    current = entry.facts_like(frozen)  # type: ignore[arg-type]
    if jsontext.same(frozen, current):
        return None
    # Only the present format hides a credential, so the message quotes that one.
    then, now, shown = map(msgspec.to_builtins, (frozen, current, entry.facts))
    changes = [
        "its argument schema is different"
        if fact == "args_schema"
        else f"its {fact} was {was!r} and is {repr(shown[fact]) if fact in shown else 'gone'}"
        for fact, was in then.items()
        # `places` and `format` change only along with the target or the schema.
        if fact not in ("default", "places", "format") and not jsontext.same(was, now.get(fact))
    ]
    return f"{subject} has changed since the freeze: {'; '.join(changes)}." if changes else None


_loading = threading.RLock()
_catalog: Catalog | None = None


@cache
def start_python_tools() -> ProcessTools:
    """Starts the tool process and does not wait, so that a server can load Django meanwhile."""
    python = ProcessTools(environment().tool_modules, CatalogSettings.from_file())
    atexit.register(python.close)
    return python


def catalog() -> Catalog:
    global _catalog
    if _catalog is None:
        with _loading:
            if _catalog is None:
                _catalog = Catalog(start_python_tools(), CatalogSettings.from_file())
                atexit.register(_catalog.close)
    return _catalog


@contextmanager
def using(temporary: Catalog) -> Iterator[None]:
    """Makes it this process's catalog for the block, and closes it afterwards."""
    global _catalog
    usual, _catalog = _catalog, temporary
    try:
        with closing(temporary):
            yield
    finally:
        _catalog = usual
