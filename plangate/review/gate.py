"""Approving and rejecting a plan. The last vote needed moves it from `reviewable` to `executable`: that is the *gate*.

A *routine* is approved once for many runs. Each run is a plan of its own, an *instance*, which needs no further vote.
A vote names the `digest` (hash) of the content that was read, and acknowledges the *repeats*: the calls that the plan
may make again after its *family* (an original plan and its clones) has made them. Their hash is the `fingerprint`.
A *preview* is a dry run that lists the plan's calls. `locked(plan)` is a transaction that holds the plan's row lock.
"""

from dataclasses import replace
from datetime import datetime

from django.db import transaction
from django.utils import timezone
from msgspec import to_builtins
from msgspec.structs import asdict

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, forbidden
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, ensure_json, malformed
from plangate.common.limits import Limit
from plangate.common.wording import counted, listed
from plangate.plans import access, refusals, votes
from plangate.plans.authorship import author_ids
from plangate.plans.ballots import standing_votes
from plangate.plans.core.amounts import decimal_text
from plangate.plans.core.frozen import RoutineRef, digest_of
from plangate.plans.core.quorum import Quorum, Requirement
from plangate.plans.core.records import Approved, Authorized, Rejected, Voted
from plangate.plans.lifecycle import ensure_tools_unchanged, is_past_lifetime
from plangate.plans.log import act_of, append, locked
from plangate.plans.models import Plan, PreviewState, State
from plangate.plans.policy import policy
from plangate.plans.previews import ensure_seen
from plangate.plans.selectors import approval_of, frozen_at, routine_terms
from plangate.plans.totals import totals_of
from plangate.plans.votes import Tally
from plangate.review.clones import repeats_of
from plangate.review.core.repeats import Repeats
from plangate.runs import control
from plangate.runs.core.inputs import check_partial_input, input_to_start
from plangate.runs.family import lock_family, unreadable_to
from plangate.runs.journal import program_at

_COMMENT = Limit("comment", 10_000, "characters", "Shorten the comment.")


def tally(plan: Plan) -> Tally | None:
    """Counts the plan's votes. None while it is still a draft."""
    if plan.state == State.EDITABLE:
        return None
    if plan.state == State.EXECUTABLE:
        approval = approval_of(plan)
        return Tally(Quorum((Requirement((), approval.needed),)), approval.voters, missing=Quorum(()))
    # Clients poll this, so the repeats are worked out only if there is a vote to check them against.
    voted = standing_votes(plan)
    fingerprint = repeats_of(plan).fingerprint if voted else ""
    return _count_votes(plan, voted, fingerprint, timezone.now())


def _count_votes(plan: Plan, voted: list[Voted], fingerprint: str, now: datetime) -> Tally:
    """Counts the votes that are unexpired, were cast for the current repeats, and whose voter may still vote."""
    oldest = now - policy().approval_lifetime
    actors = {vote.by.id: vote.by for vote in voted if vote.repeats_fingerprint == fingerprint and vote.at >= oldest}
    count = votes.count_votes(plan, votes.quorum_of(plan), actors)
    return replace(count, voters=[actors[voter.id] for voter in count.voters])  # named as they were when they voted


def why_not_approve(account: Account, plan: Plan) -> Refusal | None:
    """The refusal that this account would get for any approval of the plan, or None if it may approve."""
    if refusal := why_not_reject(account, plan) or why_barred_as_author(account, plan):
        return refusal
    return votes.why_not_asked(account, votes.quorum_of(plan), f"`{plan.pk}`")


def why_barred_as_author(account: Account, plan: Plan) -> Refusal | None:
    if not policy().allow_self_approval and account.pk in author_ids(plan):
        message = f"You, or an agent of yours, wrote part of `{plan.pk}` or of a plan that it was cloned from."
        fix = "Ask another approver. Someone who works alone can set `allow_self_approval` under [policy]."
        return Refusal("self_approval", message, fix)
    return None


def why_not_reject(account: Account, plan: Plan) -> Refusal | None:
    if not access.may(account, Action.DECIDE, plan):
        return forbidden(Action.DECIDE)
    return None if plan.state == State.REVIEWABLE else refusals.not_reviewable(plan)


def awaits(account: Account, plan: Plan) -> bool:
    """Whether a vote of this account would bring the plan nearer to its approval."""
    count = None if plan.preview_state == PreviewState.PENDING or why_not_approve(account, plan) else tally(plan)
    return bool(count and count.awaits(account))


def approve(
    account: Account,
    plan_id: str,
    digest: str,
    comment: str = "",
    acknowledge_repeats: bool | str = False,
    run_input: JsonObject | None = None,
    *,
    start: bool = False,
    acknowledge_routine: bool = False,
    preview: str = "",
) -> Plan:
    """Casts the account's vote, which counts once. `preview` is the id of the preview that the approver saw, if any.

    `acknowledge_repeats` is the fingerprint of the repeats that the approver was shown, or True to accept any.
    Only the last vote needed may pin fields of the run's input (`run_input`), or `start` the run in the same
    transaction. A plan that only wraps one direct tool call starts on approval even without `start`.
    """
    plan, fixed_input = access.readable(account, plan_id), run_input or {}
    _ensure_allowed_and_unchanged(why_not_approve(account, plan), plan, digest)
    ensure_seen(plan, preview)
    ensure_valid_comment(comment)
    _ensure_routine_accepted(plan, acknowledge_routine, start)
    ensure_tools_unchanged(plan)
    if issues := votes.author_issues(plan):
        raise Refusal("blocking_issues", issues[0].message, issues[0].fix, issues=to_builtins(issues))
    control.refuse_secrets(fixed_input)
    starts = start or plan.starts_when_approved
    if starts:
        values = input_to_start(program_at(digest), {}, fixed_input)
    elif fixed_input:
        check_partial_input(program_at(digest), fixed_input)
    with transaction.atomic():
        if starts:
            lock_family(plan)
        with locked(plan):
            _ensure_allowed_and_unchanged(why_not_approve(account, plan), plan, digest)
            ensure_seen(plan, preview)
            _vote(account, plan, comment, acknowledge_repeats, fixed_input, must_be_last=start or bool(fixed_input))
        if plan.state == State.EXECUTABLE and starts:
            control.create_run(account, plan, values)
    return plan


