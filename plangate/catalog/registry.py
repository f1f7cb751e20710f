"""The catalog of this process: every tool and model that the operator has declared."""

import atexit
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import msgspec

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts, summary_of
from plangate.catalog.entries import Model, Tool
from plangate.catalog.python_tools import python_tools
from plangate.catalog.secrets import Masker
from plangate.catalog.settings import CatalogSettings
from plangate.common import jsontext
from plangate.common.environment import environment
from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.catalog.mcp.server import Server


class Catalog:
    def __init__(self, module_names: Iterable[str], settings: CatalogSettings, stand_ins: Iterable[Model] = ()) -> None:
        """`stand_ins` take the place of the configured models, in the tests of a tool's author."""
        functions = python_tools(module_names)
        # After the tools modules, since one of them may load a .env file.
        self.mask = Masker(settings.secret_names())
        self._tools = _by_name(functions + _http_tools(settings, self.mask), settings)
        self._models = {model.facts.name: model for model in stand_ins} or _models(settings, self.mask)
        self._servers = _servers(settings, self.mask)
        self._fixed_facts = Facts(
            {name: tool.facts for name, tool in self._tools.items()},
            {name: model.facts for name, model in self._models.items()},
            summaries=_summaries(self._tools.values()),
        )

    def facts(self) -> Facts:
        if not self._servers:
            return self._fixed_facts
        offered = self.tools()
        tools = {tool.facts.name: tool.facts for tool in offered}
        reasons = {name: why for server in self._servers.values() for name, why in server.listing.unavailable.items()}
        return Facts(tools, self._fixed_facts.models, reasons, _summaries(offered))

    def tools(self) -> list[Tool]:
        """In order of name, without those of a server that is down."""
        for server in self._servers.values():
            server.ask_if_stale()
        found = dict(self._tools)
        for server in self._servers.values():
            server.wait_briefly()
            found |= server.listing.tools
        return [found[name] for name in sorted(found)]

    def tool(self, name: str) -> Tool | None:
        """Asks no server, so an MCP tool is found only after `facts`, `tools` or `changed`."""
        if tool := self._tools.get(name):
            return tool
        server = self._servers.get(_prefix(name))
        return server.last_known.get(name) if server else None

    def is_faulty(self, name: str) -> bool:
        """Whether an MCP server lists a tool of this name that can't be used."""
        server = self._servers.get(_prefix(name))
        return server is not None and name in server.listing.faulty

    def model(self, name: str) -> Model | None:
        return self._models.get(name)

    def changed(self, facts: Facts) -> str | None:
        """A sentence on the first of these tools and models that is gone, unavailable or different."""
        concerned = [self._servers[prefix] for prefix in self._servers.keys() & map(_prefix, facts.tools)]
        for answer in [server.ask() for server in concerned]:
            answer.result()
        return next((change for _, change in self.changes(facts)), None)

    def changes(self, facts: Facts) -> Iterator[tuple[ToolFacts | ModelFacts, str]]:
        """Like `changed`, but each of them, and by what the servers last listed."""
        reasons = {name: why for server in self._servers.values() for name, why in server.listing.unavailable.items()}
        for name, frozen in facts.tools.items():
            if reason := reasons.get(name) or reasons.get(_prefix(name)):
                yield frozen, f"The tool `{name}` can't be used now. {reason}"
            elif change := _change(f"The tool `{name}`", frozen, self.tool(name)):
                yield frozen, change
        for name, frozen_model in facts.models.items():
            if change := _change(f"The model `{name}`", frozen_model, self.model(name)):
                yield frozen_model, change

    def check_servers(self) -> None:
        """For start-up: logs why a server or one of its tools can't be used. It waits for none of them."""
        for server in self._servers.values():
            server.check()

    def close(self) -> None:
        for server in self._servers.values():
            server.close()


# The three adapters below are imported only where they are configured: mcp and httpx are slow to load.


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


def _servers(settings: CatalogSettings, mask: Callable[[str], str]) -> dict[str, "Server"]:
    if not settings.mcp:
        return {}
    from plangate.catalog.mcp.server import Server

    return {name: Server(name, server, mask) for name, server in settings.mcp.items()}


def _summaries(tools: Iterable[Tool]) -> dict[str, str]:
    return {tool.facts.name: summary_of(tool.description) for tool in tools}


def _prefix(name: str) -> str:
    return name.partition(".")[0]


def _by_name(tools: list[Tool], settings: CatalogSettings) -> dict[str, Tool]:
    found: dict[str, Tool] = {}
    for tool in tools:
        name, target = tool.facts.name, tool.facts.target
        if (first := found.setdefault(name, tool)) is not tool:
            message = f"The tool `{name}` is declared twice: by {first.facts.target} and by {target}."
            raise Refusal("invalid_setting", message, "Rename one of them.")
        if _prefix(name) in settings.mcp:
            message = f"The tool `{name}` ({target}) has a name that belongs to the MCP server `{_prefix(name)}`."
            raise Refusal("invalid_setting", message, "Rename the tool or the server.")
    return found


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
        else f"its {fact} was {was!r} and is {shown[fact]!r}"
        for fact, was in then.items()
        # `places` and `format` change only along with the target or the schema.
        if fact not in ("default", "places", "format") and not jsontext.same(was, now[fact])
    ]
    return f"{subject} has changed since the freeze: {'; '.join(changes)}." if changes else None


_loading = threading.RLock()
_catalog: Catalog | None = None


def catalog() -> Catalog:
    global _catalog
    if _catalog is None:
        with _loading:
            if _catalog is None:
                _catalog = Catalog(environment().tool_modules, CatalogSettings.from_file())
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
