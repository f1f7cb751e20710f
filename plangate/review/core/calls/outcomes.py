"""A table of the calls of a run, in which what did not go through comes first and counts toward no total."""

from collections.abc import Sequence
from functools import cached_property

from plangate.catalog.core.facts import Facts
from plangate.review.core.calls.rows import CallRow, Mark
from plangate.review.core.calls.tables import CallTable

DONE = Mark("Done", "good", is_notable=False)
_TONES = ["bad", "warn", "info", "good", "plain"]


class OutcomeTable(CallTable):
    """Each row's mark says how its call ended."""

    def __init__(self, rows: Sequence[CallRow], facts: Facts) -> None:
        super().__init__(rows, facts)
        self._ranks = {row.mark: _TONES.index(row.mark.tone) for row in rows if row.mark}

    @cached_property
    def marks(self) -> list[tuple[Mark, int]]:
        return sorted(super().marks, key=lambda counted: self._ranks[counted[0]])

    @cached_property
    def headline(self) -> str:
        """What was done. Where nothing was, the calls that came off worst."""
        mark = DONE if DONE in self._ranks else min(self._ranks, key=self._ranks.__getitem__)
        return f"{mark.label}: {CallTable([row for row in self.rows if row.mark == mark], self._facts).headline}"

    @cached_property
    def _order(self) -> list[int]:
        """By how they ended. Within that, those that stand out, and then the run's own order."""
        odd = {place for finding in self.findings for place in finding.places}
        keys = [(self._ranks[row.mark] if row.mark else 0, place not in odd) for place, row in enumerate(self.rows)]
        return sorted(range(len(keys)), key=keys.__getitem__)
