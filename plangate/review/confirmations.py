"""Confirming and declining the calls that a run holds for a person. It takes the same votes as the gate does."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db import connection
from django.db.models import Q

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows, forbidden
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.common.chain import Actor
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.plans import access
from plangate.plans.authorship import author_ids
from plangate.plans.core.amounts import UNBOUNDED, add_up, amount_of
from plangate.plans.core.quorum import Quorum
from plangate.plans.models import Plan
from plangate.plans.policy import Amounts, Rule, policy
from plangate.plans.restrictions import restrict_for_good
from plangate.plans.votes import eligible, why_not_asked
from plangate.review.gate import ensure_comment, why_barred_as_author
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.control import RunAfterRequest
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.events import Confirmation, ConfirmationVote
from plangate.runs.core.frames import Frame, Hold
from plangate.runs.core.history import History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked
from plangate.runs.journal import Journal, append_transaction
from plangate.runs.models import Run
from plangate.runs.selectors import history_of, run_of
from plangate.runs.store.sql import SqlStore
from plangate.runs.tasks import wake_after_commit


@dataclass(frozen=True, slots=True)
class Votes:
    """The votes that a held frame needs, and those that it has."""

    needed: Quorum
    voters: list[Account]
    """Whose votes still count, in the order in which they were cast."""

    @property
    def missing(self) -> Quorum:
        return self.needed.after([voter.groups for voter in self.voters])

    def with_vote_of(self, account: Account) -> "Votes":
        return Votes(self.needed, [*(voter for voter in self.voters if voter != account), account])

    def awaits(self, account: Account) -> bool:
        """Whether a vote of this account would bring the calls nearer to being confirmed."""
        return self.missing.is_met or (account not in self.voters and self.missing.wants(account.groups))


def held_calls(state: RunState, hold: Hold) -> list[JsonObject] | None:
    """The real arguments of each held call. None if they are in an artifact that can't be read."""
    try:
        calls: list[JsonObject] = state.values.read(hold.calls).load(ARTIFACT_STORE)
    except RunBlocked:
        return None
    return calls


def votes_on(plan: Plan, history: History, frame: Frame) -> Votes:
    """Counts the votes on a held frame, under today's roles and policy."""
    assert frame.hold
    needed = policy().votes_needed(*_tool_and_totals(history, frame))
    cast = [vote.by.id for vote in frame.hold.votes if policy().allow_self_approval or not vote.self_approval]
    accounts = Account.objects.in_bulk(cast)
    return Votes(needed, list(eligible([accounts[pk] for pk in dict.fromkeys(cast)], plan, needed)) if cast else [])


def _tool_and_totals(history: History, frame: Frame) -> tuple[list[ToolFacts], Amounts]:
    """What the policy is asked about for a held frame."""
    if not (tool := frame.step.tool):
        return [], {}
    has_threshold = any(rule.above is not None and rule.names(tool.name) for rule in policy().rules)
    return [tool], _totals_with(history, frame) if has_threshold else {}


def rules_of_held_calls(history: History) -> list[Rule]:
    """The rules that hold for the calls which the run holds now."""
    asked = [_tool_and_totals(history, frame) for frame in history.held.values()]
    return [rule for tools, totals in asked for rule in policy().rules_for(tools, totals)]


def admit_approvers(plan_id: str, **_: Any) -> None:
    """Lets into a restricted family the groups that must now confirm, since the run's total has passed an `above`."""
    if any(rule.approvers and rule.above is not None for rule in policy().rules):
        with closing(connection):  # This is an executor's thread, which keeps none.
            if access.restricted_to(plan := Plan.objects.get(pk=plan_id)):
                with history_of(run_of(plan)) as history:
                    rules = rules_of_held_calls(history)
                restrict_for_good(plan, {group for rule in rules for group in rule.approvers})


def _totals_with(history: History, held: Frame) -> Amounts:
    """The amounts of the calls that the run has made or has had confirmed, together with this frame's."""
    amounts: dict[str, list[Decimal]] = defaultdict(list)
    for tool, args in _calls_so_far(history, held):
        if tool.unit:
            amounts[tool.unit].append(UNBOUNDED if args is None else amount_of(tool, args) or Decimal())
    return {unit: add_up(each) for unit, each in amounts.items()}


