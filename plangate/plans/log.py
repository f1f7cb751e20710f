"""A plan's log: appending to it, which is the only way in which a plan changes, and going back in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from typing import TypedDict

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.common.chain import Actor, link
from plangate.common.jsontext import encode
from plangate.common.rows import columns_of, copy_columns, insert_row, load_related, read_rows
from plangate.plans.core.records import (
    Approved,
    Edited,
    Expired,
    Froze,
    Previewed,
    Record,
    Refreshed,
    Rejected,
    Unfroze,
)
from plangate.plans.models import Plan, PlanRecord, PreviewState, State
from plangate.plans.selectors import erased, log_of

recorded = Signal()
"""Sent with `plan` and `record` for each record of a plan's log, inside the transaction that stores it."""

_STATE_COLUMNS = ("revision", "digest", "state", "state_since", "preview_id", "preview_state", "preview_lease")


class ActorFields(TypedDict):
    by: Actor
    owner: Actor | None
    at: datetime


def act_of(account: Account) -> ActorFields:
    """The fields of a record that say who did it, and when."""
    load_related(account, "owner")
    return ActorFields(by=account.actor, owner=account.owner.actor if account.owner else None, at=timezone.now())


@contextmanager
def locked(plan: Plan) -> Iterator[None]:
    """A transaction in which `plan` is up to date, and nobody else can change, start or erase it.

    The UPDATE takes the row's lock on both databases, where SQLite would ignore `select_for_update`.
    """
    with transaction.atomic():
        lock = f"UPDATE plans_plan SET log_length = log_length WHERE id = %s RETURNING {columns_of(Plan)}"
        [current] = read_rows(Plan, lock, [plan.pk])
        copy_columns(current, plan)
        if plan.is_erased:
            raise erased(plan.pk)
        yield


def append(plan: Plan, record: Record) -> PlanRecord:
    """Stores the record and what follows from it. The plan is `locked`, or was created in this transaction."""
    text = encode(record)
    plan.head, plan.log_length = link(plan.head, text), plan.log_length + 1
    plan.stored_bytes += len(text)
    _update_state(plan, record)
    by, owner = (None, None) if isinstance(record, Expired | Previewed) else (record.by, record.owner)
    stored = PlanRecord(
        plan=plan,
        position=plan.log_length,
        type=record.type,
        revision=record.revision,
        by_id=by.id if by else None,
        owner_id=owner.id if owner else None,
        hash=plan.head,
        text=text.decode(),
    )
    insert_row(stored)
    plan.store("head", "log_length", "stored_bytes", *_STATE_COLUMNS)
    recorded.send(Plan, plan=plan, record=record)
    return stored


def as_of(plan: Plan, position: int) -> Plan:
    """The plan as it stood when its log ended at this position. The result is only for reading."""
    if not 0 < position < plan.log_length:
        return plan
    past, last = copy(plan), plan.records.get(position=position)
    past.head, past.log_length, past.has_run = last.hash, position, False
    past.state, past.state_since, past.digest = State.EDITABLE, plan.created_at, ""
    _set_pending_preview(past, "")
    for record in (row.record for row in (*log_of(past).exclude(type="edited"), last)):
        past.revision = record.revision
        _update_state(past, record)
    return past


def _update_state(plan: Plan, record: Record) -> None:
    match record:
        case Edited():
            plan.revision = record.revision
        case Froze():
            plan.state, plan.state_since, plan.digest = State.REVIEWABLE, record.at, record.digest
            _set_pending_preview(plan, record.preview)
        case Refreshed():
            _set_pending_preview(plan, record.preview)
        case Previewed():
            plan.preview_state = PreviewState.READY
        case Approved():
            plan.state, plan.state_since = State.EXECUTABLE, record.at
        case Rejected() | Unfroze() | Expired():
            # A new revision means a new digest, so that no vote outlives the review that it was cast in.
            plan.state, plan.state_since, plan.digest = State.EDITABLE, record.at, ""
            plan.revision += 1
            _set_pending_preview(plan, "")


def _set_pending_preview(plan: Plan, preview_id: str) -> None:
    plan.preview_id, plan.preview_state, plan.preview_lease = preview_id, preview_id and PreviewState.PENDING, None