def _vote(
    account: Account, plan: Plan, comment: str, acknowledged: bool | str, fixed_input: JsonObject, *, must_be_last: bool
) -> None:
    """Records the vote, or the approval if it is the last one needed. The plan is `locked`."""
    act = act_of(account)
    repeats = repeats_of(plan)
    _ensure_repeats_acknowledged(account, plan, repeats, acknowledged)
    count = _count_votes(plan, standing_votes(plan), repeats.fingerprint, act["at"])
    vote = Voted(
        **act,
        revision=plan.revision,
        digest=plan.digest,
        comment=comment,
        needed=count.needed,
        self_approval=account.pk in author_ids(plan),
        repeats=[call.node for call in repeats.repeating],
        repeats_fingerprint=repeats.fingerprint,
        preview=plan.preview_id,
    )
    if count.is_last(account):
        voters = count.voters_ending_with(account)
        approval = Approved(
            **asdict(vote),
            voters=voters,
            family_calls=repeats.calls_made,
            acknowledged=repeats.acknowledged,
            input=fixed_input,
            rules=votes.rules_met(plan, voters),
            totals={unit: decimal_text(total) for unit, total in totals_of(plan).items()},
        )
        append(plan, approval)
    elif must_be_last:
        message = f"`{plan.pk}` still needs {count.missing}, so yours would not be the last. Nothing was recorded."
        raise Refusal("more_votes_needed", message, "Approve it with no input. The last approver can give that.")
    elif not count.includes(account):
        append(plan, vote)


def _ensure_repeats_acknowledged(account: Account, plan: Plan, repeats: Repeats, acknowledged: bool | str) -> None:
    if not repeats.repeating or acknowledged in (True, repeats.fingerprint):
        return
    message = f"This plan may repeat calls that its family has made, in {listed([c.node for c in repeats.repeating])}."
    if acknowledged:
        message = f"The family has done more since you looked. {message}"
    fix = "Read how each of them ended, and approve again with the repeats acknowledged (`acknowledge_repeats`)."
    issues = to_builtins(repeats.issues(set(unreadable_to(account, plan))))
    raise Refusal("repeats_unacknowledged", message, fix, issues=issues, fingerprint=repeats.fingerprint)


def _ensure_routine_accepted(plan: Plan, acknowledged: bool, start: bool) -> None:
    if not (terms := routine_terms(plan)):
        return
    if start:
        raise refusals.is_routine(plan)
    if too_long := policy().why_no_routine(terms.days):
        fix = "Reject it, so that its author can change it."
        raise Refusal("routine_not_allowed", f"`{plan.pk}` can't be approved: {too_long}.", fix)
    if not acknowledged:
        uses = f"up to {counted(terms.runs_per_day, 'time')} a day for {counted(terms.days, 'day')}"
        message = f"`{plan.pk}` is a routine. Approving it lets it be used {uses}, with no further approval."
        fix = "Read the worst day that it allows, and approve again with that acknowledged (`acknowledge_routine`)."
        raise Refusal("routine_unacknowledged", message, fix)


def authorize_instance(
    caller: Account, instance: Plan, routine: Plan, approval: Approved, given: JsonObject, charge: dict[str, str]
) -> None:
    """Approves an instance, with the input `given`, on the strength of its routine's `approval`.

    The routine must be `locked`. `charge` is the amount, by unit, that was taken from its budget for this instance.
    """
    act = act_of(caller)
    if routine.state != State.EXECUTABLE or routine.digest != approval.digest or is_past_lifetime(routine):
        raise refusals.routine_ended(routine)
    if instance.digest != digest_of(frozen_at(routine.digest).instance(instance.pk, routine.digest).text()):
        raise refusals.digest_mismatch(instance)
    authorized = Authorized(
        **act,
        revision=instance.revision,
        digest=instance.digest,
        routine=RoutineRef(routine.pk, routine.digest),
        approval=routine.head,
        needed=approval.needed,
        voters=approval.voters,
        input=given,
        charge=charge,
    )
    append(instance, authorized)


def reject(account: Account, plan_id: str, digest: str, comment: str, preview: str | None = None) -> Plan:
    """Returns the plan to its author as a draft, whatever votes it already has.

    `preview` is the id of the preview that was read. It must be the latest, as the next review shows changes from it.
    """
    plan = access.readable(account, plan_id)
    with locked(plan):
        _ensure_allowed_and_unchanged(why_not_reject(account, plan), plan, digest)
        if preview is not None and plan.preview_state == PreviewState.READY:
            ensure_seen(plan, preview)
        ensure_valid_comment(comment)
        if not comment.strip():
            raise malformed("invalid_request", ["comment"], "a rejection needs a comment", "Say what should change.")
        append(plan, Rejected(**act_of(account), revision=plan.revision, digest=digest, comment=comment))
    return plan


def _ensure_allowed_and_unchanged(refusal: Refusal | None, plan: Plan, digest: str) -> None:
    if refusal:
        raise refusal
    if digest != plan.digest:
        raise refusals.digest_mismatch(plan)


def ensure_valid_comment(comment: str) -> None:
    _COMMENT.enforce(len(comment), "The comment")
    ensure_json(comment, "invalid_request", ["comment"])
