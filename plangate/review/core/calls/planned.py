"""Sorts the calls of a plan's preview into tables, in the order in which an approver should read them.

A *preview* is a dry run. It really makes the *look-ups*, which are calls to read-only tools that need no approval
(*ungated* tools), and only lists the other, *gated* calls. The tables show the listed calls.
"""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.nodes import Call, Reason
from plangate.plans.core.preview import Cause, Failure, Lookup, Preview
from plangate.review.core.calls.changes import CallChange
from plangate.review.core.calls.preview_rows import PreviewRows
from plangate.review.core.calls.rows import CallRow, Mark
from plangate.review.core.calls.tables import CallTable, tables_of
from plangate.review.core.prose.phrases import Phrase
from plangate.review.core.prose.steps import StepDescription
from plangate.review.core.prose.stops import describe_stop
from plangate.runs.core.preview.stopping import ExpectedStop

_MARKS = {"new": Mark("New", "info"), "changed": Mark("Changed", "info")}


class PlannedCalls:
    """A preview as tables. It may be cached and shared, so it must not be changed."""

    def __init__(self, preview: Preview, analysis: Analysis, rows: list[CallRow], stop: ExpectedStop | None) -> None:
        """`rows` has one row for each of the preview's calls."""
        self.preview, self.analysis, self.rows, self.stop = preview, analysis, rows, stop
        facts = analysis.facts
        main_tools = {row.tool for row in rows if row.may_leak_data}
        main_tools |= {name for name, tool in facts.tools.items() if tool.has_effect}
        unreached = stop.unreached if stop else frozenset()
        main = [row for at, row in enumerate(rows) if not (preview.calls[at].on_failure or at in unreached)]
        tables = tables_of((row for row in main if row.tool in main_tools), facts)
        self.main = sorted(tables, key=lambda table: table.effect == "read")
        """The tables of tools that change something, then of read-only ones that could leak another call's result."""
        on_failure = (row for row, call in zip(rows, preview.calls, strict=True) if call.on_failure)
        self.on_failure = tables_of(on_failure, facts)
        """The tables of calls that are made only if a step fails."""
        self.reads = tables_of((row for row in main if row.tool not in main_tools), facts)
        """The tables of the remaining calls, which only read."""
        self.unreached = tables_of((rows[at] for at in sorted(unreached)), facts)
        """The tables of calls that lie beyond the `stop`. An approval still allows them, so they are never hidden."""
        # A look-up's result that all of a table's calls share is shown with it, and not again with a later table.
        for earlier, table in pairwise(self.tables):
            table.records_above = [*earlier.records_above, *earlier.shared_records]

    @classmethod
    def of(
        cls, preview: Preview, analysis: Analysis, steps: dict[str, StepDescription], stop: ExpectedStop | None = None
    ) -> "PlannedCalls":
        rows = list(map(PreviewRows(preview, analysis, steps).row, preview.calls))
        for at in stop.uncertain_calls if stop else ():
            when = (*rows[at].when, "; and only" if rows[at].when else "Only", " if the run gets this far")
            rows[at] = replace(rows[at], when=when, is_certain=False)
        return cls(preview, analysis, rows, stop)

    def with_change_badges(self, changes: list[CallChange]) -> "PlannedCalls":
        """The same calls, with a badge on each row that `changes` lists as new or changed."""
        marks = {id(change.after): _MARKS[change.kind] for change in changes if change.after}
        rows = [replace(row, mark=marks[id(row)]) if id(row) in marks else row for row in self.rows]
        return PlannedCalls(self.preview, self.analysis, rows, self.stop) if marks else self

    @property
    def tables(self) -> list[CallTable]:
        return [*self.main, *self.on_failure, *self.reads, *self.unreached]

    @property
    def summary(self) -> str:
        """The main calls in one line, for a list of plans."""
        warning = ["Expected to stop early"] if self.stop else []
        return " · ".join([*warning, *(table.headline for table in self.main)])

    @property
    def why_it_stops(self) -> Phrase:
        return describe_stop(self.stop, self.analysis) if self.stop else []

    @cached_property
    def failed_lookups(self) -> list[Lookup]:
        return [lookup for lookup in self.preview.lookups if lookup.status == "failed"]

    @property
    def failed_steps(self) -> list[Failure]:
        """The steps that would fail, apart from the `failed_lookups`. One that fails on two routes is given once."""
        nodes = {lookup.node for lookup in self.failed_lookups}
        # A dict keeps a key's first position and last value, so the order stays and a certain failure wins.
        certain_last = sorted(self.preview.failures, key=lambda failure: failure.certain)
        distinct = {(each.node, each.message): each for each in (*self.preview.failures, *certain_last)}
        return [failure for failure in distinct.values() if failure.node not in nodes]

    @property
    def run_would_fail(self) -> bool:
        """Whether the dry run met a failure that no `error` edge handles."""
        return any(failure.stops_run for failure in self.preview.failures)

    @cached_property
    def lookups(self) -> list[tuple[Lookup, bool]]:
        """Each look-up, and whether it is unused: the source of no listed call. Failed come first, then unused."""
        shown = {index for call in self.preview.calls for index in call.sources}
        found = [(lookup, index not in shown) for index, lookup in enumerate(self.preview.lookups)]
        return sorted(found, key=lambda each: (each[0].status == "ok", not each[1]))

    def lookup_results_differ(self, other: "PlannedCalls") -> bool:
        """Whether the look-ups of the two previews returned different results."""
        return [each.value for each in self.preview.lookups] != [each.value for each in other.preview.lookups]

    @cached_property
    def _causes_of_unknowns(self) -> set[tuple[Cause, ...]]:
        """For each argument or `for_each` list whose value is known only during the run, the reasons for that."""
        return {causes for call in self.preview.calls for causes in (call.list_later, *call.later.values())}

    @property
    def has_skipped_lookups(self) -> bool:
        """Whether a value is unknown only because this dry run made no look-ups, so that a new preview would show it.

        A routine, which is approved for many runs, never gets look-ups.
        """
        is_wanted = any(cause.kind == "not_looked_up" for causes in self._causes_of_unknowns for cause in causes)
        return is_wanted and not self.analysis.document.routine

    @cached_property
    def reads_worth_ungating(self) -> list[str]:
        """The read-only tools and models that, if they were ungated, would make some value or list known."""
        only_gated = (causes for causes in self._causes_of_unknowns if all(each.kind == "gated" for each in causes))
        return sorted({self._tool_or_model_of(cause.node) for causes in only_gated for cause in causes})

    def _tool_or_model_of(self, name: str) -> str:
        node = self.analysis.nodes[name]
        if isinstance(node, Reason) and (model := self.analysis.facts.model_for(node.model)):
            return model.name
        assert isinstance(node, Call)
        return node.tool
