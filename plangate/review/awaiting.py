"""Finds the plans that wait for one approver's vote, for the inbox.

Asking `gate.awaits` about each would read every plan's log. This reads ballots instead: a ballot is a column that
caches the votes a plan needs and has, and many plans share the same one.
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
    """Those of the plans that a vote of this approver would bring nearer to their approval."""
    wanted, voted_on, unclear = _classify_ballots(approver)
    is_wanted = Q(ballot__in=wanted)
    if voted_on or unclear:
        answers = {plan.pk: _awaits(approver, plan) for plan in _plans_to_ask_gate(voted_on, unclear)}
        is_wanted &= ~Q(pk__in=[plan_id for plan_id, awaits in answers.items() if not awaits])
        is_wanted |= Q(pk__in=[plan_id for plan_id, awaits in answers.items() if awaits])
    plans = plans.filter(is_wanted, state=State.REVIEWABLE)
    return plans if policy().allow_self_approval else not_written_by(approver, plans)


def _classify_ballots(approver: Account) -> tuple[list[str], list[str], list[str]]:
    """Lists the stored ballots: those that need this approver, have votes, or are unclear (stale or expiring)."""
    all_encoded = Plan.objects.filter(state=State.REVIEWABLE).values_list("ballot", flat=True).distinct()
    groups, expiring = approver.groups, period_of(timezone.now() - policy().approval_lifetime)  # a rounded time
    ballots: dict[str, Ballot] = {}
    unclear = []
    for encoded in all_encoded:
        ballot = read_ballot(encoded)
        if not ballot or any(period == expiring for _, period in ballot.votes):
            unclear.append(encoded)
        elif ballot.quorum.wants(groups):
            ballots[encoded] = ballot

    accounts = Account.objects.in_bulk({voter for ballot in ballots.values() for voter, _ in ballot.votes})
    groups_of = {pk: account.groups for pk, account in accounts.items() if allows(account, Action.DECIDE)}

    def needs_them(ballot: Ballot) -> bool:
        voters = {pk: groups_of[pk] for pk, period in ballot.votes if period > expiring and pk in groups_of}
        missing = ballot.quorum.after(voters.values())
        return missing.is_met or (approver.pk not in voters and missing.wants(groups))

    wanted = [encoded for encoded, ballot in ballots.items() if not ballot.votes or needs_them(ballot)]
    return wanted, [encoded for encoded, ballot in ballots.items() if ballot.votes], unclear


def _plans_to_ask_gate(voted_on: list[str], unclear: list[str]) -> Iterable[Plan]:
    """The plans whose ballot is unclear, or whose votes may have lapsed because a clone or an ancestor has run."""
    parents = Plan.objects.filter(parent__isnull=False).values("parent")
    has_relatives = Q(parent__isnull=False) | Q(pk__in=parents)  # the quicker test
    has_run_relative = has_relatives & Exists(Plan.objects.filter(family=OuterRef("family"), has_run=True))
    waiting = Plan.objects.filter(state=State.REVIEWABLE, ballot__in=[*unclear, *voted_on])
    ids = waiting.filter(Q(ballot__in=unclear) | has_run_relative).values_list("pk", flat=True)
    return Plan.objects.in_bulk(list(ids)).values()


def _awaits(approver: Account, plan: Plan) -> bool:
    with suppress(Refusal):
        return gate.awaits(approver, plan)
    return True  # It is damaged, as its page will say. That must not take the whole inbox away.
