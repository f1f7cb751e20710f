"""What a run did, in the review page's tables: one for each list, and one for each tool's other calls."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from django.http import QueryDict
from django.urls import reverse

from plangate.audit.run_calls import RunCall, confirmers, run_calls
from plangate.common.jsontext import decode
from plangate.common.wording import shortened
from plangate.console.runs.badges import FAMILY_MARKS, call_mark
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.preview import Preview, ShownCall
from plangate.plans.models import Plan
from plangate.plans.previews import preview_of
from plangate.review.core.calls.rows import CallRow, LaterValue, Mark
from plangate.review.core.calls.tables import OutcomeTable
from plangate.review.core.prose.arguments import argument_label
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.family_calls import FamilyCall
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.preview.shown import shown_but_not_made

_NOT_MADE = Mark("Not made", "warn")


class Section(NamedTuple):
    """A table, with the name that tells it from the page's other tables of the same tool."""

    name: str
    table: OutcomeTable


class Tables(NamedTuple):
    """What runs/tables.html shows."""

    done: list[Section]
    not_made: list[Section] = []
    query: QueryDict | None = None
    """What the tables' links keep of the page's address."""
    are_elsewhere: bool = False
    """Whether the run is too long for its own page to wait for them."""

    @property
    def missing(self) -> int:
        """How many calls the preview showed, and the run did not make."""
        return sum(len(table.rows) for _, table in self.not_made)


def tables_of_run(plan: Plan, history: History, batch: int | None, only: str = "all") -> Tables:
    """The tables of what the run did and did not do. `only` is "all", or the anchor of one table."""
    done = _sections_of(history, run_calls(history, partial(_is_tabled, history)), f"?batch={batch}" if batch else "")
    preview = preview_of(plan)
    not_made = _not_made_sections(history, preview) if preview else []

    def chosen(sections: list[Section]) -> list[Section]:
        return [each for each in sections if only in ("all", f"{each.name}-{each.table.name}")]

    return Tables(chosen(done), chosen(not_made), _query(batch))


def tables_elsewhere(batch: int | None) -> Tables:
    return Tables([], query=_query(batch), are_elsewhere=True)


def _query(batch: int | None) -> QueryDict:
    return QueryDict(f"batch={batch}" if batch else "")


def _is_tabled(history: History, frame: FrameRecord) -> bool:
    """Whether the frame's calls go in a table. A lone read is left to the timeline, unless it was reused or held."""
    if frame.status == "waiting" and frame.id in history.held:
        return False  # It is among the waits.
    return bool(frame.step.has_effect or frame.step.items or frame.reused_from or frame.hold)


def _sections_of(history: History, calls: Iterable[RunCall], query: str) -> list[Section]:
    """The tables for these calls. Those with a failed call come first. `query` ends each link to a frame."""
    run_page = reverse("run", args=[history.program.frozen.plan])
    groups: dict[tuple[str, str], list[CallRow]] = defaultdict(list)
    for call in calls:
        link = f"{run_page}frames/{(call.frame or call.node_frame).id}/{query}"
        row = _row(history, call, link)
        groups["calls" if call.item is None else f"list-{row.node}", row.tool].append(row)
    sections = [Section(name, OutcomeTable(rows, history.program.frozen.facts)) for (name, _), rows in groups.items()]
    return sorted(sections, key=lambda each: not any(mark.tone == "bad" for mark, _ in each.table.mark_counts))


def _row(history: History, call: RunCall, link: str) -> CallRow:
    frame, step = call.frame, call.node_frame.step
    notes = [] if call.args is not None else ["Its arguments can't be shown."]
    if frame and frame.reused_from:
        notes.append(f"This is the recorded result of `{frame.reused_from.plan}`. Nothing was called.")
    elif names := confirmers(call.node_frame):
        notes.append(f"Confirmed by {', '.join(names)}.")
    # A list that failed before its first item has the error itself.
    if frame or not history.item_frames(call.node_frame):
        notes.append(shortened(error_of(frame or call.node_frame)))
    return CallRow(step.callee, call.args or {}, step.id, call_mark(call, history), link, tuple(filter(None, notes)))


def error_of(frame: FrameRecord) -> str:
    """The message that a frame failed with, or nothing."""
    result = frame.result if frame.status == "failed" else None
    return str(decode(result.raw)["error"]["message"]) if result and not result.spill else ""


def shown_row(entry: ShownCall, mark: Mark | None = None) -> CallRow:
    """A call as the preview showed it."""
    bound = ("a value that only the run could know",)
    later = tuple(LaterValue(argument_label(name), bound, "info", (), name == ALL_ARGUMENTS) for name in entry.later)
    return CallRow(entry.tool, entry.args, entry.node, mark, later=later)


def family_row(call: FamilyCall) -> CallRow:
    """A call that a relative's run made."""
    link = reverse("run_frame", args=[call.ref.plan, call.ref.frame])
    args = call.frame.sent_arguments(ARTIFACT_STORE) or {}
    return CallRow(call.frame.step.callee, args, mark=FAMILY_MARKS[call.outcome], link=link)


def _not_made_sections(history: History, preview: Preview) -> list[Section]:
    by_tool = defaultdict(list)
    for entry in shown_but_not_made(preview, history, Evaluator(history, ARTIFACT_STORE)):
        by_tool[entry.tool].append(shown_row(entry, _NOT_MADE))
    return [Section("not-made", OutcomeTable(rows, history.program.frozen.facts)) for rows in by_tool.values()]
