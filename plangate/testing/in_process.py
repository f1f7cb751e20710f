"""Calls the tools in the test's own process, and keeps calls apart as a tool process does."""

import dataclasses
import threading
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

from plangate.catalog.calls import ArtifactAccess, Call, Failure, call_tool
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.python.leftovers import Leftovers

ONE_DJANGO = "run_plan sets Django up for itself, so it can't share a process with another Django project"


class InProcessTools(LocalTools):
    def __init__(self, module_names: Iterable[str], home: Path, secret_names: Iterable[str]) -> None:
        # It would do nothing, and the module's queries would then go to Plangate's database.
        with mock.patch("django.setup", side_effect=RuntimeError(ONE_DJANGO)):
            super().__init__(module_names, home, secret_names)
        self._tools = dict(self.listing.tools)
        self._in_flight: set[int] = set()
        self._leftovers = Leftovers(self._in_flight)
        self.listing.tools.update({name: dataclasses.replace(tool, invoke=self) for name, tool in self._tools.items()})

    def call(self, facts: ToolFacts, call: Call, artifacts: ArtifactAccess) -> bytes | Failure:
        outcomes: list[bytes | Failure] = []

        def run() -> None:
            self._in_flight.add(id(call))
            outcomes.append(call_tool(self._tools[facts.name], call, artifacts))
            self._in_flight.remove(id(call))
            self._leftovers.clear(has_failed=isinstance(outcomes[0], Failure))

        thread = threading.Thread(target=run, name="call", daemon=True)
        thread.start()
        thread.join()
        return outcomes[0]
