"""Decides what a single call becomes: a look-up, the plan of an earlier request, an instance, or a plan of its own."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial

from django.db import IntegrityError, transaction
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.calls.core.plan import document_for, input_for
from plangate.calls.models import SingleCall
from plangate.calls.offered import checked_arguments, tool_for
from plangate.catalog.core.facts import ToolFacts
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode_sorted, ensure_json, malformed
from plangate.common.limits import MIB, Limit
from plangate.common.rows import columns_of, insert_row, read_rows, row_where, rows_where
from plangate.plans import editing, lifecycle, quotas
from plangate.plans.content import draft
from plangate.plans.core.fold import fold_document
from plangate.plans.models import Plan
from plangate.routines.instances import start_instance
from plangate.routines.selectors import last_approved
from plangate.runs.journal import program_at

TWIN_WINDOW = timedelta(hours=24)
CALL = Limit("call", 4 * MIB, "bytes", "Send less, or let the tool fetch large data itself.")
KEY = Limit("key", 1_000, "characters", "Use a shorter key, such as a UUID.")
REASON = Limit("reason", 10_000, "characters", "Shorten the reason.")
_LEVELS_OF_A_PLAN = 5
"""How many levels may lie around the arguments in a plan's document."""


@dataclass(frozen=True)
class CallRequest:
    caller: Account
    tool: str
    args: JsonObject
    key: str | None = None
    reason: str = ""

    def check(self) -> None:
        require(self.caller, Action.CREATE)
        ensure_json(self.args, "invalid_request", ["args"], _LEVELS_OF_A_PLAN)
        ensure_json({"tool": self.tool, "key": self.key, "reason": self.reason}, "invalid_request")
        if self.key == "":
            raise malformed(
                "invalid_request", ["key"], "a key can't be empty", "Send a new text for each call, or none."
            )
        KEY.enforce(len(self.key or ""), "The key")
        REASON.enforce(len(self.reason), "The reason")

    @cached_property
    def fingerprint(self) -> str:
        return _sha256(self.caller.pk, self.tool, _with_whole_numbers(self.args))


@dataclass(frozen=True)
class PendingLookup:
    """A call to an ungated tool that has been checked, and is still to be made."""

    caller: Account
    tool: ToolFacts
    args: JsonObject


def place(request: CallRequest) -> SingleCall | PendingLookup:
    """Finds the call or stores it, with its plan. A refusal leaves nothing. Call it outside a transaction."""
    request.check()
    # A key finds its plan even if the tool has changed or gone since.
    if request.key and (known := _with_key(request)):
        return known
    try:
        tool = tool_for(request.caller, request.tool)
    except Refusal:
        # So does a call with no key. Told that there is no such tool, its caller would think that it was not made.
        if (call := _new_or_undelivered(request)).plan_id:
            return call
        raise
    if not tool.gated:
        return PendingLookup(request.caller, tool.facts, checked_arguments(tool.facts, request.args))
    call = _new_or_undelivered(request)
    if call.plan_id:
        return call
    args = checked_arguments(tool.facts, request.args)
    try:
        may_use_a_routine = request.key or not call.twin_id
        if not (may_use_a_routine and _start_instance(request.caller, tool.facts, args, call)):
            _freeze_plan(request, tool.facts, args, call)
    except (IntegrityError, Refusal):
        # The same call may have come in beside this one, and have taken the last place in a quota too.
        if not (first := _with_identity(call.identity)):
            raise
        return _ensure_same(request, first)
    return call


def _with_key(request: CallRequest) -> SingleCall | None:
    known = _with_identity(_sha256(request.caller.pk, request.key))
    return _ensure_same(request, known) if known else None


def _with_identity(identity: str) -> SingleCall | None:
    return row_where(SingleCall, "identity = %s", identity)


def _ensure_same(request: CallRequest, known: SingleCall) -> SingleCall:
    if known.fingerprint != request.fingerprint:
        message = f"This key belongs to `{known.plan_id}`, a call with another tool or other arguments."
        raise Refusal("key_reused", message, "Use a new key for a new call.", plan=known.plan_id)
    return known


def _new_or_undelivered(request: CallRequest) -> SingleCall:
    """With no key, the same call whose answer is still to be delivered. Otherwise a new one, which has no plan yet."""
    # By hand, because every gated call asks. The first row is the last call with no key, and the other the last of all.
    same_calls = f"SELECT {columns_of(SingleCall)} FROM calls_singlecall WHERE fingerprint = %s"
    query = f"""
        SELECT * FROM ({same_calls} AND number IS NOT NULL ORDER BY number DESC LIMIT 1) AS keyless
        UNION ALL SELECT * FROM ({same_calls} ORDER BY made_at DESC LIMIT 1) AS latest
    """
    earlier = read_rows(SingleCall, query, [request.fingerprint] * 2)
    call = SingleCall(fingerprint=request.fingerprint)
    if request.key:
        call.identity = _sha256(request.caller.pk, request.key)
    else:
        last = max((each for each in earlier if each.number), key=lambda each: each.number or 0, default=None)
        if last and not last.delivered_at:
            return last
        call.number = ((last and last.number) or 0) + 1
        call.identity = _sha256(request.fingerprint, call.number)
    recent = [each for each in earlier if not each.delivered_at or call.made_at - each.delivered_at < TWIN_WINDOW]
    call.twin_id = max(recent, key=lambda each: each.made_at).plan_id if recent else None
    return call


def _start_instance(caller: Account, tool: ToolFacts, args: JsonObject, call: SingleCall) -> bool:
    """Uses the oldest routine that takes the call, and says whether one did."""
    # The `||` keeps the database from the index of states: routines are few, and executable plans are many.
    condition = """is_routine AND state || '' = 'executable'
        AND EXISTS (SELECT 1 FROM plans_tooluse WHERE tool = %s AND plan_id = plans_plan.id) ORDER BY state_since"""
    for routine in filter(None, map(last_approved, rows_where(Plan, condition, tool.name))):
        with suppress(Refusal):  # It is not the caller's, is exhausted or has ended, or the call is beyond its bounds.
            given = input_for(program_at(routine.approval.digest), routine.approval.input, tool, args)
            if given is not None:
                start_instance(caller, routine, given, on_made=partial(_store, call))
                return True
    return False


def _freeze_plan(request: CallRequest, tool: ToolFacts, args: JsonObject, call: SingleCall) -> None:
    caller, document = request.caller, document_for(tool, args, request.reason)
    content = draft(Plan(pk=editing.new_plan_id(), author=caller), fold_document(document), 1)
    if content.frozen.tools != {tool.name: tool}:
        message = f"`{tool.name}` can't be reached now, or has just changed."
        raise Refusal("unavailable", message, "List the tools again, and try later.")
    text = content.frozen.text()
    with transaction.atomic():
        with editing.creating_whole(caller, content.frozen, content.digest) as plan:
            _store(call, plan)
            lifecycle.store_frozen(caller, plan, text)
        quotas.enforce_waiting(caller.pk)
        quotas.enforce_storage(caller.pk)


def _store(call: SingleCall, plan: Plan) -> None:
    call.plan, call.made_at = plan, timezone.now()
    insert_row(call)


def _sha256(*parts: object) -> str:
    return hashlib.sha256(encode_sorted(parts)).hexdigest()


def _with_whole_numbers(value: object) -> object:
    """The value with `5` for `5.0`. A model that tries again may write either, and means the same call."""
    if isinstance(value, dict):
        return {name: _with_whole_numbers(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