def _calls_so_far(history: History, held: Frame) -> Iterator[tuple[ToolFacts, JsonObject | None]]:
    evaluator = Evaluator(history, ARTIFACT_STORE)
    for frame in history.frames.values():
        if not (tool := frame.step.tool):
            continue
        own = history.frames[frame.parent] if frame.item is not None and frame.parent else frame
        if frame.hold and (frame.id == held.id or frame.hold.verdict == "confirm"):
            calls = held_calls(history, frame.hold)
            yield from [(tool, None)] if calls is None else ((tool, args) for args in calls)
        elif not own.hold and frame.was_invoked and frame.outcome != "did_not_happen":
            yield tool, arguments_of(evaluator, frame)


def why_not_confirm(account: Account, plan: Plan, votes: Votes) -> Refusal | None:
    """The refusal that this account would get for a vote to confirm, or None if it may cast one."""
    return why_not_decline(account, plan, votes) or why_barred_as_author(account, plan)


def why_not_decline(account: Account, plan: Plan, votes: Votes) -> Refusal | None:
    if not access.may(account, Action.DECIDE, plan):
        return forbidden(Action.DECIDE)
    return why_not_asked(account, votes.needed, "This call")


def awaiting(account: Account) -> Iterator[tuple[Run, list[int]]]:
    """The runs with calls that this account's vote would help to confirm, and those frames, the longest wait first.

    It reads each run's history as it goes, so take only as many as are shown.
    """
    if not allows(account, Action.DECIDE):
        return
    held = Run.objects.filter(access.of_visible_plans(account), held_since__isnull=False, outcome="running")
    if not policy().allow_self_approval:
        held = held.exclude(Q(plan__author=account) | Q(plan__author__owner=account))  # spares most of their own
    for run in held.order_by("held_since").select_related("plan"):
        # One damaged history must not take the whole list away. Its run's own page says what is wrong.
        frames = []
        with suppress(Refusal), history_of(run) as history:
            frames = [id_ for id_, frame in history.held.items() if votes_on(run.plan, history, frame).awaits(account)]
        if frames and not why_barred_as_author(account, run.plan):
            yield run, frames


def answer(account: Account, plan_id: str, frame_id: int, verdict: Confirmation, comment: str = "") -> RunAfterRequest:
    """Casts a vote on the calls that a frame holds. One decline fails the node, and the last vote needed lets it go."""
    plan = access.authorize(account, Action.DECIDE, plan_id)
    ensure_comment(comment)
    run, comment = run_of(plan), SecretSearch(catalog().mask).masked_text(comment)
    with append_transaction(SqlStore(), Journal(run.pk, History)) as pending:
        history = pending.state
        frame = _held_frame(history, frame_id)
        assert frame.hold
        votes = votes_on(plan, history, frame)
        if refusal := (why_not_confirm if verdict == "confirm" else why_not_decline)(account, plan, votes):
            raise refusal
        after = votes.with_vote_of(account)
        is_last = verdict == "confirm" and after.missing.is_met
        voters: tuple[Actor, ...] = tuple(voter.actor for voter in after.voters) if is_last else ()
        if is_last or verdict == "decline" or account not in votes.voters:
            needed, wrote = votes.needed.fewest_votes, account.pk in author_ids(plan)
            pending.add(
                ConfirmationVote(frame.id, frame.step.id, verdict, comment, account.actor, needed, voters, wrote)
            )
        elif comment and not any(vote.by.id == account.pk and vote.comment == comment for vote in frame.hold.votes):
            message = "You have confirmed it already, so this comment was not recorded."
            raise Refusal("changed_meanwhile", message, "Your confirmation still counts.")
        if frame.id not in history.held:
            wake_after_commit(run.pk, history.program.frozen.facts)
    return run.pk, history


def _held_frame(history: History, frame_id: int) -> Frame:
    """The frame, if a person can answer for it now."""
    frame, record = history.held.get(frame_id), history.frames.get(frame_id)
    if not (record and record.hold):
        why = "does not wait for a person"
    elif record.hold.verdict:
        last = record.hold.votes[-1]
        why = f"has already been {'confirmed' if last.voters else 'declined'} by {last.by.name}"
    elif history.outcome != "running":
        why = "does not wait for a person, since the run has stopped"
    elif not frame or record.hold.until <= history.now:
        why = "was not confirmed in time, and counts as declined"
    else:
        return frame
    subject = f"`{record.step.id}`" if record else f"Frame {frame_id}"
    raise Refusal("not_waiting", f"{subject} {why}.", "Read the run again to see what it waits for.")
