"""The calls that a run holds for a person: their arguments, whose votes they need, and who may therefore see them.

A rule's `above` is compared with the run's total so far, so a held call can need a group that its plan did not.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from decimal import Decimal
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, Subquery

from plangate.catalog.core.facts import ToolFacts
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.plans import access
from plangate.plans.core.amounts import UNBOUNDED, add_up, amount_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.quorum import Quorum
from plangate.plans.core.totals import preview_totals
from plangate.plans.models import Plan, Restriction
from plangate.plans.policy import Amounts, Rule, policy
from plangate.plans.previews import preview_at
from plangate.plans.restrictions import restrict_for_good
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.frames import Frame, Hold
from plangate.runs.core.history import History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Batch, Run
from plangate.runs.selectors import history_of, run_of

_SWEEP_SECONDS = 5

_swept_at = 0.0
_looked_at: set[tuple[int, str, str]] = set()
"""The runs of the last sweep, each with its last hash and the policy. While those stay, it is not read again."""


def held_calls(state: RunState, hold: Hold) -> list[JsonObject] | None:
    """The real arguments of each held call. None if they are in an artifact that can't be read."""
    try:
        calls: list[JsonObject] = state.values.read(hold.calls).load(ARTIFACT_STORE)
    except RunBlocked:
        return None
    return calls


def quorum_of_held_calls(history: History, frame: Frame) -> Quorum:
    """The votes that a held frame needs under today's policy."""
    return policy().votes_needed(*_tool_and_totals(history, frame))


def rules_of_held_calls(history: History) -> list[Rule]:
    """The rules that hold for the calls which the run holds now."""
    asked = [_tool_and_totals(history, frame) for frame in history.held.values()]
    return [rule for tools, totals in asked for rule in policy().rules_for(tools, totals)]


def _tool_and_totals(history: History, frame: Frame) -> tuple[list[ToolFacts], Amounts]:
    """What the policy is asked about for a held frame."""
    if not (tool := frame.step.tool):
        return [], {}
    has_threshold = any(rule.above is not None and rule.names(tool.name) for rule in policy().rules)
    return [tool], _totals_with(history, frame) if has_threshold else {}


def _totals_with(history: History, held: Frame) -> Amounts:
    """The amounts of the calls that the run has made or has had confirmed, together with this frame's."""
    amounts: dict[str, list[Decimal]] = defaultdict(list)
    for tool, args in _calls_so_far(history, held):
        if tool.unit:
            amounts[tool.unit].append(UNBOUNDED if args is None else amount_of(tool, args) or Decimal())
    if held.hold and "changed" in held.hold.why:
        for unit, amount in _shown_and_still_to_come(history):
            amounts[unit].append(amount)
    return {unit: add_up(each) for unit, each in amounts.items()}


def _shown_and_still_to_come(history: History) -> Iterator[tuple[str, Decimal]]:
    """These calls will be made without asking again, so a call that has grown must be weighed together with them."""
    totals = preview_totals(Analysis.of(history.program.frozen), preview_at(history.started.preview))
    reached = {frame.step.id for frame in history.frames.values()}
    return (
        (tool.unit, totals.by_node[node]) for node, tool in totals.tools.items() if tool.unit and node not in reached
    )


def _calls_so_far(history: History, held: Frame) -> Iterator[tuple[ToolFacts, JsonObject | None]]:
    evaluator = Evaluator(history, ARTIFACT_STORE)
    for frame in history.frames.values():
        if not (tool := frame.step.tool):
            continue
        if frame.hold and (frame.id == held.id or frame.hold.verdict == "confirm"):
            calls = held_calls(history, frame.hold)
            yield from [(tool, None)] if calls is None else ((tool, args) for args in calls)
        elif not history.node_frame(frame).hold and frame.was_invoked and frame.outcome != "did_not_happen":
            yield tool, arguments_of(evaluator, frame)


def admit_approvers(plan_id: str, **_: Any) -> None:
    """Lets into a restricted family the groups that must confirm the calls which this plan's run has begun to hold."""
    if _rules_that_admit():
        with closing(connection):  # This is an executor's thread, which keeps none.
            if access.restricted_to(plan := Plan.objects.get(pk=plan_id)):
                _admit(run_of(plan))


def admit_approvers_to_all(**_: Any) -> None:
    """Does the same every few seconds for every run that holds a call.

    A worker can die before `admit_approvers`, and the policy or the run's total can change while a call is held.
    """
    global _swept_at, _looked_at
    if not (rules := _rules_that_admit()) or time.monotonic() - _swept_at < _SWEEP_SECONDS:
        return
    restrictions = Restriction.objects.filter(family=OuterRef("plan__family"))
    groups = {group for rule in rules for group in rule.approvers}
    has_all = Q(*(Exists(restrictions.filter(group=group, until_known="")) for group in groups))
    runs = Run.objects.filter(Exists(restrictions), ~has_all, held_since__isnull=False)
    newest = Subquery(Batch.objects.filter(run=OuterRef("pk")).order_by("-seq").values("hash")[:1])
    now = {(run_id, head, policy().fingerprint) for run_id, head in runs.values_list("pk", newest)}
    for run_id in [each[0] for each in now - _looked_at]:
        with suppress(Refusal):  # Its history is damaged, as its page will say.
            _admit(Run.objects.get(pk=run_id))
    _swept_at, _looked_at = time.monotonic(), now


def _rules_that_admit() -> list[Rule]:
    """A rule with no `above` has restricted the family before its run began."""
    return [rule for rule in policy().rules if rule.approvers and rule.above is not None]


def _admit(run: Run) -> None:
    with history_of(run) as history:
        rules = rules_of_held_calls(history)
    restrict_for_good(run.plan, {group for rule in rules for group in rule.approvers})
