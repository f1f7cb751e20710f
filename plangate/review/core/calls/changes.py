"""Compares two lists of a plan's calls, to show a reader what has changed since they last looked."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from plangate.common.jsontext import encode_sorted
from plangate.review.core.calls.rows import CallRow
from plangate.review.core.diff import Change, ChangeKind


class CallChange(NamedTuple):
    """A call that is new, changed or no longer made."""

    before: CallRow | None
    after: CallRow | None

    @property
    def kind(self) -> ChangeKind:
        return "changed" if self.before and self.after else "new" if self.after else "removed"

    @property
    def row(self) -> CallRow:
        row = self.after or self.before
        assert row
        return row

    @property
    def arguments(self) -> Change | None:
        """How the call's known arguments changed. None if they are the same, or if the call is new or removed."""
        if self.before and self.after and encode_sorted(self.before.args) != encode_sorted(self.after.args):
            return Change("changed", (), self.before.args, self.after.args)
        return None


def call_changes(before: Sequence[CallRow], after: Sequence[CallRow]) -> list[CallChange]:
    """The changed calls, then the new, then the removed. A call that only moved, even to another node, is unchanged."""
    gone, added = _unmatched(before, after), _unmatched(after, before)
    key_counts = Counter(key for row in before for key in _identifying_keys(row))
    gone_by_key = {key: row for row in gone for key in _identifying_keys(row) if key_counts[key] == 1}
    unpaired = {id(row): row for row in gone}
    changes = []
    for row in added:
        alike = (gone_by_key[key] for key in _identifying_keys(row) if key in gone_by_key)
        earlier = next((unpaired.pop(id(each)) for each in alike if id(each) in unpaired), None)
        changes.append(CallChange(earlier, row))
    changes.sort(key=lambda change: not change.before)
    return [*changes, *(CallChange(row, None) for row in unpaired.values())]


def _unmatched(rows: Sequence[CallRow], others: Sequence[CallRow]) -> list[CallRow]:
    """The `rows` that have no equal in `others`. Each row of `others` matches at most once."""
    left = Counter(map(_signature, others))
    unmatched = []
    for row in rows:
        left[key := _signature(row)] -= 1
        if left[key] < 0:
            unmatched.append(row)
    return unmatched


def _signature(row: CallRow) -> Hashable:
    """Equal for equal calls: the tool, known arguments, arguments not yet known, condition and number of calls."""
    return row.tool, encode_sorted(row.args), row.later, row.when, row.max_calls


def _identifying_keys(row: CallRow) -> list[Hashable]:
    """A key for each argument and for the node. An added call is paired with an old call that alone had its key."""
    return [*((row.tool, name, encode_sorted(value)) for name, value in row.args.items()), (row.tool, row.node)]
