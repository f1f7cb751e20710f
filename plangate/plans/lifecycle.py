"""A plan's changes of state: freezing, unfreezing, starting and expiry. Approving is in `review.gate`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Literal

import msgspec
from django.utils import timezone

from plangate.accounts.models import Account, accounts_with_ids
from plangate.accounts.permissions import Action, require
from plangate.accounts.services import named
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.rows import insert_row, prepared_cursor
from plangate.plans import access, drafts, quotas, refusals
from plangate.plans.content import content_of, findings
from plangate.plans.core.frozen import digest_of
from plangate.plans.core.records import TOO_OLD, Approved, Expired, Froze, Unfroze, Voted
from plangate.plans.listing import refresh_columns
from plangate.plans.log import act_of, append, locked
from plangate.plans.models import FrozenText, Plan, State
from plangate.plans.policy import policy
from plangate.plans.previews import new_preview_id
from plangate.plans.selectors import approval_of, decisions, frozen_at, frozen_facts, live_routines, routine_terms
from plangate.plans.totals import bounds_of
from plangate.plans.votes import why_votes_fall_short


def freeze(account: Account, plan_id: str, digest: str | None = None) -> Plan:
    """Checks a draft and fixes its text for review. With `digest`, it is refused if the draft has changed."""
    plan = access.authorize(account, Action.EDIT, plan_id)
    if plan.state != State.EDITABLE:
        raise refusals.not_editable(plan)
    revision = plan.revision
    text, preview_id = _checked_text(plan, digest)
    drafts.forget(plan)  # Storing the text parses it, and a large plan should not be in memory twice.
    # The checks hold no lock, so an edit may have landed while they ran.
    with locked(plan):
        if plan.state != State.EDITABLE:
            raise refusals.not_editable(plan)
        if plan.revision != revision:
            raise refusals.digest_mismatch(plan)
        store_frozen(account, plan, text, preview_id)
        quotas.enforce_waiting(plan.author_id)
        quotas.enforce_storage(plan.author_id)
    return plan


def _checked_text(plan: Plan, digest: str | None) -> tuple[str, str]:
    """The text that freezing this draft stores, and the id of its preview. It refuses a draft that fails a check."""
    content = content_of(plan)
    if digest not in (None, content.digest):
        raise refusals.digest_mismatch(plan)
    issues = findings(content)
    if blocking := [issue for issue in issues if issue.severity == "blocking"]:
        count = "a blocking issue" if len(blocking) == 1 else f"{len(blocking):,} blocking issues, starting with"
        message = f"`{plan.pk}` has {count}: {blocking[0].message}"
        fix = "Fix each blocking issue as it says, then freeze it again."
        raise Refusal("blocking_issues", message, fix, issues=msgspec.to_builtins(issues))
    bounds_of(content)  # cached, so that it is not worked out under the lock
    return content.frozen.text(), new_preview_id(content.frozen, content.checked_against.ungated)


def store_frozen(account: Account, plan: Plan, text: str, preview_id: str = "") -> None:
    """Stores the text of checked content, and makes the plan reviewable."""
    digest = digest_of(text)
    insert_row(FrozenText(digest=digest, plan=plan, revision=plan.revision, text=text))
    plan.stored_bytes += len(text.encode())
    refresh_columns(plan, frozen_at(digest))
    append(plan, Froze(**act_of(account), revision=plan.revision, digest=digest, preview=preview_id))


def unfreeze(account: Account, plan_id: str, log_length: int | None = None) -> Plan:
    """Makes the plan a draft again. With `log_length`, it is refused if a vote or decision has come since."""
    plan = access.authorize(account, Action.CONTROL, plan_id)
    with locked(plan):
        if plan.has_run:
            raise refusals.run_exists(plan)
        if plan.state == State.EDITABLE:
            raise refusals.not_frozen(plan)
        if log_length not in (None, plan.log_length):
            raise refusals.decided_meanwhile(plan)
        store_unfreeze(account, plan)
    return plan


def store_unfreeze(account: Account, plan: Plan) -> None:
    """Makes a `locked` plan a draft again. It checks nothing."""
    append(plan, Unfroze(**act_of(account), revision=plan.revision, digest=plan.digest))


def withdraw_waiting(account: Account, author_name: str) -> int:
    """Unfreezes each of this author's plans that waits for review, and says how many there were."""
    require(account, Action.WITHDRAW_ALL)
    withdrawn = 0
    # A transaction for each, so that runs can commit in between.
    for plan in quotas.waiting_plans(named(author_name).pk):
        with suppress(Refusal), locked(plan):  # It may have been erased meanwhile.
            if plan.state == State.REVIEWABLE:
                store_unfreeze(account, plan)
                withdrawn += 1
    return withdrawn


