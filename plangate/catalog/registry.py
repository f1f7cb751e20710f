"""The catalog of this process: every tool and model that the operator has declared."""

import threading
from collections.abc import Iterable

import msgspec

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.catalog.entries import Model, Tool
from plangate.catalog.python_tools import python_tools
from plangate.catalog.secrets import Masker
from plangate.common import jsontext
from plangate.common.environment import environment
from plangate.common.errors import Refusal


class Catalog:
    def __init__(self, module_names: Iterable[str]) -> None:
        self.mask = Masker([])
        self._tools = _by_name(python_tools(module_names))
        self._models: dict[str, Model] = {}
        self._facts = Facts({name: tool.facts for name, tool in self._tools.items()})

    def facts(self) -> Facts:
        return self._facts

    def tools(self) -> list[Tool]:
        return list(self._tools.values())

    def tool(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def model(self, name: str) -> Model | None:
        return self._models.get(name)

    def changed(self, facts: Facts) -> str | None:
        """A sentence on the first of these tools and models that is gone, unavailable or different."""
        for name, frozen in facts.tools.items():
            if change := _change(f"The tool `{name}`", frozen, self.tool(name)):
                return change
        for name, frozen_model in facts.models.items():
            if change := _change(f"The model `{name}`", frozen_model, self.model(name)):
                return change
        return None

    def close(self) -> None:
        pass


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    found: dict[str, Tool] = {}
    for tool in sorted(tools, key=lambda tool: tool.facts.name):
        if (first := found.setdefault(tool.facts.name, tool)) is not tool:
            message = f"The tool `{tool.facts.name}` is declared twice: {first.facts.target} and {tool.facts.target}."
            raise Refusal("invalid_setting", message, "Rename one of them.")
    return found


def _change(subject: str, frozen: ToolFacts | ModelFacts, entry: Tool | Model | None) -> str | None:
    if entry is None:
        return f"{subject} is no longer in the catalog."
    if jsontext.same(frozen, entry.facts):
        return None
    then, now = msgspec.structs.asdict(frozen), msgspec.structs.asdict(entry.facts)
    changes = [
        "its argument schema is different" if fact == "args_schema" else f"its {fact} was {was!r} and is {now[fact]!r}"
        for fact, was in then.items()
        if fact != "default" and not jsontext.same(was, now[fact])
    ]
    return f"{subject} has changed since the freeze: {'; '.join(changes)}." if changes else None


_loading = threading.RLock()
_catalog: Catalog | None = None


def catalog() -> Catalog:
    global _catalog
    if _catalog is None:
        with _loading:
            _catalog = _catalog or Catalog(environment().tool_modules)
    return _catalog


def forget() -> None:
    """Closes this process's catalog, so that the next `catalog()` loads it again."""
    global _catalog
    with _loading:
        if _catalog:
            _catalog.close()
        _catalog = None
