"""Builds the tables of calls that a plan would make, compares two versions' tables, and stores a one-line summary.

A plan is *frozen* when it is submitted for review. Its *preview* is a dry run that lists its calls. A function under
`cached_by_weight` returns its result together with an estimated size in bytes, and its callers get only the result.
"""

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
from plangate.review.core.calls.changes import CallChange, call_changes
from plangate.review.core.calls.planned import PlannedCalls
from plangate.review.core.prose.steps import StepDescription
from plangate.review.description import describe
from plangate.review.effects import effects_at, stop_of
from plangate.runs.core.preview.stopping import ExpectedStop

_CACHED_BYTES = 16 * MIB
_SUMMARY_CHARACTERS = 200
_MAX_NODES_TO_SUMMARIZE = 200
"""A larger plan is listed with only its tools, since describing it would slow down the request that freezes it."""


def planned_calls_of(plan: Plan, content: Content, preview_id: str) -> PlannedCalls | None:
    """The calls of this version of the plan: from the stored preview with this id, or with no id from its text.

    None for a draft that fails validation.
    """
    description = describe(content)
    if not description.analysis:
        return None
    preview = effects_at(plan, content, preview_id)
    stop = stop_of(plan, content, preview_id, preview)
    return _planned_calls(preview, stop, description.analysis, description.steps)


# A cache entry keeps its preview alive, so no other preview can get the same `id()`.
@cached_by_weight(_CACHED_BYTES, key=lambda preview, stop, *_: (id(preview), stop))
def _planned_calls(
    preview: Preview, stop: ExpectedStop | None, analysis: Analysis, steps: dict[str, StepDescription]
) -> tuple[PlannedCalls, int]:
    return PlannedCalls.of(preview, analysis, steps, stop), _estimated_bytes(preview)


@cached_by_weight(_CACHED_BYTES)
def compare_calls(earlier: PlannedCalls, now: PlannedCalls) -> tuple[tuple[list[CallChange], PlannedCalls], int]:
    """The calls that differ, and `now` with a mark on each of those calls."""
    changes = call_changes(earlier.rows, now.rows)
    return (changes, now.with_change_badges(changes)), _estimated_bytes(earlier.preview, now.preview)


def _estimated_bytes(*previews: Preview) -> int:
    return min(len(encode(previews)) + 100_000, _CACHED_BYTES)


def update_summary(plan: Plan, record: Record, **_: Any) -> None:
    """Receives each new record of a plan's log. Clears a stale `Plan.summary`, and writes the next after the commit."""
    is_pending = plan.preview_state == PreviewState.PENDING
    if plan.summary and (plan.state == State.EDITABLE or is_pending):
        plan.summary = ""
        plan.store("summary")
    if isinstance(record, Froze | Previewed) and not (is_pending or plan.routine_id):
        as_recorded = copy(plan)
        # After the commit, so that the plan's row is not locked meanwhile.
        transaction.on_commit(lambda: _summarize(as_recorded), robust=True)


def _summarize(plan: Plan) -> None:
    content = content_of(plan)
    is_small = len(content.document.nodes) <= _MAX_NODES_TO_SUMMARIZE
    if is_small and (planned := planned_calls_of(plan, content, plan.preview_id)):
        summary = clipped(one_line(planned.summary), _SUMMARY_CHARACTERS)
        Plan.objects.filter(pk=plan.pk, digest=plan.digest, preview_id=plan.preview_id).update(summary=summary)
