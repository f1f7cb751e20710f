"""Reads how a single call stands, and records that its answer was delivered."""

from typing import NamedTuple

from django.utils import timezone

from plangate.calls.core import standing
from plangate.calls.core.standing import Standing
from plangate.calls.models import SingleCall
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.common.rows import columns_of, read_rows, update_row
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions, erased, frozen_facts
from plangate.plans.votes import author_issues
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.events import Error
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Run
from plangate.runs.selectors import history_of


class Answer(NamedTuple):
    standing: Standing
    value: Json = None
    plan: str | None = None
    """None for a look-up."""
    path: str | None = None
    """Of the page in the console where a person sees the call, or decides on it."""

    @classmethod
    def of(cls, stands: Standing, plan: str | None = None, path: str | None = None) -> "Answer":
        try:
            return cls(stands, stands.result.load(ARTIFACT_STORE) if stands.result else None, plan, path)
        except RunBlocked as missing:
            raise result_unavailable(missing) from None


def result_unavailable(missing: RunBlocked) -> Refusal:
    message = f"The call was made, but its result can't be read now. {missing.message}"
    return Refusal("unavailable", message, "Send the same call again later, or tell the operator.")


def answer_for(plan_id: str) -> Answer:
    """How the call stands now. Reading that delivers nothing."""
    # By hand, because a waiting request asks again and again. Most calls have a run, and it says all.
    query = f"""SELECT {columns_of(Run)} FROM runs_run JOIN plans_plan plan ON plan.id = plan_id
        WHERE plan_id = %s AND plan.revision = 1 AND NOT plan.is_erased"""
    for run in read_rows(Run, query, [plan_id]):
        path = Plan(pk=plan_id).run_path
        if run.outcome == "running" and not (run.held_since or run.waits_until):
            return Answer.of(standing.UNDER_WAY, plan_id, path)
        with history_of(run) as history:
            stands = standing.of_run(history)
        if stands.status != "done" and not stands.is_under_way:
            stands = _beside_clones(plan_id, stands)
        return Answer.of(stands, plan_id, path)
    plan = Plan.objects.get(pk=plan_id)
    if plan.is_erased:
        raise erased(plan_id)
    if plan.has_run and plan.revision == 1:  # It has started in between.
        return answer_for(plan_id)
    if plan.has_run:
        return Answer.of(standing.CHANGED_AND_RUN, plan_id, plan.run_path)
    stands = _of_waiting(plan) if plan.revision == 1 else standing.of_draft(decisions(plan))
    return Answer.of(_beside_clones(plan_id, stands), plan_id, plan.console_path)


def _beside_clones(plan_id: str, stands: Standing) -> Standing:
    # A call's plan is the original of its family.
    has_run = Plan.objects.filter(family=plan_id, has_run=True).exclude(pk=plan_id).exists()
    return standing.after_a_clone(stands) if has_run else stands


def _of_waiting(plan: Plan) -> Standing:
    catalog().facts()  # asks the servers whose listings are old
    causes = [Error("tool_changed", change) for _, change in catalog().changes(frozen_facts(plan.digest))]
    causes += [Error(issue.code, issue.message) for issue in author_issues(plan)]
    return standing.of_unapprovable(causes[0]) if causes else standing.AWAITING_APPROVAL


def mark_delivered(plan_id: str) -> None:
    """Call it before the answer is sent, or a caller's next call could overtake it, and be taken for a retry."""
    update_row(SingleCall(pk=plan_id, delivered_at=timezone.now()), "delivered_at", unless_set="delivered_at")
