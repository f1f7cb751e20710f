"""A cache of the votes that each waiting plan needs and has, from which the inbox finds an approver's plans.

Many plans have the same ballot, so the inbox weighs each distinct one once, against today's accounts.
"""

from functools import lru_cache

import msgspec

from plangate.plans.core.quorum import Quorum
from plangate.plans.core.records import Voted
from plangate.plans.models import Plan, PreviewState, State
from plangate.plans.policy import policy
from plangate.plans.selectors import decisions
from plangate.plans.votes import quorum_of


class Ballot(msgspec.Struct, frozen=True, array_like=True):
    policy: str
    """The fingerprint of the policy that it was worked out under."""
    quorum: Quorum
    voters: tuple[int, ...]


@lru_cache(maxsize=10_000)
def _decoded(column: str) -> Ballot:
    return msgspec.json.decode(column, type=Ballot)


def read_ballot(column: str) -> Ballot | None:
    """None if the plan has no ballot under today's policy."""
    return ballot if column and (ballot := _decoded(column)).policy == policy().fingerprint else None


def standing_votes(plan: Plan) -> list[Voted]:
    """The votes on the plan as it stands. Whether each still counts depends on its age, its voter and the family."""
    allow_authors = policy().allow_self_approval
    return [
        vote
        for vote in decisions(plan)
        if isinstance(vote, Voted)
        and (vote.digest, vote.preview) == (plan.digest, plan.preview_id)
        and (allow_authors or not vote.self_approval)
    ]


def refresh_ballot(plan: Plan) -> None:
    """Works out the ballot of a waiting plan. It is stored only if the plan has not changed meanwhile."""
    voters = tuple(sorted({vote.by.id for vote in standing_votes(plan)}))
    plan.ballot = msgspec.json.encode(Ballot(policy().fingerprint, quorum_of(plan), voters)).decode()
    if plan.preview_state == PreviewState.PENDING:  # It takes no votes yet, and its totals are still to come.
        plan.ballot = ""
    Plan.objects.filter(pk=plan.pk, head=plan.head).update(ballot=plan.ballot)


def refresh_stale_ballots() -> None:
    """For start-up, when the policy may have changed."""
    waiting = Plan.objects.filter(state=State.REVIEWABLE)
    stale = [column for column in waiting.values_list("ballot", flat=True).distinct() if not read_ballot(column)]
    for plan in waiting.filter(ballot__in=stale):
        refresh_ballot(plan)
