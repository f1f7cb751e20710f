"""What a family holds: what an admin is shown before erasing it, and what its tombstones will say."""

import hashlib
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from plangate.audit.artifacts import artifacts_in, events_in
from plangate.audit.evidence.tombstone import Approval, Counts, TombstoneFacts
from plangate.plans.core.records import Approved, Authorized
from plangate.plans.models import Plan, PlanRecord
from plangate.runs.core.handles import Handle
from plangate.runs.models import Batch, Run
from plangate.runs.store.sql import SqlStore


class Member(NamedTuple):
    """One plan of the family, with what its tombstone will say and the artifacts that its run stored."""

    plan: Plan
    facts: TombstoneFacts
    artifacts: set[Handle]


class Survey(NamedTuple):
    """A family as it was read. See `version_of` for its `version`."""

    family: str
    version: str
    members: list[Member]

    @property
    def artifact_tags(self) -> set[str]:
        return {handle.tag for member in self.members for handle in member.artifacts}


def plans_of(family: str) -> QuerySet[Plan]:
    """The original first. They come with their runs, from one statement."""
    return Plan.objects.filter(family=family).select_related("run", "author").order_by("created_at", "pk")


def run_if_any(plan: Plan) -> Run | None:
    return getattr(plan, "run", None)


def is_unfinished(plan: Plan) -> bool:
    """Whether its run is running, or could be resumed."""
    run = run_if_any(plan)
    return bool(run and not run.is_over)


def version_of(plans: list[Plan]) -> str:
    """Changes with every clone, every record of a plan, and every event of a run that has stopped."""
    ends = [(plan.pk, plan.head, (run := run_if_any(plan)) and run.seal) for plan in plans]
    return hashlib.sha256(repr(ends).encode()).hexdigest()[:16]


class _Dated(msgspec.Struct):
    at: datetime


def last_change(plans: list[Plan]) -> datetime:
    """The time of the newest record or event of these plans. Their columns miss edits, votes and late results."""
    records = (_time_of(plan.records.order_by("position").last()) or plan.state_since for plan in plans)
    events = (last_event_at(run) or run.started_at for run in map(run_if_any, plans) if run)
    return max([*records, *events])


def last_event_at(run: Run) -> datetime | None:
    return _time_of(run.batches.order_by("seq").last())


def _time_of(row: PlanRecord | Batch | None) -> datetime | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(row.text, type=_Dated).at if row else None
    return None


def survey(plans: list[Plan]) -> Survey:
    """Reads every log of a family, and folds none, so that a damaged history can be erased too."""
    return Survey(plans[0].family, version_of(plans), list(map(_member, plans)))


def _member(plan: Plan) -> Member:
    run = run_if_any(plan)
    run_head, events, called, artifacts = None, 0, set[object](), set[Handle]()
    for row in SqlStore().read(run.pk) if run else ():
        run_head = row.hash
        for event in events_in(row.text):
            events += 1
            artifacts.update(artifacts_in(event))
            if event.get("type") == "node_entered" and "args" in event:
                called.add(event.get("frame"))

    digest, approvals, routine = plan.digest, [], None
    for stored in plan.records.filter(type__in=("approved", "authorized")).order_by("position"):
        with suppress(msgspec.DecodeError):
            if isinstance(record := stored.record, Approved):
                approvals.append(Approval(stored.hash, record.digest, record.at, record.voters))
                routine = record.routine if isinstance(record, Authorized) else None
    if not digest and (last := plan.records.filter(position=plan.log_length).first()):
        with suppress(msgspec.DecodeError):
            digest = last.record.digest

    of_run = (run.handled_failures, run.skipped, run.failed_items, run.unattempted_items) if run else ()
    facts = TombstoneFacts(
        plan=plan.pk,
        family=plan.family,
        digest=digest,
        first=plan.records.filter(position=1).values_list("hash", flat=True).first() or "",
        head=plan.head,
        run_head=run_head,
        tools=sorted(plan.tool_uses.values_list("tool", flat=True)),
        counts=Counts(plan.log_length, plan.lookups.count(), events, len(called), len(artifacts), *of_run),
        outcome=run.outcome if run else None,
        stop=run.stop_kind or None if run else None,
        approvals=approvals,
        routine=routine,
    )
    return Member(plan, facts, artifacts)
