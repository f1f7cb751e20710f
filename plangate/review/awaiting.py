"""Finds the plans that `gate.awaits` an approver for, without reading each one's log."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.plans.authorship import not_written_by
from plangate.plans.ballots import Ballot, read_ballot
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.review import gate


def awaiting(approver: Account, plans: QuerySet[Plan]) -> QuerySet[Plan]:
    """Those of the plans that a vote of this approver would bring nearer to their approval."""
    waiting = Plan.objects.filter(state=State.REVIEWABLE)
    ballots = {column: read_ballot(column) for column in waiting.values_list("ballot", flat=True).distinct()}
    stale = [column for column, ballot in ballots.items() if not ballot]
    open_to_them = {column: each for column, each in ballots.items() if each and each.quorum.wants(approver.groups)}
    voted_on = [column for column, ballot in open_to_them.items() if ballot.voters]
    voters = Account.objects.in_bulk({voter for column in voted_on for voter in open_to_them[column].voters})
    wanted = [column for column, ballot in open_to_them.items() if _wants(ballot, approver, voters)]

    plans = plans.filter(state=State.REVIEWABLE)
    is_wanted = Q(ballot__in=wanted)
    if stale or voted_on:
        unsure = plans.filter(Q(ballot__in=stale) | (Q(ballot__in=voted_on) & _votes_may_have_lapsed()))
        answers = {plan.pk: gate.awaits(approver, plan) for plan in unsure.order_by().prefetch_related(None)}
        is_wanted &= ~Q(pk__in=[plan_id for plan_id, awaits in answers.items() if not awaits])
        is_wanted |= Q(pk__in=[plan_id for plan_id, awaits in answers.items() if awaits])
    plans = plans.filter(is_wanted)
    return plans if policy().allow_self_approval else not_written_by(approver, plans)


def _wants(ballot: Ballot, approver: Account, accounts: dict[int, Account]) -> bool:
    voters = [accounts[voter] for voter in ballot.voters if allows(accounts[voter], Action.DECIDE)]
    missing = ballot.quorum.after([voter.groups for voter in voters])
    return missing.is_met or (approver not in voters and missing.wants(approver.groups))


def _votes_may_have_lapsed() -> Q:
    """A vote lapses with age, and when the plan's family makes more calls. A ballot knows neither."""
    has_relatives = Q(parent__isnull=False) | Exists(Plan.objects.filter(parent=OuterRef("pk")))
    return Q(state_since__lt=timezone.now() - policy().approval_lifetime) | has_relatives
