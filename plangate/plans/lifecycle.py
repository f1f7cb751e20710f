"""Every transition except the gate's own, which are in `review.gate`."""

from datetime import datetime
from typing import Literal

import msgspec
from django.db import connection
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans import access, drafts, refusals
from plangate.plans.content import content_of, findings
from plangate.plans.core.records import Expired, Froze, Unfroze
from plangate.plans.listing import refresh_columns
from plangate.plans.log import act_of, append, locked
from plangate.plans.models import FrozenText, Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import decisions, frozen_at


def freeze(account: Account, plan_id: str, digest: str | None = None) -> Plan:
    plan = access.writable(account, plan_id)
    if plan.state != State.EDITABLE:
        raise refusals.not_editable(plan)
    content = content_of(plan)
    if digest not in (None, content.digest):
        raise refusals.digest_mismatch(plan)
    issues = findings(content)
    if blocking := [issue for issue in issues if issue.severity == "blocking"]:
        count = "a blocking issue" if len(blocking) == 1 else f"{len(blocking):,} blocking issues, starting with"
        message = f"`{plan.pk}` has {count}: {blocking[0].message}"
        fix = "Follow the `fix` of each blocking issue, then freeze it again."
        raise Refusal("blocking_issues", message, fix, issues=msgspec.to_builtins(issues))

    # The checks hold no lock, so an edit may have landed while they ran.
    with locked(plan):
        if plan.state != State.EDITABLE:
            raise refusals.not_editable(plan)
        if plan.revision != content.frozen.revision:
            raise refusals.digest_mismatch(plan)
        FrozenText.objects.create(digest=content.digest, plan=plan, revision=plan.revision, text=content.frozen.text())
        refresh_columns(plan, content.frozen)
        append(plan, Froze(**act_of(account), revision=plan.revision, digest=content.digest))
    drafts.forget(plan)
    return plan


def unfreeze(account: Account, plan_id: str) -> Plan:
    plan = access.controllable(account, plan_id)
    with locked(plan):
        if plan.has_run:
            raise refusals.run_exists(plan)
        if plan.state == State.EDITABLE:
            raise refusals.not_frozen(plan)
        append(plan, Unfroze(**act_of(account), revision=plan.revision, digest=plan.digest))
    return plan


def ensure_tools_unchanged(plan: Plan) -> None:
    """May ask MCP servers, so call it outside any transaction."""
    if change := catalog().changed(frozen_at(plan.digest).facts):
        fix = "Have the operator restore it, or unfreeze the plan and have it reviewed with the tools as they are now."
        raise Refusal("tool_changed", change, fix)


def ensure_startable(plan: Plan) -> None:
    """Call it outside any transaction: an expiry that it records must outlive the refusal."""
    if plan.has_run or plan.state != State.EXECUTABLE:
        raise _unstartable(plan)
    if plan.state_since < _oldest_valid_approval():
        raise refusals.approval_expired(plan) if _expire(plan, "start") else _unstartable(plan)
    ensure_tools_unchanged(plan)


def claim(plan: Plan) -> None:
    """Takes the plan's one run, inside the transaction that stores that run. It also locks the plan's row."""
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE plans_plan SET has_run = TRUE WHERE id = %s AND state = %s AND digest = %s AND NOT has_run",
            [plan.pk, State.EXECUTABLE.value, plan.digest],
        )
        if not cursor.rowcount:
            raise _unstartable(Plan.objects.get(pk=plan.pk))
    plan.has_run = True


def _unstartable(plan: Plan) -> Refusal:
    if plan.has_run:
        return refusals.run_exists(plan)
    if plan.state == State.EXECUTABLE:
        message = f"`{plan.pk}` was unfrozen and approved again while this start was under way."
        return Refusal("not_executable", message, "Read the plan again, then start it.", state=plan.state)
    match decisions(plan)[-1:]:
        case [Expired(cause="sweep")]:
            # The answer should not depend on whether the sweep came first.
            return refusals.approval_expired(plan)
        case _:
            return refusals.not_executable(plan)


def expire_approvals() -> int:
    """Returns to `editable` each plan whose approval is too old to start on, and says how many there were."""
    stale = Plan.objects.filter(state=State.EXECUTABLE, has_run=False, state_since__lt=_oldest_valid_approval())
    return sum(_expire(plan, "sweep") for plan in stale)


def _oldest_valid_approval() -> datetime:
    return timezone.now() - policy().approval_lifetime


def _expire(plan: Plan, cause: Literal["start", "sweep"]) -> bool:
    approval = plan.head
    with locked(plan):
        if plan.has_run or plan.head != approval:
            return False
        append(plan, Expired(at=timezone.now(), revision=plan.revision, digest=plan.digest, cause=cause))
    return True
