"""Makes and records a *look-up*: a call, outside any run, to a tool or model that is *ungated* (needs no approval).

A `Step` is a compiled node, which names the tool or model. A *slot* is a place among a worker's limited concurrent
calls. An *erasure* deletes a plan's data for good, including its *artifacts*: the files that its calls returned.
"""

import itertools
import math
import operator
import time
import uuid
from concurrent.futures import Future
from contextlib import closing, nullcontext, suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django import db
from django.utils import timezone
from msgspec import Raw

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.catalog.core.facts import Facts
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import encode
from plangate.common.rows import insert_row, update_row
from plangate.common.wording import quoted
from plangate.plans.core.nodes import Reason
from plangate.plans.log import locked
from plangate.plans.models import Plan
from plangate.plans.policy import policy
from plangate.runs.core.evaluation import Arguments
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Step
from plangate.runs.core.scheduler import AttemptResult, Invocation
from plangate.runs.executor import invoking
from plangate.runs.executor.slots import CallSlots
from plangate.runs.executor.threads import Threads
from plangate.runs.models import Lookup
from plangate.runs.signals import ended_after_erasure
from plangate.runs.store.pool import StorePool
from plangate.toolkit import CallContext

_threads = Threads("look-up")
_waiter_ids = itertools.count(-1, -1)
"""The ids with which look-ups queue for a call slot. Runs queue with their own ids, which are positive."""


class LookedUp(NamedTuple):
    """When a look-up began, and how it ended."""

    at: datetime
    attempt: AttemptResult
    """It has an `error` unless the call succeeded."""

    @property
    def value(self) -> Payload:
        """The result, or the error in the form that a failed node's value has in a run."""
        return Payload.of_error(self.attempt.error) if self.attempt.error else self.attempt.result


def look_up(
    account: Account,
    step: Step,
    arguments: Arguments,
    *,
    plan_id: str | None = None,
    seconds: float = math.inf,
    slots: CallSlots | None = None,
    stores: StorePool | None = None,
) -> LookedUp:
    """Makes one attempt at the step's call, with arguments that are already checked. It blocks until that ends.

    It raises a `Refusal` (`forbidden` or `tool_changed`) before anything is sent. It raises TimeoutError if `seconds`
    run out or no slot comes free in time, whereas a call that exceeds the step's own timeout is returned as a failure.
    A worker passes its `slots`, and its `stores`: a pool through which all look-ups share a few database connections.
    """
    deadline, write = time.monotonic() + seconds, stores.with_orm if stores else operator.call
    _ensure_allowed(account, step)
    slot = _CallSlot(slots, account, step, deadline)
    try:
        # Recorded first, so that no call goes unrecorded when this process dies.
        args = _recorded_args(step, arguments)
        record = Lookup(account=account, at=timezone.now(), plan_id=plan_id, tool=step.callee, args=args)
        write(partial(_save, record))
        invocation = Invocation(0, 1, step, uuid.uuid4().hex, arguments)
        ctx = CallContext(plan_id or "", step.id, 1, invocation.key, step.timeout)
        ended: Future[AttemptResult] = Future()
        began = time.monotonic()
        _threads.submit(lambda: ended.set_result(_attempt(record, invocation, ctx)))
    except BaseException:
        slot.release()
        raise
    seconds_left = deadline - time.monotonic()
    try:
        looked_up = LookedUp(record.at, ended.result(min(step.timeout, seconds_left)))
    except TimeoutError:
        ctx.cancelled.set()
        slot.mark_overdue()
        if seconds_left < step.timeout:
            raise
        looked_up = LookedUp(record.at, invoking.timed_out(invocation))
    finally:
        ended.add_done_callback(lambda _: slot.release(time.monotonic() - began))
    record.status, record.result_sha256 = "failed" if looked_up.attempt.error else "ok", looked_up.value.sha256
    write(partial(update_row, record, "status", "result_sha256", unless_set="erased_at"))
    return looked_up


def _save(record: Lookup) -> None:
    with locked(Plan(pk=record.plan_id)) if record.plan_id else nullcontext():  # refuses if the plan has been erased
        insert_row(record)


def _attempt(record: Lookup, invocation: Invocation, ctx: CallContext) -> AttemptResult:
    """Makes the call, and records the artifacts that it stored, even if `look_up` has stopped waiting for it."""
    attempt = invoking.attempt(invocation, ctx)
    if handles := attempt.result.handles:
        # Should the database fail now, an erasure still finds the plan's files by their names.
        with closing(db.connection), suppress(db.Error):
            if not Lookup.objects.filter(pk=record.pk, erased_at=None).update(artifacts=encode(handles).decode()):
                ended_after_erasure.send(Lookup, plan_id=record.plan_id, lookup_id=record.pk, artifacts=handles)
    return attempt


def _ensure_allowed(account: Account, step: Step) -> None:
    name = step.callee
    if not allows(account, Action.CREATE) or (step.tool and not policy().may_use(account.groups, name)):
        raise Refusal("forbidden", f"{quoted(account.username)} may not use {quoted(name)}.", "Ask an admin.")
    facts = Facts({name: step.tool} if step.tool else {}, {name: step.model} if step.model else {})
    # Has the definition changed? `changes` checks what this process knows, and `changed` also asks the tool's server.
    if any(catalog().changes(facts)) and (change := catalog().changed(facts)):
        raise Refusal("tool_changed", change, "Freeze the plan again once the tool can be used.")
    entry = catalog().tool(name) if step.tool else catalog().model(name)
    if not entry or entry.gated:
        message = f"{quoted(name)} is gated, so only the run of an approved plan may call it."
        raise Refusal("forbidden", message, "Have the plan approved, or ask an admin to set `gated = false`.")


def _recorded_args(step: Step, arguments: Arguments) -> str:
    if isinstance(step.node, Reason):
        return encode({"prompt": step.node.prompt, "args": Raw(arguments.json)}).decode()
    return arguments.json.decode()


class _CallSlot:
    """A look-up's slot. The constructor blocks until one is free. With no `slots`, it does nothing."""

    def __init__(self, slots: CallSlots | None, account: Account, step: Step, deadline: float) -> None:
        self._slots, self._author, self._name = slots, account.pk, step.slot_name
        self._is_overdue = False
        granted: Future[str] = Future()
        waiter_id = next(_waiter_ids)
        if slots and not slots.acquire(self._author, self._name, waiter_id, granted.set_result):
            try:
                granted.result(min(deadline - time.monotonic(), step.timeout))
            except TimeoutError:
                slots.stop_waiting(waiter_id)
                granted.add_done_callback(lambda _: self.release())  # A slot may have been granted just now.
                raise

    def mark_overdue(self) -> None:
        """Notes that the call has timed out but still runs, and so keeps its slot."""
        self._is_overdue = True
        if self._slots:
            self._slots.mark_overdue(self._name)

    def release(self, seconds: float | None = None) -> None:
        """Frees the slot. `seconds` is how long the call took, if it was made."""
        if self._slots:
            self._slots.release(self._author, self._name, seconds, was_overdue=self._is_overdue)
