"""All the calls of one tool as one table: what they share is said once, and those that differ come first."""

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
"""Last parts of tools' names by which calls can be counted, as in "37 refunds"."""
_ROW_FIELDS = {"later": "other bounds", "when": "another condition", "notes": ""}
"""The fields of a row that are said once where all rows agree, and the words for one that does not."""
_MAX_RECORDS = 2
_SHORT = 600
"""Bytes of JSON."""


class Finding(NamedTuple):
    """Some calls that are unlike the rest, and the sentence that says how."""

    places: frozenset[int]
    words: Phrase


class Line(NamedTuple):
    """One call, as its table shows it."""

    row: CallRow
    sentence: str | None
    cells: list[Cell]
    record: list[Cell]
    stands_out: bool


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
        """The records that an earlier table of its page has shown."""
        self._facts = facts

    @property
    def effect(self) -> str:
        return self.tool.effect if self.tool else "read"

    @cached_property
    def has_unbounded(self) -> bool:
        return any(each.tone == "bad" for row in self.rows for each in row.later)

    @cached_property
    def sends_data(self) -> bool:
        return any(row.sends_data for row in self.rows)

    def sentence(self, row: CallRow) -> str | None:
        return sentence_of(self.tool, row.args, row.later_names) if self.tool else None

    @property
    def description(self) -> str:
        """What one call does, in the first sentence of the catalog's words."""
        if model := not self.tool and self._facts.models.get(self.name):
            return f"Ask the model {model.model}"
        return self._facts.summaries.get(self.name, "").partition(". ")[0].removesuffix(".") or f"Call {self.name}"

    @cached_property
    def headline(self) -> str:
        """The whole table in a line: "Refund $489.00 on order 1024", or "37 refunds, $1,110.20 in all"."""
        count = sum(row.times for row in self.rows)
        sentence = self.sentence(self.first) if not self.columns else None
        if count == 1:
            return sentence or ", ".join(filter(None, (self.description, self._total)))
        up_to = "" if all(row.is_certain for row in self.rows) else "up to "
        if not sentence and (noun := self.name.rpartition(".")[2]) in _NOUNS:
            what = f"{up_to}{counted(count, noun)}".capitalize()
        else:
            what = f"{sentence or self.description}, {up_to}{counted(count, 'time')}"
        return f"{what}, {self._total} in all" if self._total else what

    @cached_property
    def _total(self) -> str:
        if not (self.tool and self.tool.unit and self._amounts):
            return ""
        rows = list(zip(self.rows, self._amounts, strict=True))
        total = add_up(LOSSLESS.multiply(min(amount, row.most), row.times) for row, amount in rows if row.times)
        is_exact = all(row.is_certain and amount.is_finite() for row, amount in rows)
        return f"{'' if is_exact or total.is_infinite() else 'up to '}{amount_words(total, self.tool.unit)}"

    @cached_property
    def _amounts(self) -> list[Decimal]:
        if not (self.tool and self.tool.amount):
            return []
        return [amount_of(self.tool, row.args, row.later_names) or Decimal(0) for row in self.rows]

    @cached_property
    def _arguments(self) -> list[Column]:
        # A frozen text sorts keys, so only `required` still has the tool's own order.
        required = self.tool.args_schema.get("required", []) if self.tool else []
        places: dict[tuple[str, ...], int] = {(name,): place for place, name in enumerate(required)}
        found = columns_of([row.args for row in self.rows])
        return sorted(found, key=lambda column: places.get(column.path[:1], len(places)))

    @property
    def said_once(self) -> list[Column]:
        return [column for column in self._arguments if column.is_said_once]

    @cached_property
    def columns(self) -> list[Column]:
        return [column for column in self._arguments if not column.is_shared]

    @cached_property
    def defaults(self) -> list[Argument]:
        distinct = {id(row.defaults): row.defaults for row in self.rows}.values()
        return list({(each.name, repr(each.origin)): each for defaults in distinct for each in defaults}.values())

    @cached_property
    def shares(self) -> dict[str, bool]:
        """Whether all the calls agree in each of these fields of a row."""
        return {field: len({getattr(row, field) for row in self.rows}) == 1 for field in (*_ROW_FIELDS, "mark", "link")}

    @cached_property
    def marks(self) -> list[tuple[Mark, int]]:
        return list(Counter(row.mark for row in self.rows if row.mark).items())

    @cached_property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(row.node for row in self.rows if row.node))

    @cached_property
    def shared_records(self) -> list[SourceRecord]:
        """The records that every call's values came from."""
        return [
            each for each in self.first.records if all(any(each is own for own in row.records) for row in self.rows)
        ]

    @cached_property
    def _own_records(self) -> list[list[SourceRecord]]:
        """For each call, its records that have a value and that not all the calls share."""
        shared = set(map(id, self.shared_records))
        return [[each for each in row.records if each.value and id(each) not in shared] for row in self.rows]

    @cached_property
    def _record_fields(self) -> list[Column]:
        """The fields of the calls' own records, without those that only repeat an argument."""
        nearest = ([own[n].value if own[n:] else UNSET for own in self._own_records] for n in range(_MAX_RECORDS))
        arguments = [column.keys for column in self._arguments]
        return [column for values in nearest for column in columns_of(values) if column.keys not in arguments]

    @property
    def shared_fields(self) -> list[Column]:
        """What each call's own record has in common with the others."""
        return [column for column in self._record_fields if column.is_shared]

    @cached_property
    def record_tools(self) -> list[str]:
        return list({each.tool: None for own in self._own_records for each in own})

    @cached_property
    def has_lines(self) -> bool:
        """Whether the calls differ in anything, so that each needs a line of its own."""
        return bool(self.columns or self._record_fields) or not all(self.shares.values())

    @property
    def is_short(self) -> bool:
        """Whether it surely leaves room on the screen for another table."""
        values = [self.first.args, *(record.value for record in self.first.records)]
        return not (self.has_lines or self.first.later) and len(json := encode(values)) < _SHORT and b"\\n" not in json

    @cached_property
    def findings(self) -> list[Finding]:
        """How some calls differ from the rest. Calls that differ in several ways are named once."""
        first: dict[frozenset[int], Finding] = {}
        for finding in self._findings():
            first.setdefault(finding.places, finding)
        return list(first.values())

    def _findings(self) -> Iterator[Finding]:
        amounts, unit = self._amounts, self.tool and self.tool.unit
        if amounts and unit and all(amount.is_finite() for amount in amounts) and (found := outliers.far(amounts)):
            rest = [amount for place, amount in enumerate(amounts) if place not in found.places]
            low, high = amount_words(min(rest), unit), amount_words(max(rest), unit)
            usual = f"{len(rest):,} are for {low}" if low == high else f"{len(rest):,} are for {low} to {high}"
            odd = amount_words(amounts[min(found.places)], unit) if len(found.places) == 1 else ""
            others = f"1 is for {odd}" if odd else f"{len(found.places):,} are far from that"
            yield Finding(found.places, [f"{usual}; {others}"])
        for column in self.columns:
            for found in column.outliers:
                yield Finding(found.places, [Code(column.name or "arguments"), ": ", *column.remark(found)])
        calls = list(zip(*(column.keys for column in self.columns), strict=True))
        if found := outliers.duplicate([call if self.rows[n].is_certain else n for n, call in enumerate(calls)]):
            yield Finding(found.places, [f"{len(found.places):,} are duplicates: the same call is made more than once"])
        for field, what in _ROW_FIELDS.items():
            if what and (found := outliers.different([getattr(row, field) for row in self.rows])):
                yield Finding(found.places, [f"{len(found.places):,} of {len(self.rows):,} with {what}"])
        for column in self._record_fields:
            # Records differ in many ways that mean nothing, so only what is rare is pointed out.
            for found in (each for each in column.outliers if len(each.places) * 4 <= len(self.rows)):
                whose = ["In their records, ", Code(column.name), ": "] if column.path else ["Their records: "]
                yield Finding(found.places, [*whose, *column.remark(found)])

    @cached_property
    def _order(self) -> list[int]:
        """The places of the calls: those that stand out, and then the largest amounts.

        The findings take turns, so that one which names many calls hides no other.
        """
        order = list(range(len(self.rows)))
        if self._amounts:
            order.sort(key=self._amounts.__getitem__, reverse=True)
        queues = [self._rarest_first([place for place in order if place in each.places]) for each in self.findings]
        queues += [
            [place for place in order if self.rows[place].mark == mark] for mark, _ in self.marks if mark.is_notable
        ]
        first = (place for turn in zip_longest(*sorted(queues, key=len)) for place in turn if place is not None)
        return list(dict.fromkeys([*first, *order]))

    def _rarest_first(self, places: list[int]) -> list[int]:
        odd = {place: tuple(each.keys[place] for each in self.columns if each.stands_out(place)) for place in places}
        counts = Counter(odd.values())
        return sorted(places, key=lambda place: counts[odd[place]])

    def lines(self, start: int, stop: int) -> list[Line]:
        return [self._line(place) for place in self._order[start:stop]]

    def _line(self, place: int) -> Line:
        stands_out = any(place in finding.places for finding in self.findings)
        fields = (column.cell(place) for column in self._record_fields if not column.is_shared)
        record = [cell._replace(stands_out=cell.stands_out and stands_out) for cell in fields if not cell.is_missing]
        cells = [column.cell(place) for column in self.columns]
        row = self.rows[place]
        return Line(row, self.sentence(row) if cells else None, cells, record, stands_out)
