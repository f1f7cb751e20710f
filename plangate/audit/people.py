"""Who wrote and approved a plan that has run, under the names that they had at the time."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, cast

import msgspec
from django.db.models import Min

from plangate.audit.models import Participant
from plangate.common.chain import Actor
from plangate.common.errors import Refusal
from plangate.common.rows import insert_row
from plangate.plans.authorship import author_ids
from plangate.plans.core.records import Approved, Authorized, Created, Record, Voted
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import approval_of, decisions, lineage, record_at


class Writer(msgspec.Struct):
    """Who made an `edited` record, and when. Decoding only this skips the record's ops."""

    by: Actor
    owner: Actor | None
    at: datetime


class People(NamedTuple):
    """The names that a run's page and its exported calls show."""

    writers: list[Writer]
    """Each account that edited the plan, as of its first edit."""
    inherited: list[Actor]
    """Those who had edited a clone's ancestors by the time that it was made, or who wrote an instance's routine."""
    votes: list[Voted | Approved]
    authorized: Authorized | None = None
    """What an instance has in place of votes."""
    is_routine_erased: bool = False
    """`inherited` then has the owners of agents too, since only the routine's log told them from its writers."""

    @property
    def authors(self) -> list[Actor]:
        return list({author.id: author for author in [*self.inherited, *(w.by for w in self.writers)]}.values())


def people_of(plan: Plan) -> People:
    try:
        return _read_people(plan)
    except msgspec.DecodeError:
        fix = "The database was altered. Export the evidence, and `plangate verify` names the record."
        raise Refusal("history_broken", f"A record of `{plan.pk}` can't be read.", fix) from None


def _read_people(plan: Plan) -> People:
    routine = Plan.objects.filter(instances=plan.family).first() if plan.parent_id or plan.routine_id else None
    inherited, is_routine_erased = _inherited(plan, routine), bool(routine and routine.is_erased)
    if plan.routine_id and isinstance(record := approval_of(plan), Authorized):
        caller = Writer(record.by, record.owner, record.at)
        return People([caller], inherited, [], record, is_routine_erased)
    firsts = plan.records.filter(type="edited").values("by").annotate(first=Min("position")).values("first")
    texts = plan.records.filter(position__in=firsts).order_by("position").values_list("text", flat=True)
    # A revision is up for review once, so these are the votes on what ran.
    votes = {d.by.id: d for d in decisions(plan) if isinstance(d, Voted | Approved) and d.revision == plan.revision}
    counted = next((vote.voters for vote in votes.values() if isinstance(vote, Approved)), [])
    return People(
        [msgspec.json.decode(text, type=Writer) for text in texts],
        inherited,
        [votes[voter.id] for voter in counted if voter.id in votes],
        is_routine_erased=is_routine_erased,
    )


def _inherited(plan: Plan, routine: Plan | None) -> list[Actor]:
    if not (plan.parent_id or plan.routine_id):
        return []
    authors = cast(Created, record_at(plan, 1)).inherited_authors
    if routine and routine.is_erased:
        return authors
    # The record also names the owners of agents, who wrote nothing themselves. Only the logs tell them apart.
    sources = lineage(plan)[1:] + (lineage(routine) if routine else [])
    edits = PlanRecord.objects.filter(plan__in=sources, type="edited")
    writers = set(edits.values_list("by", flat=True).distinct())
    return [author for author in authors if author.id in writers]


def approvers_of(plans: Collection[Plan]) -> dict[str, list[str]]:
    """The names of each plan's approvers, or of its routine's, by plan id, in one query."""
    heads = {plan.head for plan in plans}
    names = defaultdict(list)
    for row in PlanRecord.objects.filter(plan__in=plans, type__in=("approved", "authorized")):
        # One damaged record must not take the whole list away. Its run's own page says what is wrong.
        with suppress(msgspec.DecodeError):
            if row.hash in heads and isinstance(approval := row.record, Approved):
                names[row.plan_id] = [voter.name for voter in approval.voters]
    return names


def record_participants(plan: Plan, record: Record, **_: Any) -> None:
    """Stores who wrote and who approved the plan, in the approval's own transaction."""
    if isinstance(record, Approved):
        parts = {(author, "wrote") for author in author_ids(plan)}
        parts |= {(voter.id, "approved") for voter in record.voters}
        if plan.revision > 1:  # Only then can it have been approved before.
            Participant.objects.filter(plan=plan).delete()
        for account, part in parts:
            insert_row(Participant(plan_id=plan.pk, account_id=account, part=part))