def ensure_tools_unchanged(plan: Plan) -> None:
    """Refuses if a tool differs from the frozen one. It may ask MCP servers, so call it outside a transaction."""
    if change := catalog().changed(frozen_facts(plan.digest)):
        raise Refusal("tool_changed", change, refusals.RESTORE_THE_TOOL)


def ensure_startable(plan: Plan) -> Approved:
    """Returns the approval, or refuses. Call it outside a transaction, so that a refusal can't undo an expiry."""
    if plan.is_routine:
        raise refusals.is_routine(plan)
    approval = ensure_approved(plan)
    ensure_tools_unchanged(plan)
    return approval


def ensure_approved(plan: Plan) -> Approved:
    """Returns an approval that is unused and still holds, or refuses. One that no longer holds is expired here."""
    if plan.has_run or plan.state != State.EXECUTABLE:
        raise _unstartable(plan)
    approval = approval_of(plan)
    if reason := why_void(plan, approval):
        expired = expire(plan, "start", reason)
        raise refusals.approval_expired(plan, expired) if expired else _unstartable(plan)
    return approval


def lifetime_of(plan: Plan) -> timedelta:
    """For how long an approval of this frozen plan holds."""
    terms = routine_terms(plan)
    return terms.lifetime if terms else policy().approval_lifetime


def is_past_lifetime(plan: Plan) -> bool:
    """Whether an executable plan's approval is too old. For one run of a routine, only the routine's can be."""
    return not plan.routine_id and timezone.now() - plan.state_since > lifetime_of(plan)


def why_void(plan: Plan, approval: Approved) -> str:
    """Why the approval no longer holds under today's roles and policy. Empty if it still does."""
    terms = routine_terms(plan)
    if is_past_lifetime(plan):
        return "the days that it was approved for are over" if terms else TOO_OLD
    if terms and (too_long := policy().why_no_routine(terms.days)):
        return too_long
    voters = [voter.id for voter in approval.voters]
    if shortfall := why_votes_fall_short(plan, accounts_with_ids(voters)):
        return shortfall
    for vote in decisions(plan) if len(voters) > 1 else [approval]:
        if not (isinstance(vote, Voted | Approved) and vote.digest == plan.digest and vote.by.id in voters):
            continue
        if vote.self_approval and not policy().allow_self_approval:
            return f"{vote.by.name} wrote part of the plan, which the policy no longer allows"
    return ""


def claim(plan: Plan) -> None:
    """Marks the plan as started, which succeeds only once. Call it in the transaction that stores the run."""
    with prepared_cursor() as cursor:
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
        case [Expired(cause="sweep") as expired]:
            # The answer should not depend on whether the sweep came first.
            return refusals.approval_expired(plan, expired)
        case _:
            return refusals.not_executable(plan)


def expire_approvals() -> int:
    """Returns to `editable` each plan whose approval is too old to start on, and says how many there were."""
    oldest = timezone.now() - policy().approval_lifetime
    stale = Plan.objects.filter(state=State.EXECUTABLE, has_run=False, state_since__lt=oldest, is_routine=False)
    return _expire_each(stale, lambda _: TOO_OLD) + end_void_routines()


def end_void_routines(only: str | None = None) -> int:
    """Ends each routine whose approval no longer holds, or `only` that one, and says how many there were.

    Other plans' votes are recounted when they start. A routine can't wait for that, since it may have runs under way.
    """
    live = live_routines().filter(pk=only) if only else live_routines()
    return _expire_each(live, lambda plan: why_void(plan, approval_of(plan)))


def _expire_each(plans: Iterable[Plan], why: Callable[[Plan], str]) -> int:
    """Expires the approval of each plan for which `why` gives a reason, and says how many there were."""
    expired = 0
    for plan in plans:
        try:
            expired += bool((reason := why(plan)) and expire(plan, "sweep", reason))
        except Refusal as refusal:
            # Such a plan can't be started or used, and must not keep the others from expiring.
            if refusal.code not in ("erased", "damaged_plan"):
                raise
    return expired


def expire(plan: Plan, cause: Literal["start", "sweep", "restore"], reason: str = "") -> Expired | None:
    """Records that the approval expired. None if the plan was started or changed first."""
    approval = plan.head
    with locked(plan):
        if plan.has_run or plan.head != approval:
            return None
        expired = Expired(at=timezone.now(), revision=plan.revision, digest=plan.digest, cause=cause, reason=reason)
        append(plan, expired)
    return expired


def withdraw_approvals() -> int:
    """After a restore, withdraws each unused approval, since its plan may have run after the backup was taken."""
    unused = Plan.objects.filter(state=State.EXECUTABLE, has_run=False)
    return sum(expire(plan, "restore") is not None for plan in unused)
