"""Records and counts votes on *held* calls, which a run makes only once people have confirmed them.

A *frame* is one execution of a node, and its `hold` has the waiting calls and the votes so far. Votes count as they do
for a plan's approval. Each `why_not_…` function returns the refusal that an account would get, or None.
"""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows, forbidden
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.common.errors import Refusal
from plangate.plans import access
from plangate.plans.authorship import author_ids
from plangate.plans.models import Plan
from plangate.plans.policy import policy
from plangate.plans.votes import Tally, count_votes, why_not_asked
from plangate.review.gate import ensure_valid_comment, why_barred_as_author
from plangate.review.held import HeldCallPolicy
from plangate.runs.control import RunIdAndState
from plangate.runs.core.events import Confirmation, ConfirmationVote
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import History
from plangate.runs.journal import Journal, append_transaction
from plangate.runs.models import Run
from plangate.runs.selectors import history_of, run_of
from plangate.runs.store.sql import SqlStore
from plangate.runs.tasks import wake_after_commit


def votes_on(plan: Plan, history: History, frame: Frame) -> Tally:
    """Counts the votes on a held frame, under today's roles and policy."""
    return _tally(plan, frame, HeldCallPolicy(history))


def _tally(plan: Plan, frame: Frame, rules: HeldCallPolicy) -> Tally:
    assert frame.hold
    cast = [vote.by.id for vote in frame.hold.votes if policy().allow_self_approval or not vote.self_approval]
    return count_votes(plan, rules.quorum(frame), cast)


def why_not_confirm(account: Account, plan: Plan, votes: Tally) -> Refusal | None:
    return why_not_decline(account, plan, votes) or why_barred_as_author(account, plan)


def why_not_decline(account: Account, plan: Plan, votes: Tally) -> Refusal | None:
    if not access.may(account, Action.DECIDE, plan):
        return forbidden(Action.DECIDE)
    return why_not_asked(account, votes.quorum, "This call")


def awaiting(account: Account, among: QuerySet[Plan] | None = None) -> Iterator[tuple[Run, list[int]]]:
    """Each run that waits for this account's vote, with the ids of the frames to vote on. The longest wait is first.

    Each result costs a read of a run's history, so take only as many as are shown. `among` limits the plans searched.
    """
    if not allows(account, Action.DECIDE):
        return
    held = Run.objects.filter(access.of_visible_plans(account), held_since__isnull=False, outcome="running")
    if among is not None:
        held = held.filter(plan__in=among.filter(run__held_since__isnull=False).order_by().values("pk"))
    if not policy().allow_self_approval:
        held = held.exclude(Q(plan__author=account) | Q(plan__author__owner=account))  # a quick first filter
    for run in held.order_by("held_since").select_related("plan"):
        # One damaged history must not take the whole list away. Its run's own page says what is wrong.
        frames = []
        with suppress(Refusal), history_of(run) as history:
            rules = HeldCallPolicy(history)
            frames = [id_ for id_, frame in history.held.items() if _tally(run.plan, frame, rules).awaits(account)]
        if frames and not why_barred_as_author(account, run.plan):
            yield run, frames


def answer(account: Account, plan_id: str, frame_id: int, verdict: Confirmation, comment: str = "") -> RunIdAndState:
    """Votes on the calls that a frame holds. One decline fails the node, and enough confirmations release them."""
    plan = access.authorize(account, Action.DECIDE, plan_id)
    ensure_valid_comment(comment)
    run, comment = run_of(plan), SecretSearch(catalog().mask).masked_text(comment)
    with append_transaction(SqlStore(), Journal(run.pk, History)) as pending:
        history = pending.state
        frame = _held_frame(history, frame_id)
        assert frame.hold
        votes = votes_on(plan, history, frame)
        if refusal := (why_not_confirm if verdict == "confirm" else why_not_decline)(account, plan, votes):
            raise refusal
        is_last = verdict == "confirm" and votes.is_last(account)
        voters = (
            tuple(votes.voters_ending_with(account)) if is_last else ()
        )  # only the deciding confirmation lists them
        if is_last or verdict == "decline" or not votes.includes(account):
            needed, is_author, by = votes.quorum.fewest_votes, account.pk in author_ids(plan), account.actor
            pending.add(ConfirmationVote(frame.id, frame.step.id, verdict, comment, by, needed, voters, is_author))
        elif comment and not any(vote.by.id == account.pk and vote.comment == comment for vote in frame.hold.votes):
            message = "You have confirmed it already, so this comment was not recorded."
            raise Refusal("changed_meanwhile", message, "Your confirmation still counts.")
        if frame.id not in history.held:
            wake_after_commit(run.pk, history.program.frozen.facts)
    return run.pk, history


def _held_frame(history: History, frame_id: int) -> Frame:
    """The frame with this id. Raises a Refusal that says why, if its calls can't be voted on now."""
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
