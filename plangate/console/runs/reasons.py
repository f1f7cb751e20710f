"""Why a run puts its calls to a person, with what to compare them to: the preview, or the family's earlier calls."""

from dataclasses import replace
from typing import NamedTuple

from plangate.accounts.models import Account
from plangate.catalog.core.facts import Facts
from plangate.common.jsontext import Json, same
from plangate.common.wording import listed
from plangate.console.runs.badges import FAMILY_MARKS
from plangate.console.runs.tables import family_row, shown_row
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.models import Plan
from plangate.plans.policy import policy
from plangate.plans.previews import preview_of
from plangate.plans.totals import totals_of
from plangate.review.core.calls.changes import CallChange, call_changes
from plangate.review.core.calls.rows import CallRow, Mark
from plangate.review.core.calls.tables import CallTable
from plangate.review.effects import effects_of
from plangate.runs.core.family_calls import Family, FamilyCall
from plangate.runs.core.history import CallOutcome, FrameRecord, History
from plangate.runs.core.preview.shown import shown_instead
from plangate.runs.family import unreadable_to

_MOST_CHANGES = 50
_OUTCOMES: dict[CallOutcome, Mark] = {"completed": Mark("Done", "good"), "failed": Mark("Failed", "plain")}


class Difference(NamedTuple):
    """A call as the preview showed it and as it is now, each in a line. One is empty if it has no counterpart."""

    shown: str
    now: str
    arguments: list[tuple[str, Json, Json]]
    """The name of each argument that differs, what was shown for it, and what it is now."""


class Reasons(NamedTuple):
    repeats: int
    """How many of the calls the family may have made."""
    earlier: CallTable | None
    """Those calls of the family, as far as the reader may see them."""
    changed: int
    changes: list[Difference]
    more_changes: int
    asked_by: list[str]
    """A sentence for each thing that asks for a confirmation, whatever the values."""


def reasons_of(
    reader: Account, plan: Plan, history: History, frame: FrameRecord, rows: list[CallRow], family: Family
) -> Reasons:
    """Why this frame was held. `rows` are its calls, or none if they can't be read."""
    assert frame.hold
    why = frame.hold.why
    repeats, changed = why.get("repeat", []), why.get("changed", [])
    earlier = _earlier(reader, plan, frame, [rows[place] for place in repeats], family) if rows and repeats else []
    changes = _changes(plan, history, frame, rows, changed) if rows and changed else []
    facts = history.program.frozen.facts
    return Reasons(
        len(repeats),
        CallTable(earlier, facts) if earlier else None,
        len(changed),
        [_difference(change, facts) for change in changes[:_MOST_CHANGES]],
        len(changes[_MOST_CHANGES:]),
        _asked_by(plan, history, frame) if "confirm" in why else [],
    )


def _earlier(reader: Account, plan: Plan, frame: FrameRecord, rows: list[CallRow], family: Family) -> list[CallRow]:
    hidden = unreadable_to(reader, plan)
    found = {precedent.earlier: None for precedent in family.compare(frame.step, [row.args for row in rows])}
    return [_earlier_row(call, rows[0].tool) for call in found if call and call.ref.plan not in hidden]


def _earlier_row(call: FamilyCall, tool: str) -> CallRow:
    mark, note = _OUTCOMES.get(call.outcome, FAMILY_MARKS["unknown"]), f"In the run of `{call.ref.plan}`."
    return replace(family_row(call), tool=tool, mark=mark, notes=(note,))


def _changes(
    plan: Plan, history: History, frame: FrameRecord, rows: list[CallRow], changed: list[int]
) -> list[CallChange]:
    """Each call that was not shown, beside the shown call whose place it takes."""
    unused = shown_instead(effects_of(plan), history, frame, [row.args for row in rows])
    before, now = [shown_row(entry) for entry in unused], [rows[place] for place in changed]
    return [CallChange(*before, *now)] if len(before) == len(now) == 1 else call_changes(before, now)


def _difference(change: CallChange, facts: Facts) -> Difference:
    shown, now = (CallTable([row], facts).headline if row else "" for row in change)
    before, after = (row.args if row else {} for row in change)
    later = {each.name for each in change.before.later} if change.before else set()
    names = [name for name in before | after if name not in later and not same(before.get(name), after.get(name))]
    return Difference(shown, now, [(name, before.get(name), after.get(name)) for name in names])


def _asked_by(plan: Plan, history: History, frame: FrameRecord) -> list[str]:
    """A sentence for each cause of a `confirm`. The log names none, so where no other is found, it was a rule."""
    step, said = frame.step, []
    if step.confirm:
        said.append("The plan asks for a person's go-ahead at this step.")
    elif unseen := _unseen(plan, step.id, history.program.unguarded.get(step.id, [])):
        said.append(f"The approvers saw no value for {listed(unseen)}, and no guard.")
    by_rules = policy().confirmed_tools(history.program.frozen.tools.values(), totals_of(plan))
    if not said or step.callee in by_rules:
        said.append("The policy asks for a person at each call of this tool.")
    return said


def _unseen(plan: Plan, node: str, unguarded: list[str]) -> list[str]:
    """Those of a step's unguarded arguments that its preview left open."""
    preview = preview_of(plan)
    later = {name for call in preview.calls if call.node == node for name in call.later} if preview else {ALL_ARGUMENTS}
    return [name for name in unguarded if not later.isdisjoint((name, ALL_ARGUMENTS))]
