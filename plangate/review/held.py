"""The calls that a run holds until a person confirms them: their arguments, whose votes they need, and who sees them.

A *frame* is one execution of a node (or *step*), and its `Hold` records the calls that wait. A tool may give each call
an *amount* in a *unit*, such as dollars. A rule of the operator's *policy* may ask for a group's votes once the run's
total is `above` an amount, so a held call can need a group that the plan's approval did not. If only certain groups may
read the plan (it is *restricted*), that group is then *admitted* as a reader.
"""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, Subquery

from plangate.catalog.core.facts import ToolFacts
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.plans import access
from plangate.plans.core.amounts import LOSSLESS, UNBOUNDED, add_up, amount_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.quorum import Quorum
from plangate.plans.core.totals import preview_totals
from plangate.plans.models import Plan, Restriction
from plangate.plans.policy import Amounts, Rule, policy
from plangate.plans.previews import preview_at
from plangate.plans.restrictions import restrict_permanently
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.frames import Frame, Hold
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Batch, Run
from plangate.runs.selectors import history_of, run_of

_SWEEP_SECONDS = 5  # the least time between two *sweeps*, which are passes of `admit_approvers_to_all`

_swept_at = 0.0
_swept_runs: set[tuple[int, str, str]] = set()
"""(run id, hash of its log, hash of the policy) at the last sweep. A run is read again only if a hash changes."""


def held_calls(state: RunState, hold: Hold) -> list[JsonObject] | None:
    """The real arguments of each held call. None if they are in an artifact that can't be read."""
    try:
        calls: list[JsonObject] = state.values.read(hold.calls).load(ARTIFACT_STORE)
    except RunBlocked:
        return None
    return calls


class HeldCallPolicy:
    """The votes and rules that the current policy sets for a run's held calls. It caches the run's totals."""

    def __init__(self, history: History) -> None:
        self._history = history

    def quorum(self, frame: Frame) -> Quorum:
        return policy().votes_needed(*self._tool_and_totals(frame))

    def rules(self, frame: Frame) -> list[Rule]:
        return policy().rules_for(*self._tool_and_totals(frame))

    def _tool_and_totals(self, frame: Frame) -> tuple[list[ToolFacts], Amounts]:
        """The frame's tool, and the totals by unit: its held calls plus the run's calls already made or confirmed."""
        assert frame.hold
        if not (tool := frame.step.tool):
            return [], {}
        if not (tool.unit and any(rule.above is not None and rule.matches(tool.name) for rule in policy().rules)):
            return [tool], {}
        # If the call differs from the approved preview (dry run), add the previewed calls that are still to come,
        # since those will be made with no further vote.
        to_come = self._still_to_come.items() if "changed" in frame.hold.why else ()
        held = tool.unit, self._held_amount(tool, frame.hold)
        return [tool], _sum_by_key([*self._spent_totals.items(), held, *to_come])

    def _held_amount(self, tool: ToolFacts, hold: Hold) -> Decimal:
        calls = held_calls(self._history, hold)
        return UNBOUNDED if calls is None else add_up(_amount(tool, args) for args in calls)

    @cached_property
    def _spent(self) -> list[tuple[FrameRecord, str, Decimal]]:
        """(frame, unit, amount) for each frame that has made its call or had its calls confirmed."""
        history, spent = self._history, []
        evaluator = Evaluator(history, ARTIFACT_STORE)
        for frame in history.frames.values():
            if not ((tool := frame.step.tool) and tool.unit):
                continue
            if frame.hold and frame.hold.verdict == "confirm":
                spent.append((frame, tool.unit, self._held_amount(tool, frame.hold)))
            elif not history.node_frame(frame).hold and frame.was_invoked and frame.outcome != "did_not_happen":
                spent.append((frame, tool.unit, _amount(tool, arguments_of(evaluator, frame))))
        return spent

    @cached_property
    def _spent_totals(self) -> dict[str, Decimal]:
        return _sum_by_key((unit, amount) for _, unit, amount in self._spent)

    @cached_property
    def _still_to_come(self) -> dict[str, Decimal]:
        """By unit, the amount that the preview showed and the run has not spent, for nodes that can still call."""
        history, plan = self._history, Analysis.of(self._history.program.frozen)
        shown = preview_totals(plan, preview_at(history.started.preview))
        frames = (frame for frame in history.frames.values() if frame.item is None)  # not those of a list's items
        times_run = Counter(frame.step.id for frame in frames if frame.hold or frame.id not in history.loops)
        made = _sum_by_key((frame.step.id, amount) for frame, _, amount in self._spent if not frame.hold)
        return _sum_by_key(
            (tool.unit, _remainder(shown.by_node[node], made.get(node, Decimal())))
            for node, tool in shown.tools.items()
            if tool.unit and times_run[node] < plan.max_runs(node)
        )


