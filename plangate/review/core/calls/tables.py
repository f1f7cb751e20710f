"""Shows all the calls of one tool as one table. What they share is shown once, and unusual calls come first.

A `CallRow` stands for up to `times` calls, and its `later` arguments are known only during the run. Its *records* are
the data, such as an order, that its arguments came from. Its *mark* is a badge, such as "Failed", in the color `tone`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from msgspec import UNSET

from plangate.catalog.core.facts import Facts
from plangate.common.jsontext import encode
from plangate.common.wording import counted
from plangate.plans.core.amounts import LOSSLESS, add_up, amount_of, amount_words, sentence_of
from plangate.review.core.calls import outliers
from plangate.review.core.calls.columns import Cell, Column, columns_of
from plangate.review.core.calls.rows import CallRow, Mark, SourceRecord
from plangate.review.core.prose.arguments import Argument
from plangate.review.core.prose.phrases import Code, Phrase

_NOUNS = {"refund", "charge", "payment", "payout", "transfer", "credit", "invoice", "email", "message", "update"}
"""A tool whose name ends in one of these has its calls counted by it, as in "37 refunds"."""
_DIFFERENCES = {"later": "other bounds", "when": "another condition", "notes": ""}
"""By `CallRow` field, the words that end "2 of 9 with …" when a few calls differ in that field. Empty means no note."""
_MAX_RECORDS_SHOWN = 2  # for each call
_SHORT_JSON_BYTES = 600  # of a call's arguments and records, for `CallTable.is_short`
_TONES_WORST_FIRST = ["bad", "warn", "info", "good", "plain"]
DONE = Mark("Done", "good", is_notable=False)


class Finding(NamedTuple):
    """Some calls that are unlike the rest, and the sentence that says how."""

    indexes: frozenset[int]  # into the table's `rows`
    words: Phrase


class Line(NamedTuple):
    """One call as its table shows it."""

    row: CallRow
    sentence: str | None  # from the tool's template, such as "Refund $489.00 on order 1024"
    cells: list[Cell]  # the arguments in which the table's calls differ
    record_cells: list[Cell]  # the fields in which their records differ
    stands_out: bool  # whether a `Finding` names it


def tables_of(rows: Iterable[CallRow], facts: Facts) -> list["CallTable"]:
    """One table for each tool or model, in the order of their first calls."""
    by_tool = defaultdict(list)
    for row in rows:
        by_tool[row.tool].append(row)
    return [CallTable(each, facts) for each in by_tool.values()]


class CallTable:
    """The calls of one tool or model. Each part is worked out when it is first read."""

    def __init__(self, rows: Sequence[CallRow], facts: Facts) -> None:
        self.rows, self.first, self.name = rows, rows[0], rows[0].tool
        self.tool = facts.tools.get(self.name)
        """None for a model."""
        self.records_above: list[SourceRecord] = []
        """The records that an earlier table on the same page shows, and that this table therefore leaves out."""
        self._facts = facts

    @property
    def effect(self) -> str:
        return self.tool.effect if self.tool else "read"

    @cached_property
    def has_unbounded(self) -> bool:
        """Whether nothing limits some argument that is decided during the run."""
        return any(each.tone == "bad" for row in self.rows for each in row.later)

    @cached_property
    def may_leak_data(self) -> bool:
        """Whether the tool only reads, but some call passes it the result of another call."""
        return any(row.may_leak_data for row in self.rows)

    def sentence(self, row: CallRow) -> str | None:
        """The call in its tool's own words, if the tool has a template for that."""
        return sentence_of(self.tool, row.args, row.later_names) if self.tool else None

    @property
    def description(self) -> str:
        """What one call does: the first sentence of the tool's description."""
        if model := not self.tool and self._facts.models.get(self.name):
            return f"Ask the model {model.model}"
        return self._facts.summaries.get(self.name, "").partition(". ")[0].removesuffix(".") or f"Call {self.name}"

    @cached_property
    def headline(self) -> str:
        """The whole table in a line: "Refund $489.00 on order 1024", or "37 refunds, $1,110.20 in all"."""
        count = sum(row.max_calls for row in self.rows)
        sentence = self.sentence(self.first) if not self.columns else None
        if count == 1:
            return sentence or ", ".join(filter(None, (self.description, self._total_text)))
        up_to = "" if all(row.is_certain for row in self.rows) else "up to "
        if not sentence and (noun := self.name.rpartition(".")[2]) in _NOUNS:
            what = f"{up_to}{counted(count, noun)}".capitalize()
        else:
            what = f"{sentence or self.description}, {up_to}{counted(count, 'time')}"
        return f"{what}, {self._total_text} in all" if self._total_text else what

    @cached_property
    def _total_text(self) -> str:
        if not (self.tool and self.tool.unit and self._amounts):
            return ""
        rows = list(zip(self.rows, self._amounts, strict=True))
        total = add_up(
            LOSSLESS.multiply(min(amount, row.max_amount), row.max_calls) for row, amount in rows if row.max_calls
        )
        is_exact = all(row.is_certain and amount.is_finite() for row, amount in rows)
        return f"{'' if is_exact or total.is_infinite() else 'up to '}{amount_words(total, self.tool.unit)}"

    @cached_property
    def _amounts(self) -> list[Decimal]:
        """For each row, the amount of one call, such as the sum refunded. Empty if the tool declares no amount."""
        if not (self.tool and self.tool.amount):
            return []
        return [amount_of(self.tool, row.args, row.later_names) or Decimal(0) for row in self.rows]

    @cached_property
    def _argument_columns(self) -> list[Column]:
        """A column for each argument. Stored schemas have sorted keys, so only `required` has the tool's order."""
        required = self.tool.args_schema.get("required", []) if self.tool else []
        order: dict[tuple[str, ...], int] = {(name,): index for index, name in enumerate(required)}
        found = columns_of([row.args for row in self.rows])
        return sorted(found, key=lambda column: order.get(column.path[:1], len(order)))

    @property
    def arguments_above(self) -> list[Column]:
        """The arguments whose usual value is printed once, above the table."""
        return [column for column in self._argument_columns if column.is_shown_above]

    @cached_property
    def columns(self) -> list[Column]:
        """The arguments in which the calls differ."""
        return [column for column in self._argument_columns if not column.is_shared]

    @cached_property
    def defaults(self) -> list[Argument]:
        """The defaults that the tool fills in for omitted arguments, each listed once."""
        distinct = {id(row.defaults): row.defaults for row in self.rows}.values()
        return list({(each.name, repr(each.origin)): each for defaults in distinct for each in defaults}.values())

    @cached_property
    def shares(self) -> dict[str, bool]:
        """By field of a `CallRow`, whether all the calls have the same value in it."""
        fields = (*_DIFFERENCES, "mark", "link")
        return {field: len({getattr(row, field) for row in self.rows}) == 1 for field in fields}

    @cached_property
    def mark_counts(self) -> list[tuple[Mark, int]]:
        return list(Counter(row.mark for row in self.rows if row.mark).items())

    @cached_property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(row.node for row in self.rows if row.node))

    @cached_property
    def shared_records(self) -> list[SourceRecord]:
        """The records that every call's values came from."""
        records = self.first.records
        return [each for each in records if all(any(each is own for own in row.records) for row in self.rows)]

    @cached_property
    def _own_records(self) -> list[list[SourceRecord]]:
        """For each call, its records that have a value and that not all the calls share."""
        shared = set(map(id, self.shared_records))
        return [[each for each in row.records if each.value and id(each) not in shared] for row in self.rows]

    @cached_property
    def _record_fields(self) -> list[Column]:
        """The fields of the calls' own records, without those that only repeat an argument."""
        nths = ([own[n].value if own[n:] else UNSET for own in self._own_records] for n in range(_MAX_RECORDS_SHOWN))
        arguments = [column.keys for column in self._argument_columns]
        return [column for values in nths for column in columns_of(values) if column.keys not in arguments]

    @property
    def shared_fields(self) -> list[Column]:
        """The fields that have the same value in every call's own record."""
        return [column for column in self._record_fields if column.is_shared]

    @cached_property
    def record_tools(self) -> list[str]:
        """The tools that returned the calls' own records."""
        return list({each.tool: None for own in self._own_records for each in own})

    @cached_property
    def has_lines(self) -> bool:
        """Whether the calls differ in anything, so that each needs a line of its own."""
        return bool(self.columns or self._record_fields) or not all(self.shares.values())

    @property
    def is_short(self) -> bool:
        """Whether the table surely leaves room on the screen for another table."""
        json = encode([self.first.args, *(record.value for record in self.first.records)])
        return not (self.has_lines or self.first.later) and len(json) < _SHORT_JSON_BYTES and b"\\n" not in json

    @cached_property
    def findings(self) -> list[Finding]:
        """How some calls differ from the rest. Calls that differ in several ways are named once."""
        first: dict[frozenset[int], Finding] = {}
        for finding in self._all_findings():
            first.setdefault(finding.indexes, finding)
        return list(first.values())

    def _all_findings(self) -> Iterator[Finding]:
        amounts, unit = self._amounts, self.tool and self.tool.unit
        if amounts and unit and all(amount.is_finite() for amount in amounts) and (found := outliers.far(amounts)):
            rest = [amount for index, amount in enumerate(amounts) if index not in found.indexes]
            low, high = amount_words(min(rest), unit), amount_words(max(rest), unit)
            usual = f"{len(rest):,} are for {low}" if low == high else f"{len(rest):,} are for {low} to {high}"
            odd = amount_words(amounts[min(found.indexes)], unit) if len(found.indexes) == 1 else ""
            others = f"1 is for {odd}" if odd else f"{len(found.indexes):,} are far from that"
            yield Finding(found.indexes, [f"{usual}; {others}"])
        for column in self.columns:
            for found in column.outliers:
                yield Finding(found.indexes, [Code(column.name or "arguments"), ": ", *column.describe_outliers(found)])
        calls = list(zip(*(column.keys for column in self.columns), strict=True))
        if found := outliers.duplicate([call if self.rows[n].is_certain else n for n, call in enumerate(calls)]):
            words = f"{len(found.indexes):,} are duplicates: the same call is made more than once"
            yield Finding(found.indexes, [words])
        for field, what in _DIFFERENCES.items():
            if what and (found := outliers.different([getattr(row, field) for row in self.rows])):
                yield Finding(found.indexes, [f"{len(found.indexes):,} of {len(self.rows):,} with {what}"])
        for column in self._record_fields:
            # Records differ in many ways that mean nothing, so only what is rare is pointed out.
            for found in (each for each in column.outliers if len(each.indexes) * 4 <= len(self.rows)):
                whose = ["In their records, ", Code(column.name), ": "] if column.path else ["Their records: "]
                yield Finding(found.indexes, [*whose, *column.describe_outliers(found)])

    @cached_property
    def _order(self) -> list[int]:
        """The indexes of the rows as they are shown: those that stand out, and then the largest amounts.

        The findings take turns, so that a finding about many calls does not push the others out of sight.
        """
        order = list(range(len(self.rows)))
        if self._amounts:
            order.sort(key=self._amounts.__getitem__, reverse=True)
        queues = [self._rarest_first([index for index in order if index in each.indexes]) for each in self.findings]
        notable = [mark for mark, _ in self.mark_counts if mark.is_notable]
        queues += [[index for index in order if self.rows[index].mark == mark] for mark in notable]
        first = (index for turn in zip_longest(*sorted(queues, key=len)) for index in turn if index is not None)
        return list(dict.fromkeys([*first, *order]))

    def _rarest_first(self, indexes: list[int]) -> list[int]:
        odd = {index: tuple(each.keys[index] for each in self.columns if each.stands_out(index)) for index in indexes}
        counts = Counter(odd.values())
        return sorted(indexes, key=lambda index: counts[odd[index]])

    def lines(self, start: int, stop: int) -> list[Line]:
        return [self._line(index) for index in self._order[start:stop]]

    def _line(self, index: int) -> Line:
        stands_out = any(index in finding.indexes for finding in self.findings)
        fields = (column.cell(index) for column in self._record_fields if not column.is_shared)
        record = [cell._replace(stands_out=cell.stands_out and stands_out) for cell in fields if not cell.is_missing]
        cells = [column.cell(index) for column in self.columns]
        row = self.rows[index]
        return Line(row, self.sentence(row) if cells else None, cells, record, stands_out)


class OutcomeTable(CallTable):
    """The calls that a run made, each marked with how it ended. Failures come first, and count toward no total."""

    def __init__(self, rows: Sequence[CallRow], facts: Facts) -> None:
        super().__init__(rows, facts)
        self._ranks = {row.mark: _TONES_WORST_FIRST.index(row.mark.tone) for row in rows if row.mark}

    @cached_property
    def mark_counts(self) -> list[tuple[Mark, int]]:
        return sorted(super().mark_counts, key=lambda counted: self._ranks[counted[0]])

    @cached_property
    def headline(self) -> str:
        """The headline of the calls that succeeded or, if none did, of the calls with the worst outcome."""
        mark = DONE if DONE in self._ranks else min(self._ranks, key=self._ranks.__getitem__)
        return f"{mark.label}: {CallTable([row for row in self.rows if row.mark == mark], self._facts).headline}"

    @cached_property
    def _order(self) -> list[int]:
        """The worst outcome first. Within that, those that stand out, and then the run's own order."""
        odd = {index for finding in self.findings for index in finding.indexes}
        keys = [(self._ranks[row.mark] if row.mark else 0, index not in odd) for index, row in enumerate(self.rows)]
        return sorted(range(len(keys)), key=keys.__getitem__)
