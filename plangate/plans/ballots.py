"""A ballot caches the votes that a waiting plan needs and has, so that the inbox can find an approver's plans.

Many plans have the same ballot, so the inbox checks each distinct one once, against today's accounts and clock.
"""

from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import msgspec
from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from plangate.common.errors import Refusal
from plangate.plans.core.quorum import Quorum
from plangate.plans.core.records import Voted
from plangate.plans.models import Plan, PlanRecord, PreviewState, State
from plangate.plans.policy import policy
from plangate.plans.selectors import decisions
from plangate.plans.votes import quorum_of

_PERIODS_IN_A_LIFETIME = 7 * 24


class Ballot(msgspec.Struct, frozen=True, array_like=True):
    """The votes that a waiting plan needs, and who has cast one."""

    quorum: Quorum
    votes: tuple[tuple[int, int], ...]
    """The account of each vote, and the `period_of` its time. Exact times would make every ballot different."""


def period_of(moment: datetime) -> int:
    """The time, rounded down to a fixed share of an approval's lifetime. By default that is an hour."""
    return int(moment.timestamp() * _PERIODS_IN_A_LIFETIME / policy().approval_lifetime_seconds)


@lru_cache(maxsize=10_000)
def _decoded(json: str) -> Ballot:
    return msgspec.json.decode(json, type=Ballot)


def read_ballot(column: str) -> Ballot | None:
    """Decodes `Plan.ballot`. None if it is empty, or was stored under another policy."""
    fingerprint, _, json = column.partition(" ")
    return _decoded(json) if fingerprint == policy().fingerprint else None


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


def _encoded_ballot(plan: Plan, has_votes: bool) -> str:
    # While its preview is being made, a plan wants nobody's vote.
    quorum = Quorum(()) if plan.preview_state == PreviewState.PENDING else quorum_of(plan)
    votes = {vote.by.id: period_of(vote.at) for vote in standing_votes(plan)} if has_votes else {}
    return f"{policy().fingerprint} {msgspec.json.encode(Ballot(quorum, tuple(sorted(votes.items())))).decode()}"


def store_ballot(plan: Plan, *, has_votes: bool) -> None:
    """Updates `Plan.ballot`. Call it in the transaction that changes a waiting plan."""
    plan.ballot = _encoded_ballot(plan, has_votes)
    plan.store("ballot")


def refresh_stale_ballots() -> None:
    """At start-up, redoes the ballots of an earlier policy. A plan that changes meanwhile keeps its newer one."""
    votes = PlanRecord.objects.filter(plan=OuterRef("pk"), type="voted", revision=OuterRef("revision"))
    stale = Plan.objects.filter(state=State.REVIEWABLE).exclude(ballot__startswith=policy().fingerprint)
    rows = []
    for plan in stale.annotate(has_votes=Exists(votes)):
        with suppress(Refusal):  # One damaged plan must not stop the start. Its own page says what is wrong.
            rows.append((_encoded_ballot(plan, plan.has_votes), plan.pk, plan.head))
    if rows:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.executemany("UPDATE plans_plan SET ballot = %s WHERE id = %s AND head = %s", rows)
