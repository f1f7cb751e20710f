"""Tracks which earlier results each frame (one execution of a node) can see.

A frame sees the results on its *route*, the edges that led to it. A *table* is that set of results as a bit mask, with
one bit for each result that a later node reads. So a fan-out copies nothing, a join is an OR, and neither costs more as
a run grows long or wide.

A `Handle` refers to something stored outside the run's log: an *artifact*, which is a file that a tool made, or a
*spill*, which is a result too large for the log.
"""

from collections.abc import Iterator
from typing import TypeAlias

from plangate.runs.core.handles import Handle
from plangate.runs.core.payloads import ValueRef

Table: TypeAlias = int
EMPTY: Table = 0


class Results:
    """The results of one run that a later frame may read. Bit N of a table stands for the Nth that was added."""

    def __init__(self) -> None:
        self._values: list[ValueRef] = []
        self._nodes: list[str] = []
        self._bits_of_node: dict[str, Table] = {}
        self._bits_of_artifact: dict[Handle, Table] = {}
        self._bits_of_spill: dict[Handle, Table] = {}

    def add(self, table: Table, node: str, value: ValueRef) -> Table:
        """Records a node's result, and returns `table` with that result's bit set."""
        bit = 1 << len(self._values)
        self._values.append(value)
        self._nodes.append(node)
        self._bits_of_node[node] = self._bits_of_node.get(node, EMPTY) | bit
        for handle in value.artifacts:
            self._bits_of_artifact[handle] = self._bits_of_artifact.get(handle, EMPTY) | bit
        if value.spill:
            self._bits_of_spill[value.spill] = self._bits_of_spill.get(value.spill, EMPTY) | bit
        return table | bit

    def find(self, table: Table, node: str) -> ValueRef:
        """The node's result in this table. Raises KeyError if the node did not run on this route."""
        if found := table & self._bits_of_node[node]:
            return self._values[found.bit_length() - 1]
        raise KeyError(node)

    def get(self, table: Table, node: str) -> ValueRef | None:
        """Like `find`, but None where that raises."""
        found = table & self._bits_of_node.get(node, EMPTY)
        return self._values[found.bit_length() - 1] if found else None

    def nodes(self, table: Table) -> list[str]:
        """The nodes that have a result in this table, the latest first."""
        nodes: dict[str, None] = {}
        while table:
            position = table.bit_length() - 1
            nodes[self._nodes[position]], table = None, table ^ 1 << position
        return list(nodes)

    def may_open(self, table: Table, handle: Handle) -> bool:
        """Whether the artifact was made on this table's route."""
        return bool(table & self._bits_of_artifact.get(handle, EMPTY))

    def artifacts(self, table: Table) -> Iterator[Handle]:
        """The artifacts that were made on this table's route, the oldest first."""
        return (handle for handle, bits in self._bits_of_artifact.items() if bits & table)

    def handles(self, table: Table) -> Iterator[Handle]:
        """All that a frame with this table might read from storage: artifacts and spills."""
        yield from self.artifacts(table)
        yield from (handle for handle, bits in self._bits_of_spill.items() if bits & table)
