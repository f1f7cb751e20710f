"""A stored plan's calls as tables, how they differ from earlier ones, and the line that lists show for the plan."""

from copy import copy
from typing import Any

from django.db import transaction

from plangate.common.jsontext import encode
from plangate.common.limits import MIB
from plangate.common.weighted_cache import cached_by_weight
from plangate.common.wording import clipped, one_line
from plangate.plans.content import Content, content_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.preview import Preview
from plangate.plans.core.records import Froze, Previewed, Record
from plangate.plans.models import Plan, PreviewState, State
from plangate.plans.previews import preview_at
from plangate.review.core.calls.changes import CallChange, call_changes
from plangate.review.core.calls.planned import PlannedCalls
from plangate.review.core.prose.steps import StepDescription
from plangate.review.description import describe
from plangate.review.effects import effects_without_lookups

_CACHED_BYTES = 16 * MIB
_SUMMARY_CHARACTERS = 200
_MAX_NODES_TO_SUMMARIZE = 200
"""A larger plan is listed with only its tools, since describing it would hold up its freeze."""


def planned_calls_of(plan: Plan, content: Content, preview_id: str) -> PlannedCalls | None:
    """The calls of this version of the plan: from the stored preview (dry run) with this id, or else from its text.

    None for a draft with blocking issues.
    """
    description = describe(content)
    if not description.analysis:
        return None
    preview = preview_at(preview_id) if preview_id else effects_without_lookups(plan, content)
    return _planned_calls(preview, description.analysis, description.steps)


# An entry holds its preview, so no other preview can get the same `id`.
@cached_by_weight(_CACHED_BYTES, key=lambda preview, *_: id(preview))
def _planned_calls(preview: Preview, analysis: Analysis, steps: dict[str, StepDescription]) -> tuple[PlannedCalls, int]:
    return PlannedCalls.of(preview, analysis, steps), _weight(preview)


@cached_by_weight(_CACHED_BYTES)
def compare_calls(earlier: PlannedCalls, now: PlannedCalls) -> tuple[tuple[list[CallChange], PlannedCalls], int]:
    """The calls that differ, and `now` with a mark on each of those. The number is only the weight in the cache."""
    changes = call_changes(earlier.rows, now.rows)
    return (changes, now.marked(changes)), _weight(earlier.preview, now.preview)


def _weight(*previews: Preview) -> int:
    return min(len(encode(previews)) + 100_000, _CACHED_BYTES)


def update_summary(plan: Plan, record: Record, **_: Any) -> None:
    """Updates `Plan.summary` for a new record of the plan's log. It waits for the commit, so as to hold no lock."""
    is_pending = plan.preview_state == PreviewState.PENDING
    if plan.summary and (plan.state == State.EDITABLE or is_pending):
        plan.summary = ""
        plan.store("summary")
    if isinstance(record, Froze | Previewed) and not (is_pending or plan.routine_id):
        as_recorded = copy(plan)
        transaction.on_commit(lambda: _summarize(as_recorded), robust=True)


def _summarize(plan: Plan) -> None:
    content = content_of(plan)
    is_small = len(content.document.nodes) <= _MAX_NODES_TO_SUMMARIZE
    if is_small and (planned := planned_calls_of(plan, content, plan.preview_id)):
        summary = clipped(one_line(planned.summary), _SUMMARY_CHARACTERS)
        Plan.objects.filter(pk=plan.pk, digest=plan.digest, preview_id=plan.preview_id).update(summary=summary)