def _amount(tool: ToolFacts, args: JsonObject | None) -> Decimal:
    return UNBOUNDED if args is None else amount_of(tool, args) or Decimal()


def _remainder(total: Decimal, part: Decimal) -> Decimal:
    return LOSSLESS.subtract(total, part) if part < total else Decimal()


def _sum_by_key(amounts: Iterable[tuple[str, Decimal]]) -> dict[str, Decimal]:
    sums: dict[str, Decimal] = {}
    for key, amount in amounts:
        sums[key] = LOSSLESS.add(sums.get(key, 0), amount)
    return sums


def rules_of_held_calls(history: History) -> list[Rule]:
    """The policy's rules that apply to the run's held calls."""
    call_policy = HeldCallPolicy(history)
    return [rule for frame in history.held.values() for rule in call_policy.rules(frame)]


def admit_approvers(plan_id: str, **_: Any) -> None:
    """Lets the groups that must confirm the held calls of this plan's run read the plan, if it is restricted."""
    if _threshold_rules():
        with closing(connection):  # This runs in an executor's thread, which must keep no connection open.
            if access.restricted_to(plan := Plan.objects.get(pk=plan_id)):
                _admit(run_of(plan))


def admit_approvers_to_all(**_: Any) -> None:
    """Does what `admit_approvers` does for every run that holds a call. Workers call it periodically.

    A worker can die before `admit_approvers`, and the policy or the run's total can change while a call is held.
    """
    global _swept_at, _swept_runs
    if not (rules := _threshold_rules()) or time.monotonic() - _swept_at < _SWEEP_SECONDS:
        return
    restrictions = Restriction.objects.filter(family=OuterRef("plan__family"))
    groups = {group for rule in rules for group in rule.approvers}
    # A blank `until_known` marks a group that is admitted permanently.
    all_admitted = Q(*(Exists(restrictions.filter(group=group, until_known="")) for group in groups))
    runs = Run.objects.filter(Exists(restrictions), ~all_admitted, held_since__isnull=False)
    log_hash = Subquery(Batch.objects.filter(run=OuterRef("pk")).order_by("-seq").values("hash")[:1])
    versions = {(run_id, head, policy().fingerprint) for run_id, head in runs.values_list("pk", log_hash)}
    for run_id in [each[0] for each in versions - _swept_runs]:
        with suppress(Refusal):  # Its history is damaged, as its page will say.
            _admit(Run.objects.get(pk=run_id))
    _swept_at, _swept_runs = time.monotonic(), versions


def _threshold_rules() -> list[Rule]:
    """The rules that can begin to apply during a run. The groups of a rule with no `above` are admitted already."""
    return [rule for rule in policy().rules if rule.approvers and rule.above is not None]


def _admit(run: Run) -> None:
    with history_of(run) as history:
        rules = rules_of_held_calls(history)
    restrict_permanently(run.plan, {group for rule in rules for group in rule.approvers})
