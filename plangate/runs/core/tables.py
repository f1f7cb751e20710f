"""Value and artifact tables.

A table is an integer, with one bit for each remembered result that a frame can see. So a fan-out copies nothing, a
join is an OR, and neither costs more as a run grows long or wide.
"""

from collections.abc import Iterator
from typing import TypeAlias

from plangate.common.jsontext import Json
from plangate.runs.core.handles import ArtifactStore, Handle
from plangate.runs.core.payloads import Payload

Table: TypeAlias = int
EMPTY: Table = 0

_KEPT_DECODED = 32


class Results:
    """Every remembered result of one run. A table's bits index it."""

    def __init__(self) -> None:
        self._payloads: list[Payload] = []
        self._of_node: dict[str, Table] = {}
        self._with_artifact: dict[Handle, Table] = {}
        self._with_spill: dict[Handle, Table] = {}
        self._decoded: dict[int, Json] = {}

    def add(self, table: Table, node: str, payload: Payload) -> Table:
        """Gives `table` with this result in it."""
        bit = 1 << len(self._payloads)
        # A copy, or the value would keep its whole batch in memory.
        self._payloads.append(Payload(payload.raw.copy(), payload.spilled))
        self._of_node[node] = self._of_node.get(node, EMPTY) | bit
        for handle in payload.artifacts:
            self._with_artifact[handle] = self._with_artifact.get(handle, EMPTY) | bit
        if spill := payload.spill:
            self._with_spill[spill] = self._with_spill.get(spill, EMPTY) | bit
        return table | bit

    def find(self, table: Table, node: str) -> int:
        """Which result of that node the table holds. Raises KeyError if the node did not run on this route."""
        if found := table & self._of_node[node]:
            return found.bit_length() - 1
        raise KeyError(node)

    def value(self, table: Table, node: str, artifact_store: ArtifactStore) -> Json:
        index = self.find(table, node)
        if index not in self._decoded:
            if len(self._decoded) == _KEPT_DECODED:
                del self._decoded[next(iter(self._decoded))]
            self._decoded[index] = self._payloads[index].load(artifact_store)
        return self._decoded[index]

    def may_open(self, table: Table, handle: Handle) -> bool:
        return bool(table & self._with_artifact.get(handle, EMPTY))

    def handles(self, table: Table) -> Iterator[Handle]:
        """All that a frame with this table might need from storage."""
        for holders in (self._with_artifact, self._with_spill):
            yield from (handle for handle, bits in holders.items() if bits & table)
