"""Finds the plans that wait for one approver's vote, for the inbox.

`gate.awaits` gives the exact answer for one plan, but reads that plan's log. So this mostly reads *ballots*. A ballot
is a column that caches the votes a plan needs (its `quorum`) and the votes it has, each with a rounded time (its
*period*). Many plans share the same ballot.
"""

from collections.abc import Iterable
from contextlib import suppress

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.common.errors import Refusal
from plangate.plans.authorship import not_written_by
from plangate.plans.ballots import Ballot, period_of, read_ballot
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.review import gate


def awaiting(approver: Account, plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Filters `plans` to those that this approver's vote would bring nearer to approval."""
    wanted_ballots, voted_ballots, unclear_ballots = _classify_ballots(approver)
    is_wanted = Q(ballot__in=wanted_ballots)
    if voted_ballots or unclear_ballots:
        to_check = _plans_to_check_exactly(voted_ballots, unclear_ballots)
        answers = {plan.pk: _awaits(approver, plan) for plan in to_check}
        is_wanted &= ~Q(pk__in=[plan_id for plan_id, awaits in answers.items() if not awaits])
        is_wanted |= Q(pk__in=[plan_id for plan_id, awaits in answers.items() if awaits])
    plans = plans.filter(is_wanted, state=State.REVIEWABLE)
    return plans if policy().allow_self_approval else not_written_by(approver, plans)


def _classify_ballots(approver: Account) -> tuple[list[str], list[str], list[str]]:
    """Three lists of encoded ballots: those that need this approver, those that have votes, and unclear ones.

    A ballot is unclear if it is missing, was stored under another policy, or has a vote that may or may not have
    expired. The first two lists hold only ballots whose quorum admits this approver.
    """
    all_encoded = Plan.objects.filter(state=State.REVIEWABLE).values_list("ballot", flat=True).distinct()
    groups, expiring_period = approver.groups, period_of(timezone.now() - policy().approval_lifetime)
    ballots: dict[str, Ballot] = {}
    unclear_ballots = []
    for encoded in all_encoded:
        ballot = read_ballot(encoded)
        if not ballot or any(period == expiring_period for _, period in ballot.votes):
            unclear_ballots.append(encoded)
        elif ballot.quorum.wants(groups):
            ballots[encoded] = ballot

    accounts = Account.objects.in_bulk({voter for ballot in ballots.values() for voter, _ in ballot.votes})
    groups_of = {pk: account.groups for pk, account in accounts.items() if allows(account, Action.DECIDE)}

    def needs_approver(ballot: Ballot) -> bool:
        voters = {pk: groups_of[pk] for pk, period in ballot.votes if period > expiring_period and pk in groups_of}
        missing = ballot.quorum.after(voters.values())
        # A plan that still waits though its quorum is met needs one more vote to approve it.
        return missing.is_met or (approver.pk not in voters and missing.wants(groups))

    wanted_ballots = [encoded for encoded, ballot in ballots.items() if not ballot.votes or needs_approver(ballot)]
    return wanted_ballots, [encoded for encoded, ballot in ballots.items() if ballot.votes], unclear_ballots


def _plans_to_check_exactly(voted_ballots: list[str], unclear_ballots: list[str]) -> Iterable[Plan]:
    """The plans whose ballot is unclear, or whose votes may have lapsed because a plan of their `family` has run.

    A family is an original plan and all its clones (copies).
    """
    parents = Plan.objects.filter(parent__isnull=False).values("parent")
    has_relatives = Q(parent__isnull=False) | Q(pk__in=parents)  # quicker than the Exists below
    has_run_relative = has_relatives & Exists(Plan.objects.filter(family=OuterRef("family"), has_run=True))
    waiting = Plan.objects.filter(state=State.REVIEWABLE, ballot__in=[*unclear_ballots, *voted_ballots])
    ids = waiting.filter(Q(ballot__in=unclear_ballots) | has_run_relative).values_list("pk", flat=True)
    return Plan.objects.in_bulk(list(ids)).values()


def _awaits(approver: Account, plan: Plan) -> bool:
    with suppress(Refusal):
        return gate.awaits(approver, plan)
    return True  # A damaged plan is listed, so that the inbox still loads. The plan's page says what is wrong.
